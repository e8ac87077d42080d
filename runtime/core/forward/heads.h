/* Heads: from descriptors and a shape's offsets from the mean, to two numbers for each landmark. */
#ifndef LMK_HEADS_H
#define LMK_HEADS_H

#include "forward/layers.h"

enum { HEAD_SPARE = 2 * PANEL, OFFSET_GAIN = 16 };

typedef struct {
    int count, landmarks;
    const int16_t *features;
    size_t feature_stride;
    Batch offsets, outputs;
    /* Scratch. Each instance's part of these, and of `outputs`, holds the cascade's `widest` and HEAD_SPARE more. */
    Batch joined, hidden, deeper;
    int16_t *rounded;
} HeadTask;

SIMD_DECLARE(void, lmk_apply_head, const Head *head, const HeadTask *task);

#endif
