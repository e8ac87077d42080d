#include "forward/face_templates.h"

#include <string.h>

/* InsightFace's, in a crop of 112 pixels. */
static const float ARCFACE[ARCFACE_POINTS][2] = {{38.2946f, 51.6963f}, {73.5318f, 51.5014f}, {56.0252f, 71.7366f}, {41.5493f, 92.3655f}, {70.7299f, 92.2041f}};

/* dlib's mean face in a unit square. */
static const float DLIB[DLIB_POINTS][2] = {{0.4901f, 0.2034f}, {0.4901f, 0.3070f}, {0.4901f, 0.4098f}, {0.4901f, 0.5156f}, {0.3669f, 0.5873f}, {0.4260f, 0.6093f}, {0.4901f, 0.6281f}, {0.5542f, 0.6093f}, {0.6134f, 0.5873f}, {0.1217f, 0.2164f}, {0.1871f, 0.1788f}, {0.2658f, 0.1799f}, {0.3346f, 0.2317f}, {0.2609f, 0.2451f}, {0.1827f, 0.2441f}, {0.6456f, 0.2317f}, {0.7144f, 0.1799f}, {0.7931f, 0.1788f}, {0.8585f, 0.2164f}, {0.7975f, 0.2441f}, {0.7193f, 0.2451f}, {0.2541f, 0.7802f}, {0.3410f, 0.7454f}, {0.4289f, 0.7274f}, {0.4901f, 0.7426f}, {0.5514f, 0.7274f}, {0.6393f, 0.7454f}, {0.7261f, 0.7802f}, {0.2904f, 0.7848f}, {0.4281f, 0.7787f}, {0.4901f, 0.7853f}, {0.5522f, 0.7787f}, {0.6899f, 0.7848f}};
static const float DLIB_PADDING = 0.25f;

bool lmk_arcface_points(const float *points, int count, float *five) {
    enum { FIRST_EYE = 36, AROUND_AN_EYE = 6, NOSE_TIP = 30, MOUTH_LEFT = 48, MOUTH_RIGHT = 54 };
    if (count == FACE9 || count == ARCFACE_POINTS) memcpy(five, points, sizeof ARCFACE);
    if (count != FACE68) return count == FACE9 || count == ARCFACE_POINTS;
    for (int axis = 0; axis < 2; axis++) {
        for (int eye = 0; eye < 2; eye++) {
            float sum = 0;
            for (int i = 0; i < AROUND_AN_EYE; i++) sum += points[2 * (FIRST_EYE + eye * AROUND_AN_EYE + i) + axis];
            five[2 * eye + axis] = sum / AROUND_AN_EYE;
        }
        five[4 + axis] = points[2 * NOSE_TIP + axis];
        five[6 + axis] = points[2 * MOUTH_LEFT + axis];
        five[8 + axis] = points[2 * MOUTH_RIGHT + axis];
    }
    return true;
}

void lmk_dlib_points(const float *points, float *chosen) {
    for (int k = 0; k < FACE68; k++)
        if ((k >= 27 && k <= 54) || (k >= 60 && k <= 64)) *chosen++ = points[2 * k], *chosen++ = points[2 * k + 1];
}

/* InsightFace's crop of 128 pixels and its multiples is that of 112, with 8 more on each side and 16 more below. */
void lmk_arcface_places(int size, float *places) {
    bool wider = size % 112 != 0 && size % 128 == 0;
    float scale = (float)size / (wider ? 128 : 112), shift[2] = {wider ? 8 : 0, 0};
    for (int i = 0; i < 2 * ARCFACE_POINTS; i++) places[i] = (ARCFACE[i / 2][i % 2] + shift[i % 2]) * scale;
}

void lmk_dlib_places(int size, float *places) {
    for (int i = 0; i < 2 * DLIB_POINTS; i++)
        places[i] = (DLIB[i / 2][i % 2] + DLIB_PADDING) * ((float)size / (1 + 2 * DLIB_PADDING));
}
