/* Histograms of oriented gradients around points. */
#ifndef LMK_HOG_H
#define LMK_HOG_H

#include "base/cpu.h"
#include "base/prefetch.h"
#include "base/vector.h"

enum { PATCH = 16, FEATURES = 128, FEATURE_ONE = INT16_MAX };
enum { HOG_SCRATCH_SIZE = 64 << 10 };

typedef struct {
    const int16_t *crop;
    int size;
    float frame[6];      /* the 2 x 3 map from frame pixels to the crop's */
    const float *points; /* (count, 2), in frame pixels; any values are safe */
    int count;
    int16_t *features;  /* (count, FEATURES), in the pairs that a Layer takes */
    Prefetcher weights; /* that are due next */
} HogTask;

/* `scratch` is HOG_SCRATCH_SIZE bytes, aligned to a cache line. */
SIMD_DECLARE(void, lmk_hog, HogTask *task, void *scratch);

/* The eight features from `first` on, which is a multiple of eight, from 0 to 1. */
INLINE f32x8 load_features(const int16_t *features, size_t first) {
    u32x8 pairs = LOAD(u32x8, features + first / SHORT_LANES * SHORT_LANES);
    return to_float((i32x8)(first % SHORT_LANES ? pairs >> 16 : pairs & 0xFFFF)) * (1.0f / FEATURE_ONE);
}

#endif
