#ifndef LMK_CURVES_H
#define LMK_CURVES_H

#include "forward/model.h"

/* Copies a shape to the caller, with the sliding points evenly spaced along the model's curves, if there is a model.
 * It is the twin of lmk_runtime.curves.evenly_spaced. The two must not overlap. */
void lmk_write_points(const lmk_model *model, const float *shape, int landmarks, float *points);

#endif
