#include "tracking/shots.h"

#include <math.h>

#include "forward/pixels.h"

enum { SAMPLES = 4, SIDE = SAMPLES * THUMBNAIL_SIDE };   /* along a cell, and along the image */
static const float LEAST_CHANGE = 0.02f, CHANGE = 0.25f; /* of a cell: of white, and of the pictures' deviation */
static const float ALIKE = 0.6f;                         /* a correlation */

Thumbnail lmk_thumbnail(const lmk_image *image) {
    Thumbnail small = {0};
    int green = image->colour != LMK_GREY;
    for (int i = 0; i < SIDE * SIDE; i++) {
        ptrdiff_t y = (2 * (i / SIDE) + 1) * image->height / (2 * SIDE),
                  x = (2 * (i % SIDE) + 1) * image->width / (2 * SIDE);
        const uint8_t *pixel = (const uint8_t *)image->pixels + y * image->row_stride + x * image->pixel_stride;
        float value = shown_value(image, pixel, green) / white_of(image);
        small.cells[i / SIDE / SAMPLES * THUMBNAIL_SIDE + i % SIDE / SAMPLES] += value / (SAMPLES * SAMPLES);
    }
    return small;
}

bool lmk_is_cut(const Thumbnail *before, const Thumbnail *after) {
    const float *a = before->cells, *b = after->cells;
    float mean_a = 0, mean_b = 0, aa = 0, bb = 0, ab = 0;
    int changed = 0;
    for (int i = 0; i < THUMBNAIL_CELLS; i++) mean_a += a[i] / THUMBNAIL_CELLS, mean_b += b[i] / THUMBNAIL_CELLS;
    for (int i = 0; i < THUMBNAIL_CELLS; i++) {
        float u = a[i] - mean_a, v = b[i] - mean_b;
        aa += u * u, bb += v * v, ab += u * v;
    }
    float least = LEAST_CHANGE + CHANGE * sqrtf((aa + bb) / (2 * THUMBNAIL_CELLS));
    for (int i = 0; i < THUMBNAIL_CELLS; i++) changed += fabsf(a[i] - b[i]) > least;
    return 2 * changed > THUMBNAIL_CELLS && ab < ALIKE * sqrtf(aa * bb);
}
