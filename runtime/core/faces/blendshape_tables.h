/* The perceptron that reads expressions. recipes/faces/blendshapes.py trains it, and writes its tables. */
#ifndef LMK_BLENDSHAPE_TABLES_H
#define LMK_BLENDSHAPE_TABLES_H

#include "lmk.h"

/* Of the points that it reads, the first ones stay still in any expression. The inputs end with the line of sight. */
enum { READ_POINTS = 77, STILL_POINTS = 12, EXPRESSION_INPUTS = 3 * READ_POINTS + 3, EXPRESSION_UNITS = 80 };
enum { EXPRESSION_LAYERS = 3 };

typedef struct {
    int inputs, outputs;
    const int8_t *weights; /* (inputs, outputs) */
    const float *scales, *biases;
} ExpressionLayer;

extern const uint16_t lmk_read_points[2][READ_POINTS]; /* as they are, and then each one's twin in a mirror */
extern const int8_t lmk_still_axes[2][STILL_POINTS];   /* their signed sums point across the head, and down it */
extern const float lmk_mean_inputs[EXPRESSION_INPUTS];
extern const ExpressionLayer lmk_expression_layers[EXPRESSION_LAYERS];
extern const uint8_t lmk_blendshape_twins[LMK_BLENDSHAPES];
extern const char *const lmk_blendshape_names[LMK_BLENDSHAPES];

#endif
