/* Where face recognisers expect the landmarks in their crops. */
#ifndef LMK_FACE_TEMPLATES_H
#define LMK_FACE_TEMPLATES_H

#include <stdbool.h>

enum { FACE478 = 478, FACE68 = 68, FACE9 = 9, ARCFACE_POINTS = 5, DLIB_POINTS = 33 };

/* The eyes' centres, the nose tip and the mouth corners. False unless the face has 478, 68, 9 or 5 points. */
bool lmk_arcface_points(const float *points, int count, float *five);
/* Of a face's 68, those that dlib's get_face_chip fits: the nose, the eyes and the upper lip. */
void lmk_dlib_points(const float *points, float *chosen);

void lmk_arcface_places(int size, float *places);
void lmk_dlib_places(int size, float *places);

#endif
