/* An alpha-beta filter, whose gains grow with the surprise: each point is expected to repeat most of its last step. */
#include "tracking/smoothing.h"

#include <math.h>
#include <string.h>

/* Surprises this long are followed by half, in expected errors: the whole shape's, and then each point's own. */
static const double SHAPE_NOISE = 0.3, POINT_NOISE = 0.45;
/* The share of a move that joins a point's step, and the share of the step that lasts a thirtieth of a second. */
static const double STEP_GAIN = 0.5, MOMENTUM = 0.8;
static const double MEMORY = 24;        /* frames over which a still point is averaged */
static const double USUAL_ERROR = 0.02; /* box sides, for a model that expects none */

/* The share of a surprise that is taken for a move, and not for noise. */
static double real_share(double distance, double noise) {
    double ratio = distance / (noise + 1e-6);
    return 1 - 1 / (1 + ratio * ratio * ratio * ratio);
}

static double error_of(Instance *instance, int landmarks, int k) {
    float error = expected_errors(instance, landmarks)[k];
    return isnan(error) ? USUAL_ERROR * lmk_box_side(instance->box) : error;
}

/* The whole shape's move. Under three points that show in both tell only a shift. */
static Similarity motion_between(const float *before, const float *after, int landmarks) {
    Similarity shift = {1, 0, 0, 0};
    int count = 0;
    for (int k = 0; k < 2 * landmarks; k += 2)
        if (!isnan(before[k] + after[k]))
            shift.x += after[k] - before[k], shift.y += after[k + 1] - before[k + 1], count++;
    shift.x /= count, shift.y /= count;
    return count < 3 ? shift : lmk_fit_similarity(before, after, landmarks);
}

void lmk_smooth(Instance *instance, Instance *track, int landmarks, double strength, double frames) {
    float *shown = shown_points(instance, landmarks), *measured = measured_points(instance), carried[2];
    float *steps = steps_of(instance, landmarks);
    memcpy(shown, measured, 2 * (size_t)landmarks * sizeof *shown);
    memset(steps, 0, 2 * (size_t)landmarks * sizeof *steps);
    if (strength == 0) return;
    float fading = (float)pow(MOMENTUM, frames);
    for (int i = 0; i < 2 * landmarks; i++) /* for now, the points show where they were expected */
        shown[i] = shown_points(track, landmarks)[i] + (steps[i] = steps_of(track, landmarks)[i] * fading);
    Similarity motion = motion_between(shown, measured, landmarks);
    double kept = pow(1 - 1 / (1 + MEMORY * strength), frames), distance = 0, error = 0, count = 0;
    for (int k = 0; k < landmarks; k++) {
        lmk_transform(motion, shown + 2 * k, 1, carried);
        double moved = lmk_mean_distance(carried, shown + 2 * k, 1);
        if (!isnan(moved + measured[2 * k])) distance += moved, error += error_of(instance, landmarks, k), count++;
    }
    double whole = real_share(distance / count, SHAPE_NOISE * error / count * strength);
    for (int k = 0; k < landmarks; k++, shown += 2, measured += 2, steps += 2) {
        lmk_transform(motion, shown, 1, carried);
        double own = real_share(lmk_mean_distance(measured, carried, 1),
                                POINT_NOISE * error_of(instance, landmarks, k) * strength);
        for (int axis = 0; axis < 2; axis++) {
            double real = kept * (whole * (carried[axis] - shown[axis]) + own * (measured[axis] - carried[axis]));
            double moved = shown[axis] + real + (1 - kept) * (measured[axis] - shown[axis]);
            shown[axis] = isfinite(moved) ? (float)moved : measured[axis];
            steps[axis] = isfinite(moved) ? (float)(steps[axis] + STEP_GAIN * real) : 0;
        }
    }
}
