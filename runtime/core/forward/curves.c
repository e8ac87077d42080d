#include "forward/curves.h"

#include <math.h>
#include <string.h>

#include "base/geometry.h"

static double step_length(const float *shape, const int32_t *chain, int step) {
    return lmk_mean_distance(shape + 2 * chain[step], shape + 2 * chain[step + 1], 1);
}

static void space_evenly(const Curve *curve, const float *shape, float *points) {
    const int32_t *chain = curve->chain;
    int steps = curve->count - 1, step = 0;
    double total = 0, passed = 0;
    for (int i = 0; i < steps; i++) total += step_length(shape, chain, i);
    for (int i = 1; i < steps && total > 0; i++) {
        double wanted = total * i / steps, length = step_length(shape, chain, step);
        for (; step < steps - 1 && passed + length < wanted; length = step_length(shape, chain, ++step))
            passed += length;
        const float *from = shape + 2 * chain[step], *to = shape + 2 * chain[step + 1];
        double share = fmin((wanted - passed) / length, 1);
        for (int axis = 0; axis < 2; axis++)
            points[2 * chain[i] + axis] = (float)(from[axis] + share * (to[axis] - from[axis]));
    }
}

void lmk_write_points(const lmk_model *model, const float *shape, int landmarks, float *points) {
    memcpy(points, shape, 2 * (size_t)landmarks * sizeof *points);
    for (int i = 0; model && i < model->curve_count; i++) space_evenly(&model->curves[i], shape, points);
}
