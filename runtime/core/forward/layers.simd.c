#include "forward/layers.h"

#include "forward/panels.h"

#if defined(__AVX2__) || defined(__aarch64__)
enum { IN_REGISTERS = BATCH }; /* instances whose sums fit there */
#else
enum { IN_REGISTERS = 2 };
#endif

INLINE int length_of(const Layer *layer) { return round_up(layer->inputs - layer->idle, INPUT_STEP); }

INLINE f32x8 scaled_inputs(const float *inputs, const float *scales, int at) {
    return scales ? load(inputs + at) * load(scales + at) : load(inputs + at);
}

INLINE uint32_t sum_of(const int16_t *inputs, int count) {
    u32x8 sums = {0};
    for (int i = 0; i < count; i += INPUT_STEP) sums = add_dot_pairs(sums, LOAD(i16x16, inputs + i), splat_pair(1, 1));
    u32x4 sum = (u32x4)LOW(sums) + (u32x4)HIGH(sums);
    sum += SHUFFLE(sum, sum, 2, 3, 0, 1);
    return sum[0] + sum[1];
}

/* A step's inputs i and 8 + i make a pair. */
INLINE Rounding round_inputs(const Layer *layer, const float *inputs, const float *scales, int count,
                             int16_t *rounded) {
    i32x8 largest = (i32x8)splat(1e-30f); /* floats that are not negative sort as their bits do */
    for (int i = 0; i < count; i += INPUT_STEP)
        largest = maximum_int(largest, maximum_int((i32x8)absolute(scaled_inputs(inputs, scales, i)),
                                                   (i32x8)absolute(scaled_inputs(inputs, scales, i + LANES))));
    float most = largest_lane((f32x8)largest), limit = (float)layer->input_limit, gain = limit / most;
    for (int i = 0; i < count; i += INPUT_STEP)
        STORE(rounded + i, low_halves((u32x8)(scaled_inputs(inputs, scales, i) * gain + ROUNDER),
                                      (u32x8)(scaled_inputs(inputs, scales, i + LANES) * gain + ROUNDER)));
    return (Rounding){most / limit, sum_of(rounded, count)};
}

INLINE void multiply_group(const Layer *layer, size_t group, int count, const int16_t *inputs, size_t stride,
                           const Rounding *roundings, Batch outputs) {
    int length = length_of(layer), width = round_up(layer->outputs, PANEL), bytes = layer->bytes;
    size_t panel_size = (size_t)round_up(layer->inputs, INPUT_STEP) / 2 * bytes;
    const i16x16 *weights = (const i16x16 *)layer->weights + group * (width / PANEL) * panel_size;
    const float *scales = layer->scales + group * width, *biases = layer->biases + group * width;
    for (int first = 0; first < width; first += PANEL, weights += panel_size) {
        f32x8 sums[BATCH][2];
        if (bytes == 1) int8_panel(weights, inputs, stride, length, roundings, count, sums);
        else int16_panel(weights, inputs, stride, length, count, sums);
        UNROLL for (int n = 0; n < count; n++) {
            UNROLL for (int j = 0; j < 2; j++) {
                int at = first + j * LANES;
                float *out = batch_row(outputs, n) + at;
                store(out, sums[n][j] * (load(scales + at) * roundings[n].unit) + load(biases + at));
            }
        }
    }
}

static void multiply_some(const Layer *layer, size_t group, int count, const int16_t *inputs, size_t stride,
                          const Rounding *roundings, Batch outputs) {
    for (int n = 0; n < count; n += IN_REGISTERS, inputs += IN_REGISTERS * stride, roundings += IN_REGISTERS) {
        Batch some = {batch_row(outputs, n), outputs.stride};
        int left = min_int(count - n, IN_REGISTERS);
        if (left == 1) multiply_group(layer, group, 1, inputs, stride, roundings, some);
        else if (left == 2) multiply_group(layer, group, 2, inputs, stride, roundings, some);
        else if (left == 3) multiply_group(layer, group, 3, inputs, stride, roundings, some);
        else multiply_group(layer, group, IN_REGISTERS, inputs, stride, roundings, some);
    }
}

void SIMD(lmk_multiply)(const Layer *layer, int count, Batch inputs, Batch outputs, int16_t *rounded) {
    int length = length_of(layer);
    Rounding roundings[BATCH];
    for (int n = 0; n < count; n++) {
        float *own = batch_row(inputs, n);
        int16_t *target = rounded + (size_t)n * length;
        for (int i = layer->inputs; i < length; i++) own[i] = 0;
        roundings[n] = layer->input_scales ? round_inputs(layer, own, layer->input_scales, length, target)
                                           : round_inputs(layer, own, NULL, length, target);
    }
    multiply_some(layer, 0, count, rounded, (size_t)length, roundings, outputs);
}

void SIMD(lmk_multiply_features)(const Layer *layer, int groups, int count, const int16_t *features, size_t stride,
                                 Batch outputs) {
    Rounding roundings[BATCH];
    for (size_t group = 0; group < (size_t)groups;
         group++, features += layer->inputs, outputs.start += layer->outputs) {
        for (int n = 0; n < count; n++)
            roundings[n] =
                (Rounding){1.0f / FEATURE_ONE, layer->bytes == 1 ? sum_of(features + n * stride, FEATURES) : 0};
        multiply_some(layer, group, count, features, stride, roundings, outputs);
    }
}
