/* Boxes and similarity transforms. A shape is K pairs of x and y. */
#ifndef LMK_GEOMETRY_H
#define LMK_GEOMETRY_H

#include <stddef.h>

static const double QUARTER_TURN = 1.5707963267948966;

typedef struct {
    float x0, y0, x1, y1;
} Box;

/* It takes (u, v) to (a u - b v + x, b u + a v + y). */
typedef struct {
    double a, b, x, y;
} Similarity;

/* The least-squares map from one shape onto another. A point whose x is NaN in either does not count. */
Similarity lmk_fit_similarity(const float *source, const float *target, int count);
Similarity lmk_compose(Similarity outer, Similarity inner);
Similarity lmk_invert(Similarity map);
double lmk_scale_of(Similarity map);
/* `moved` may be `shape`. */
void lmk_transform(Similarity map, const float *shape, int count, float *moved);
double lmk_mean_length(const float *vectors, int count);
double lmk_mean_distance(const float *shape, const float *other, int count);

/* The side of the square with a box's area. NaN for a box that is empty. */
double lmk_box_side(Box box);
/* `aspect` times as wide as high. */
Box lmk_box_around(double x, double y, double side, double aspect);
/* The map from box units, for an instance with this roll. */
Similarity lmk_box_pose(Box box, double roll);
Box lmk_whole_image_box(int width, int height);
/* Intersection over union. */
float lmk_overlap(Box box, Box other);

typedef struct {
    Box box;
    float score;
    float roll;    /* of the instance in it: radians, clockwise on a screen */
    size_t number; /* the lower wins a tie */
} ScoredBox;

void lmk_sort_best_first(ScoredBox *boxes, size_t count);
/* Non-maximum suppression. It sorts the boxes best first, drops those that a better kept one overlaps by more than
 * this, and returns how many are left. No score may be NaN. */
size_t lmk_nms(ScoredBox *boxes, size_t count, float overlap);

#endif
