/* Bilinear samples of a square int16 crop, in two steps, so that a row's arithmetic and its loads each run unbroken. */
#ifndef LMK_SAMPLING_H
#define LMK_SAMPLING_H

#include "base/vector.h"

enum { SUBPIXELS = 1 << 16, SAMPLE_GAIN = INT16_MAX };

typedef struct {
    u32x8 corners;       /* where each sample's top left pixel is */
    i16x16 upper, lower; /* the weights of its two pairs of pixels, which sum to SAMPLE_GAIN */
} SamplePlan;

/* In 15 bits, in both halves of each lane. */
INLINE i16x16 fraction_twice(u32x8 place) {
#if defined(__AVX2__)
    u32x8 picks =
        in_order((u32x8){0, 4, 8, 12, 0, 4, 8, 12} * 0x01010101 + 0x01000100); /* or it would be two shuffles */
    return (i16x16)((u16x16)_mm256_shuffle_epi8((__m256i)place, (__m256i)picks) >> 1);
#else
    return (i16x16)(SHUFFLE((u16x16)place, (u16x16)place, 0, 0, 2, 2, 4, 4, 6, 6, 8, 8, 10, 10, 12, 12, 14, 14) >> 1);
#endif
}

/* Where each sample's top left pixel is. x and y are in units of 1 / SUBPIXELS, from 0 to below the last pixel. `size`
 * is from 2 to 2,048. */
INLINE u32x8 corners_of(u32x8 x, u32x8 y, int size) {
    return dot_pairs((i16x16)high_halves(x, y), splat_pair(1, size));
}

/* The border repeats outward. */
INLINE u32x8 into_crop(u32x8 place, int size) {
    return (u32x8)minimum_int(maximum_int((i32x8)place, splat_int(0)), splat_int((size - 1) * SUBPIXELS - 1));
}

/* In the same units, but anywhere. The border repeats outward, and NaN counts as 0. */
INLINE SamplePlan plan_samples(f32x8 x, f32x8 y, int size) {
    float last = (float)((size - 1) * SUBPIXELS - 8); /* a float still tells this from the last pixel */
    u32x8 across = (u32x8)truncated(clamp(x, 0, last)), down = (u32x8)truncated(clamp(y, 0, last));
    i16x16 sideways = fraction_twice(across) ^ (i16x16)splat_int(SAMPLE_GAIN);
    i16x16 lower = multiply_q15(sideways, fraction_twice(down));
    return (SamplePlan){corners_of(across, down, size), sideways - lower, lower};
}

INLINE i16x16 gather_pairs(const int16_t *pixels, const uint32_t *at) {
    i32x8 pairs = {0};
    UNROLL for (int i = 0; i < LANES; i++) pairs[i] = LOAD(int32_t, pixels + at[i]);
    return (i16x16)pairs;
}

/* The crop's values, times SAMPLE_GAIN. */
INLINE i32x8 take_samples(const int16_t *crop, int size, const SamplePlan *plan) {
    const uint32_t *corners = (const uint32_t *)&plan->corners;
    u32x8 upper = dot_pairs(gather_pairs(crop, corners), plan->upper);
    return (i32x8)add_dot_pairs(upper, gather_pairs(crop + size, corners), plan->lower);
}

#endif
