/* Crops in which the landmarks lie where a template has them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/geometry.h"
#include "base/memory.h"
#include "base/vector.h"
#include "forward/arguments.h"
#include "forward/face_templates.h"
#include "forward/pixels.h"

enum { MAX_SIZE = 4096, MOST_SAMPLES = 2048 /* along a crop's side */ };

/* Its colours, or black outside the image. */
static f32x4 pixel_at(const lmk_image *image, int x, int y) {
    f32x4 colours = {0};
    if (x < 0 || y < 0 || x >= image->width || y >= image->height) return colours;
    const uint8_t *pixel = (const uint8_t *)image->pixels + y * image->row_stride + x * image->pixel_stride;
    for (int i = 0; i < (image->colour == LMK_GREY ? 1 : 3); i++) colours[i] = shown_value(image, pixel, i);
    return colours;
}

/* The same for four pixels at once, if they are opaque bytes inside the image, as nearly all are. */
INLINE bool plain_square(const lmk_image *image, int x, int y, f32x4 square[4]) {
    if (image->type != LMK_UINT8 || x < 0 || y < 0 || x + 1 >= image->width || y + 1 >= image->height) return false;
    const uint8_t *corner = (const uint8_t *)image->pixels + y * image->row_stride + x * image->pixel_stride;
    ptrdiff_t plane = image->colour == LMK_GREY ? 0 : image->channel_stride;
    UNROLL for (int i = 0; i < 4; i++) {
        const uint8_t *pixel = corner + i / 2 * image->row_stride + i % 2 * image->pixel_stride;
        if (has_alpha(image) && pixel[3 * plane] != 255) return false;
        square[i] = CONVERT(((i32x4){pixel[0], pixel[plane], pixel[2 * plane]}), f32x4);
    }
    return true;
}

INLINE f32x4 sample_at(const lmk_image *image, double x, double y) {
    if (!(x > -1 && y > -1 && x < image->width && y < image->height)) return (f32x4){0};
    int column = (int)(x + 1) - 1, row = (int)(y + 1) - 1;
    float right = (float)(x - column), below = (float)(y - row);
    f32x4 square[4];
    if (!plain_square(image, column, row, square)) {
        UNROLL for (int i = 0; i < 4; i++) square[i] = pixel_at(image, column + i % 2, row + i / 2);
    }
    return (square[0] * (1 - right) + square[1] * right) * (1 - below) +
           (square[2] * (1 - right) + square[3] * right) * below;
}

/* A crop that shrinks the image averages several samples for each pixel, or it would alias. */
static void warp(lmk_image image, Similarity back, int size, uint8_t *crop) {
    int channels = image.colour == LMK_GREY ? 1 : 3, most = (MOST_SAMPLES + size - 1) / size;
    int finer = (int)fmin(fmax(rint(lmk_scale_of(back)), 1), most);
    double step = 1.0 / finer, first = step / 2 - 0.5;
    for (int row = 0; row < size; row++) {
        for (int column = 0; column < size; column++) {
            f32x4 sums = {0};
            for (int i = 0; i < finer; i++) {
                double u = column + first, v = row + first + i * step;
                double x = back.a * u - back.b * v + back.x, y = back.b * u + back.a * v + back.y;
                for (int j = 0; j < finer; j++, x += back.a * step, y += back.b * step) sums += sample_at(&image, x, y);
            }
            UNROLL for (int channel = 0; channel < 3; channel++) {
                float mean = sums[channel] * (float)(step * step);
                if (channel == channels) break;
                if (image.type == LMK_UINT8) *crop++ = (uint8_t)(mean < 255 ? mean + 0.5f : 255);
                else crop = (uint8_t *)memcpy(crop, &mean, sizeof mean) + sizeof mean;
            }
        }
    }
}

