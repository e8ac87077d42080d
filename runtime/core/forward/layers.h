/* Products of int8 or int16 weights with inputs that are rounded to int16, and so are summed exactly. */
#ifndef LMK_LAYERS_H
#define LMK_LAYERS_H

#include "forward/model.h"

/* Instances that go through a layer together. Weights seldom stay in the nearer caches, so fetching them costs more
 * than one instance's arithmetic. No result depends on which instances share a batch. */
enum { BATCH = 4 };

/* An array for each instance. */
typedef struct {
    float *start;
    size_t stride;
} Batch;

static inline float *batch_row(Batch batch, int instance) { return batch.start + (size_t)instance * batch.stride; }

/* For `count` instances. Inputs are padded in place to a multiple of INPUT_STEP, and `rounded` holds BATCH times that
 * many. It writes whole panels. */
SIMD_DECLARE(void, lmk_multiply, const Layer *layer, int count, Batch inputs, Batch outputs, int16_t *rounded);

/* The same for descriptors, which need no rounding, and lie `stride` apart from instance to instance. Each of `groups`
 * matrices has inputs of its own, and its outputs begin `layer->outputs` after those of the one before. */
SIMD_DECLARE(void, lmk_multiply_features, const Layer *layer, int groups, int count, const int16_t *features,
             size_t stride, Batch outputs);

#endif
