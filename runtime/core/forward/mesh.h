/* A dense 3-D shape from the few control points that a cascade places. It is the twin of lmk.regression.mesh.Mesh. */
#ifndef LMK_MESH_H
#define LMK_MESH_H

#include "forward/model.h"

/* Each of these writes a value for every vertex. `points` or `depths` may be NULL, and so may `visibility`. */
void lmk_place_mesh(const lmk_model *model, const float *control, const float *seen, float *points, float *depths,
                    float *visibility);
void lmk_mesh_errors(const Mesh *mesh, const float *errors, float *spread);

/* Control points with the pose of these vertices, to start a fit from. */
void lmk_rough_control_points(const lmk_model *model, const float *vertices, float *control);

#endif
