#include "forward/heads.h"

#include "base/vector.h"

static void dense(const Layer *layer, const HeadTask *task, Batch inputs, Batch outputs) {
    SIMD(lmk_multiply)(layer, task->count, inputs, outputs, task->rounded);
}

/* By Abramowitz and Stegun's 7.1.28, whose erf is within 3e-7 and needs no exponential. */
INLINE f32x8 gelu(f32x8 x) {
    f32x8 z = minimum(absolute(x), splat(8)) * 0.70710678f;
    f32x8 tail =
        1 + z * (0.0705230784f +
                 z * (0.0422820123f + z * (0.0092705272f + z * (1.520143e-4f + z * (2.765672e-4f + z * 4.30638e-5f)))));
    UNROLL for (int i = 0; i < 4; i++) tail *= tail;
    return maximum(x, splat(0)) - absolute(x) * 0.5f / tail;
}

/* Each sampling point also moves its own landmark. */
static void add_direct(const Head *head, const float *seen, float *restrict outputs) {
    size_t width = (size_t)head->local.outputs, padded = (size_t)round_up(head->local.outputs, INPUT_STEP);
    const float *weights = head->direct_weights;
    for (int i = 0; i < head->point_count; i++, seen += width, weights += 2 * padded) {
        f32x8 x = {0}, y = {0};
        for (size_t j = 0; j < padded; j += INPUT_STEP) {
            UNROLL for (size_t k = j; k < j + INPUT_STEP; k += LANES) x += load(seen + k) * load(weights + k),
                y += load(seen + k) * load(weights + padded + k);
        }
        f32x8 both = SHUFFLE(x, y, 0, 1, 2, 3, 8, 9, 10, 11) + SHUFFLE(x, y, 4, 5, 6, 7, 12, 13, 14, 15);
        f32x4 halves = SHUFFLE(both, both, 0, 4, 1, 5) + SHUFFLE(both, both, 2, 6, 3, 7);
        f32x2 move = SHUFFLE(halves, halves, 0, 1) + SHUFFLE(halves, halves, 2, 3);
        float *point = outputs + 2 * head->points[i];
        STORE(point, LOAD(f32x2, point) + (move + LOAD(f32x2, head->direct_biases + 2 * i)));
    }
}

static void apply_neural(const Head *head, const HeadTask *task) {
    int seen = head->point_count * head->local.outputs, width = head->wide.outputs, count = task->count;
    int coordinates = 2 * task->landmarks;
    for (int n = 0; n < count; n++) {
        float *joined = batch_row(task->joined, n), *offsets = batch_row(task->offsets, n);
        for (int i = 0; i < seen; i += LANES) store(joined + i, maximum(load(joined + i), splat(0)));
        for (int i = 0; i < coordinates; i++) joined[seen + i] = offsets[i] * OFFSET_GAIN;
        memset(joined + head->wide.inputs, 0, INPUT_STEP * sizeof *joined); /* the direct layer may read this far */
    }
    dense(&head->wide, task, task->joined, task->hidden);
    for (int n = 0; n < count; n++) {
        float *hidden = batch_row(task->hidden, n);
        for (int i = 0; i < width; i += LANES) store(hidden + i, gelu(load(hidden + i)));
    }
    dense(&head->deep, task, task->hidden, task->deeper);
    for (int n = 0; n < count; n++) {
        float *hidden = batch_row(task->hidden, n), *deeper = batch_row(task->deeper, n);
        for (int i = 0; i < width; i += LANES) store(hidden + i, load(hidden + i) + gelu(load(deeper + i)));
    }
    dense(&head->out, task, task->hidden, task->outputs);
    for (int n = 0; n < count; n++) add_direct(head, batch_row(task->joined, n), batch_row(task->outputs, n));
}

static void apply_projected(const Head *head, const HeadTask *task, Batch moves) {
    for (int n = 0; n < task->count; n++) {
        float *shape = batch_row(task->joined, n) + head->point_count * head->local.outputs;
        for (int i = 0; i < head->point_count; i++)
            memcpy(shape + 2 * i, batch_row(task->offsets, n) + 2 * head->points[i], 2 * sizeof *shape);
    }
    dense(&head->out, task, task->joined, moves);
}

/* Along one axis, the other landmarks follow the sampling points' `moves`. */
static void interpolate(const Head *head, const HeadTask *task, Batch moves, int axis) {
    for (int n = 0; n < task->count; n++)
        for (int i = 0; i < head->point_count; i++)
            batch_row(task->joined, n)[i] =
                batch_row(task->offsets, n)[2 * head->points[i] + axis] + batch_row(moves, n)[2 * i + axis];
    dense(&head->interpolation, task, task->joined, task->deeper);
    for (int n = 0; n < task->count; n++)
        for (int k = 0; k < task->landmarks; k++)
            batch_row(task->outputs, n)[2 * k + axis] =
                batch_row(task->deeper, n)[k] - batch_row(task->offsets, n)[2 * k + axis];
}

void SIMD(lmk_apply_head)(const Head *head, const HeadTask *task) {
    if (head->kind == LINEAR_HEAD) {
        SIMD(lmk_multiply_features)(&head->out, 1, task->count, task->features, task->feature_stride, task->outputs);
        return;
    }
    SIMD(lmk_multiply_features)(&head->local, head->point_count, task->count, task->features, task->feature_stride,
                                task->joined);
    if (head->kind == NEURAL_HEAD) {
        apply_neural(head, task);
    } else if (head->kind == PROJECTED_HEAD) {
        apply_projected(head, task, task->outputs);
    } else {
        apply_projected(head, task, task->hidden);
        for (int axis = 0; axis < 2; axis++) interpolate(head, task, task->hidden, axis);
    }
}
