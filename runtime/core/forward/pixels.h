/* Single pixels of an image, as they show on white. */
#ifndef LMK_PIXELS_H
#define LMK_PIXELS_H

#include <stdbool.h>
#include <string.h>

#include "lmk.h"

static inline bool has_alpha(const lmk_image *image) { return image->colour >= LMK_RGBA; }

static inline lmk_image without_alpha(lmk_image image) {
    if (has_alpha(&image)) image.colour = image.colour == LMK_RGBA ? LMK_RGB : LMK_BGR;
    return image;
}

static inline float white_of(const lmk_image *image) { return image->type == LMK_UINT8 ? 255 : 1; }

static inline float stored_value(const lmk_image *image, const uint8_t *pixel, int channel) {
    const uint8_t *place = pixel + channel * image->channel_stride;
    float value = *place;
    if (image->type == LMK_FLOAT32) memcpy(&value, place, sizeof value);
    return value;
}

/* From 0 to 1, of an image that has alpha. */
static inline float opacity_of(const lmk_image *image, const uint8_t *pixel) {
    float share = stored_value(image, pixel, 3) / white_of(image);
    return share > 1 ? 1 : share > 0 ? share : 0;
}

static inline float shown_value(const lmk_image *image, const uint8_t *pixel, int channel) {
    float value = stored_value(image, pixel, channel);
    return has_alpha(image) ? value + (white_of(image) - value) * (1 - opacity_of(image, pixel)) : value;
}

#endif
