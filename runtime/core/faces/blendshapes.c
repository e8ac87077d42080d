/* Expressions: a perceptron reads the points in the head's own frame, once as they are and once in a mirror. */
#include <math.h>

#include "faces/blendshape_tables.h"

enum { MESH_POINTS = 478 };

static double dot(const double *a, const double *b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

static void normalise(double *vector) {
    double length = sqrt(dot(vector, vector));
    for (int i = 0; i < 3; i++) vector[i] /= length;
}

/* The points, less the head's place, size and rotation. */
static void find_inputs(const float *points, const float *depths, int mirrored, float *inputs) {
    double places[READ_POINTS][3], centre[3] = {0}, axes[3][3] = {0}, squares = 0;
    for (int k = 0; k < READ_POINTS; k++) {
        int point = lmk_read_points[mirrored][k];
        places[k][0] = mirrored ? -points[2 * point] : points[2 * point];
        places[k][1] = points[2 * point + 1], places[k][2] = depths[point];
        for (int i = 0; i < 3 && k < STILL_POINTS; i++) centre[i] += places[k][i] / STILL_POINTS;
    }
    for (int k = 0; k < READ_POINTS; k++)
        for (int i = 0; i < 3; i++) places[k][i] -= centre[i];
    for (int k = 0; k < STILL_POINTS; k++) {
        squares += dot(places[k], places[k]);
        for (int i = 0; i < 6; i++) axes[i / 3][i % 3] += lmk_still_axes[i / 3][k] * places[k][i % 3];
    }
    normalise(axes[0]);
    double shared = dot(axes[0], axes[1]), size = sqrt(squares / STILL_POINTS);
    for (int i = 0; i < 3; i++) axes[1][i] -= shared * axes[0][i];
    normalise(axes[1]);
    for (int i = 0; i < 3; i++)
        axes[2][i] = axes[0][(i + 1) % 3] * axes[1][(i + 2) % 3] - axes[0][(i + 2) % 3] * axes[1][(i + 1) % 3];

    for (int i = 0; i < 3; i++) {
        for (int k = 0; k < READ_POINTS; k++) inputs[3 * k + i] = (float)(dot(axes[i], places[k]) / size);
        inputs[3 * READ_POINTS + i] = (float)axes[i][2];
    }
    for (int i = 0; i < EXPRESSION_INPUTS; i++) inputs[i] -= lmk_mean_inputs[i];
}

/* In place. NaN passes through. */
static void apply(const ExpressionLayer *layer, int is_last, float *values) {
    float sums[EXPRESSION_UNITS] = {0};
    for (int i = 0; i < layer->inputs; i++)
        for (int j = 0; j < layer->outputs; j++) sums[j] += values[i] * layer->weights[i * layer->outputs + j];
    for (int j = 0; j < layer->outputs; j++) {
        float value = sums[j] * layer->scales[j] + layer->biases[j];
        values[j] = value < 0 && !is_last ? 0 : value;
    }
}

void lmk_blendshapes(const float *points, const float *depths, size_t count, float *coefficients) {
    for (size_t row = 0; row < count; row++, points += 2 * MESH_POINTS, depths += MESH_POINTS) {
        float views[2][EXPRESSION_INPUTS];
        for (int mirrored = 0; mirrored < 2; mirrored++) {
            find_inputs(points, depths, mirrored, views[mirrored]);
            for (int i = 0; i < EXPRESSION_LAYERS; i++)
                apply(&lmk_expression_layers[i], i == EXPRESSION_LAYERS - 1, views[mirrored]);
        }
        for (int i = 0; i < LMK_BLENDSHAPES; i++) {
            float mean = (views[0][i] + views[1][lmk_blendshape_twins[i]]) / 2;
            *coefficients++ = mean < 0 ? 0 : mean > 1 ? 1 : mean;
        }
    }
}

const char *lmk_blendshape_name(int32_t index) {
    return index >= 0 && index < LMK_BLENDSHAPES ? lmk_blendshape_names[index] : NULL;
}
