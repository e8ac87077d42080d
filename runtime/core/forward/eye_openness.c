/* The eye aspect ratio, as it would be seen from the front. */
#include <math.h>

#include "forward/face_templates.h"
#include "lmk.h"

/* An eye's six points run clockwise from its left corner. */
enum { FIRST_EYE = 36, AROUND_AN_EYE = 6, RIGHT_CORNER = 3 };

/* How much further back an eye's outer corner lies than its inner one, as a share of the eye's width. */
static const double SLANT = 0.23;
/* Foreshortening is undone only this far, since what is left of a length is then mostly noise. */
static const double LEAST_SHARE = 0.25;
/* Past this yaw, in radians, the nose and the cheek hide the far eye. */
static const double HIDING_YAW = 1.05;

static bool is_hidden(const float *visibility, double yaw, int side) {
    float sum = 0;
    for (int k = 0; visibility && k < AROUND_AN_EYE; k++) sum += visibility[FIRST_EYE + side * AROUND_AN_EYE + k];
    return (side ? yaw : -yaw) > HIDING_YAW || (visibility && sum < 0.5f * AROUND_AN_EYE);
}

static void find_openness(const float *points, const float *visibility, float *openness) {
    float angles[3];
    lmk_head_pose(points, 1, angles);
    double yaw = isnan(angles[0]) ? 0 : angles[0] * M_PI / 180, pitch = isnan(angles[1]) ? 0 : angles[1] * M_PI / 180;

    /* Both eyes share one width and one direction, as the far eye of a turned head is too narrow to tell its own. */
    double widths = 0, shares = 0;
    const float *first = NULL, *last = NULL;
    for (int side = 0; side < 2; side++) {
        const float *left = points + 2 * (FIRST_EYE + side * AROUND_AN_EYE), *right = left + 2 * RIGHT_CORNER;
        double width = hypot((double)right[0] - left[0], (double)right[1] - left[1]);
        if (!isfinite(width) || is_hidden(visibility, yaw, side)) continue;
        widths += width, shares += fmax(fabs(cos(yaw) + (side ? -SLANT : SLANT) * sin(yaw)), LEAST_SHARE);
        first = first ? first : left, last = right;
    }
    openness[0] = openness[1] = NAN;
    if (!first) return;
    double x = (double)last[0] - first[0], y = (double)last[1] - first[1];
    double unit = hypot(x, y) * widths / shares * fmax(fabs(cos(pitch)), LEAST_SHARE);

    for (int side = 0; side < 2; side++) {
        const float *eye = points + 2 * (FIRST_EYE + side * AROUND_AN_EYE);
        double gap = 0; /* signed, so that lids that cross count as shut */
        for (int upper = 1; upper < RIGHT_CORNER; upper++) {
            const float *top = eye + 2 * upper, *bottom = eye + 2 * (AROUND_AN_EYE - upper);
            gap += (x * ((double)bottom[1] - top[1]) - y * ((double)bottom[0] - top[0])) / 2;
        }
        if (isfinite(gap / unit) && !is_hidden(visibility, yaw, side))
            openness[side] = gap > 0 ? (float)(gap / unit) : 0;
    }
}

void lmk_visible_eye_openness(const float *points, const float *visibility, size_t count, float *openness) {
    for (size_t row = 0; row < count; row++)
        find_openness(points + 2 * FACE68 * row, visibility ? visibility + FACE68 * row : NULL, openness + 2 * row);
}

void lmk_eye_openness(const float *points, size_t count, float *openness) {
    lmk_visible_eye_openness(points, NULL, count, openness);
}