/* Fills `used` and `targets` with the points that the template has, and their places. */
static lmk_status match(const float *points, int *count, lmk_template kind, const float *places, int place_count,
                        int size, float *used, float *targets, lmk_error *error) {
    if (kind == LMK_TEMPLATE_ARCFACE) {
        if (!lmk_arcface_points(points, *count, used))
            return lmk_fail(error, LMK_BAD_ARGUMENT,
                            "a face has 478, 68, 9 or 5 points, not %d; give your own template", *count);
        lmk_arcface_places(size, targets);
        *count = ARCFACE_POINTS;
    } else if (kind == LMK_TEMPLATE_DLIB) {
        float face68[2 * FACE68];
        if (*count == FACE478) lmk_face68_of_478(points, 2, 1, face68), points = face68;
        else if (*count != FACE68)
            return lmk_fail(error, LMK_BAD_ARGUMENT, "dlib's template needs 478 or 68 points, not %d", *count);
        lmk_dlib_points(points, used), lmk_dlib_places(size, targets);
        *count = DLIB_POINTS;
    } else if (kind == LMK_TEMPLATE_OWN && places) {
        if (place_count == *count) memcpy(used, points, 2 * (size_t)place_count * sizeof *used);
        else if (place_count != ARCFACE_POINTS || !lmk_arcface_points(points, *count, used))
            return lmk_fail(error, LMK_BAD_ARGUMENT, "a template has a place for each of the %d points, not %d", *count,
                            place_count);
        memcpy(targets, places, 2 * (size_t)place_count * sizeof *targets);
        *count = place_count;
    } else {
        return lmk_fail(error, LMK_BAD_ARGUMENT, "give a template's name, or LMK_TEMPLATE_OWN and its places");
    }
    return LMK_OK;
}

static Similarity fit_known(float *used, float *targets, int count, lmk_template kind) {
    int known = 0;
    for (int i = 0; i < 2 * count; i += 2) {
        if (!(isfinite(used[i]) && isfinite(used[i + 1]) && isfinite(targets[i]) && isfinite(targets[i + 1]))) continue;
        memmove(used + 2 * known, used + i, 2 * sizeof *used),
            memmove(targets + 2 * known, targets + i, 2 * sizeof *used);
        known++;
    }
    /* dlib measures the misfit in the image, not in the crop. */
    return kind == LMK_TEMPLATE_DLIB ? lmk_invert(lmk_fit_similarity(targets, used, known))
                                     : lmk_fit_similarity(used, targets, known);
}

lmk_status lmk_align(const lmk_image *image, const float *points, int32_t point_count, lmk_template kind,
                     const float *places, int32_t place_count, int32_t size, void *crop, float *transform,
                     lmk_error *error) {
    if (size < 1 || size > MAX_SIZE)
        return lmk_fail(error, LMK_BAD_ARGUMENT, "size=%d: give from 1 to %d pixels", size, MAX_SIZE);
    if (!points || point_count < 1 || point_count > INT32_MAX / 4)
        return lmk_fail(error, LMK_BAD_ARGUMENT, "there are no points, or too many");
    lmk_status status = crop ? lmk_check_image(image, error) : LMK_OK;
    if (status != LMK_OK) return status;
    float *used = calloc((size_t)point_count, 4 * sizeof *used);
    if (!used) return lmk_out_of_memory(error);
    float *targets = used + 2 * point_count;
    status = match(points, &point_count, kind, places, place_count, size, used, targets, error);
    Similarity map = status == LMK_OK ? fit_known(used, targets, point_count, kind) : (Similarity){0},
               back = lmk_invert(map);
    free(used);
    if (status != LMK_OK) return status;
    if (!isfinite(back.a + back.b + back.x + back.y))
        return lmk_fail(error, LMK_BAD_ARGUMENT, "aligning takes two or more different points that are known");
    const float matrix[6] = {(float)map.a, (float)-map.b, (float)map.x, (float)map.b, (float)map.a, (float)map.y};
    if (transform) memcpy(transform, matrix, sizeof matrix);
    if (crop) warp(*image, back, size, crop);
    return LMK_OK;
}

lmk_status lmk_five_points(const float *points, int32_t point_count, size_t count, float *five, lmk_error *error) {
    if (point_count != FACE478 && point_count != FACE68 && point_count != FACE9 && point_count != ARCFACE_POINTS)
        return lmk_fail(error, LMK_BAD_ARGUMENT, "a face has 478, 68, 9 or 5 points, not %d", point_count);
    for (size_t row = 0; row < count; row++)
        lmk_arcface_points(points + 2 * (size_t)point_count * row, point_count, five + 2 * ARCFACE_POINTS * row);
    return LMK_OK;
}
