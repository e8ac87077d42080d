/* Fitting instances, from the user's pixels to their points. */
#ifndef LMK_CASCADE_H
#define LMK_CASCADE_H

#include "base/geometry.h"
#include "forward/layers.h"

typedef struct {
    const lmk_image *image;
    Box box;
    float roll;         /* to begin from, in that box */
    const float *start; /* (K, 2) points near the box, whose pose to begin from; or NULL, to begin from the box */
    float *points;      /* (K, 2) */
    float *score, *errors, *visibility; /* (1), (K) and (K), or NULL */
} Fit;

/* Up to BATCH of them. False without memory. */
bool lmk_fit(const lmk_model *model, Workspace *workspace, const Fit *fits, int count);

/* The map from box units that lays the mean shape over these points. Too few landmarks tell only where it lies, and its
 * size is then that of the box `near` them, and its roll the given one. */
Similarity lmk_pose(const Cascade *cascade, const float *points, Box near, float roll);
/* The box of an instance at this pose. One that lies on its side has its width and height swapped. */
Box lmk_box_at(const lmk_model *model, Similarity pose);
/* The box that frames these points as the training boxes did theirs. */
Box lmk_reframe(const lmk_model *model, const float *points, Box near);

#endif
