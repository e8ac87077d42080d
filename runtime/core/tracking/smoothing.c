#include "tracking/smoothing.h"

#include <math.h>
#include <string.h>

/* Moves this long are made by half, in expected errors: the whole shape's, and then each point's own. */
static const double SHAPE_NOISE = 0.3, POINT_NOISE = 0.34;
static const double MEMORY = 24;        /* frames over which a still point is averaged */
static const double USUAL_ERROR = 0.02; /* box sides, for a model that expects none */

static double share_to_move(double distance, double noise, double kept_if_still) {
    double ratio = distance / (noise + 1e-6);
    return 1 - kept_if_still / (1 + ratio * ratio * ratio * ratio);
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
    memcpy(shown, measured, 2 * (size_t)landmarks * sizeof *shown);
    if (strength == 0) return;
    const float *before = shown_points(track, landmarks);
    Similarity motion = motion_between(before, measured, landmarks);
    double kept = pow(1 - 1 / (1 + MEMORY * strength), frames), distance = 0, error = 0, count = 0;
    for (int k = 0; k < landmarks; k++) {
        lmk_transform(motion, before + 2 * k, 1, carried);
        double moved = lmk_mean_distance(carried, before + 2 * k, 1);
        if (!isnan(moved + measured[2 * k])) distance += moved, error += error_of(instance, landmarks, k), count++;
    }
    double whole = share_to_move(distance / count, SHAPE_NOISE * error / count * strength, kept);
    for (int k = 0; k < landmarks; k++, shown += 2, measured += 2, before += 2) {
        lmk_transform(motion, before, 1, carried);
        double own = share_to_move(lmk_mean_distance(measured, carried, 1),
                                   POINT_NOISE * error_of(instance, landmarks, k) * strength, kept);
        for (int axis = 0; axis < 2; axis++) {
            double moved =
                before[axis] + whole * (carried[axis] - before[axis]) + own * (measured[axis] - carried[axis]);
            if (isfinite(moved)) shown[axis] = (float)moved;
        }
    }
}
