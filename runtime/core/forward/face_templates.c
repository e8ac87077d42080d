#include "forward/face_templates.h"

#include <string.h>

#include "lmk.h"

/* InsightFace's, in a crop of 112 pixels. */
static const float ARCFACE[ARCFACE_POINTS][2] = {{38.2946f, 51.6963f}, {73.5318f, 51.5014f}, {56.0252f, 71.7366f}, {41.5493f, 92.3655f}, {70.7299f, 92.2041f}};

/* dlib's mean face in a unit square. */
static const float DLIB[DLIB_POINTS][2] = {{0.4901f, 0.2034f}, {0.4901f, 0.3070f}, {0.4901f, 0.4098f}, {0.4901f, 0.5156f}, {0.3669f, 0.5873f}, {0.4260f, 0.6093f}, {0.4901f, 0.6281f}, {0.5542f, 0.6093f}, {0.6134f, 0.5873f}, {0.1217f, 0.2164f}, {0.1871f, 0.1788f}, {0.2658f, 0.1799f}, {0.3346f, 0.2317f}, {0.2609f, 0.2451f}, {0.1827f, 0.2441f}, {0.6456f, 0.2317f}, {0.7144f, 0.1799f}, {0.7931f, 0.1788f}, {0.8585f, 0.2164f}, {0.7975f, 0.2441f}, {0.7193f, 0.2451f}, {0.2541f, 0.7802f}, {0.3410f, 0.7454f}, {0.4289f, 0.7274f}, {0.4901f, 0.7426f}, {0.5514f, 0.7274f}, {0.6393f, 0.7454f}, {0.7261f, 0.7802f}, {0.2904f, 0.7848f}, {0.4281f, 0.7787f}, {0.4901f, 0.7853f}, {0.5522f, 0.7787f}, {0.6899f, 0.7848f}};
static const float DLIB_PADDING = 0.25f;

/* Each of the 68 lies between two of MediaPipe's vertices, so many tenths of the way. On a frontal face, these are the
 * places that lmk.teachers.face_mesh_points gives. */
/* clang-format off */
static const int16_t IN_MESH[FACE68][3] = {
    {162, 127, 5}, {234, 93, 1}, {93, 132, 5}, {58, 132, 3}, {172, 136, 2}, {150, 150, 0}, {149, 176, 4}, {148, 176, 2},
    {152, 152, 0}, {377, 400, 2}, {378, 400, 4}, {379, 379, 0}, {397, 365, 2}, {288, 361, 3}, {323, 361, 5},
    {454, 323, 1}, {389, 356, 5}, {70, 63, 2}, {63, 105, 4}, {105, 66, 4}, {66, 107, 4}, {107, 107, 0}, {336, 336, 0},
    {296, 336, 4}, {334, 296, 4}, {293, 334, 4}, {300, 293, 2}, {6, 168, 4}, {197, 195, 1}, {195, 5, 5}, {4, 4, 0},
    {98, 97, 4}, {97, 2, 1}, {2, 2, 0}, {326, 2, 1}, {327, 326, 4}, {7, 246, 5}, {160, 159, 2}, {158, 157, 3},
    {133, 155, 2}, {153, 154, 1}, {144, 145, 1}, {362, 382, 2}, {385, 384, 3}, {387, 386, 2}, {249, 466, 5},
    {373, 374, 1}, {380, 381, 1}, {61, 146, 2}, {39, 40, 3}, {37, 37, 0}, {0, 0, 0}, {267, 267, 0}, {269, 270, 3},
    {291, 375, 2}, {321, 405, 4}, {314, 405, 4}, {17, 17, 0}, {84, 181, 4}, {91, 181, 4}, {78, 95, 1}, {81, 82, 2},
    {13, 13, 0}, {311, 312, 2}, {308, 324, 1}, {402, 317, 2}, {14, 14, 0}, {178, 87, 2}};
/* clang-format on */

void lmk_face68_of_478(const float *values, int32_t width, size_t count, float *face68) {
    for (size_t row = 0; row < count; row++, values += (size_t)FACE478 * width)
        for (int k = 0; k < FACE68; k++)
            for (int i = 0; i < width; i++) {
                float from = values[IN_MESH[k][0] * width + i], to = values[IN_MESH[k][1] * width + i];
                *face68++ = from + (to - from) * 0.1f * IN_MESH[k][2];
            }
}

bool lmk_arcface_points(const float *points, int count, float *five) {
    enum { FIRST_EYE = 36, AROUND_AN_EYE = 6, NOSE_TIP = 30, MOUTH_LEFT = 48, MOUTH_RIGHT = 54 };
    float face68[2 * FACE68];
    if (count == FACE478) lmk_face68_of_478(points, 2, 1, face68), points = face68, count = FACE68;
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
