/* Grey crops and their pyramids. Cutting one is the only step of a prediction that reads the user's pixels. */
#ifndef LMK_CROP_H
#define LMK_CROP_H

#include "base/cpu.h"
#include "base/memory.h"

enum { WHITE = 255 * 128, CROP_COLUMN_STEP = 16, CROP_ROW_STEP = 16 };

typedef struct {
    float left, top; /* its edges in the image */
    float step;      /* the image's pixels to one of its own */
} Window;

/* Each pixel becomes the mean grey, from 0 to WHITE, of the square that it covers, widened to at least one image pixel.
 * The border repeats outward. Any window is safe. The sides are multiples of the steps above. False without memory. */
SIMD_DECLARE(bool, lmk_crop, const lmk_image *image, Window window, int width, int height, int16_t *crop,
             Buffer *scratch);

/* Blur with [1, 3, 3, 1] / 8 along both axes, and keep every other pixel. `size` is even. */
SIMD_DECLARE(void, lmk_halve, const int16_t *crop, int size, int16_t *half);

#endif
