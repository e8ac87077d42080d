/* How sure a cascade is of a fit. It reads the last stage's descriptors, so it costs no pass over the picture. */
#ifndef LMK_CONFIDENCE_H
#define LMK_CONFIDENCE_H

#include "forward/heads.h"

/* Leaves in the task's outputs the logarithm of each landmark's error, and its vote on whether the object is there. */
void lmk_apply_confidence_head(const lmk_model *model, const HeadTask *task);

/* These two read one instance's outputs. */
float lmk_score(const Cascade *cascade, const float *outputs);

typedef struct {
    const float *offsets; /* of the shape from the mean */
    double path;          /* how far the stages after the first moved a landmark, on average */
    double pixels;        /* of the image, to one unit of the last frame, in which those lengths are */
} Evidence;

void lmk_expected_errors(const Cascade *cascade, const float *outputs, Evidence evidence, float *errors);

/* From the outputs of the visibility head. `visibility` may be NULL. */
void lmk_visibility(const Cascade *cascade, const float *outputs, float *visibility);

#endif
