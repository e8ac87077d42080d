#include "forward/arguments.h"

#include <math.h>

enum { MAX_SIDE = 1 << 20 };

lmk_status lmk_check_image(const lmk_image *image, lmk_error *error) {
    if (!image || !image->pixels) return lmk_fail(error, LMK_BAD_ARGUMENT, "an image, or its pixels, is NULL");
    if (image->width < 1 || image->height < 1 || image->width > MAX_SIDE || image->height > MAX_SIDE)
        return lmk_fail(error, LMK_BAD_ARGUMENT, "an image is %d x %d pixels; give sides from 1 to %d", image->width,
                        image->height, MAX_SIDE);
    if ((uint32_t)image->type > LMK_FLOAT32 || (uint32_t)image->colour > LMK_BGRA)
        return lmk_fail(error, LMK_BAD_ARGUMENT, "an image's type is no lmk_type, or its colour no lmk_colour");
    return LMK_OK;
}

void lmk_default_options(lmk_options *options) {
    *options = (lmk_options){.threshold = 0.5f, .smoothing = 1, .search_every = 5};
}

lmk_status lmk_check_options(const lmk_model *model, const lmk_options *given, lmk_options *options, lmk_error *error) {
    if (given) *options = *given;
    else lmk_default_options(options);
    const char *fault = NULL;
    if (options->min_size != 0 && !(options->min_size >= LEAST_MIN_SIZE && isfinite(options->min_size)))
        fault = "min_size: give 12 pixels or more, or 0 for the default";
    else if (!(options->threshold >= 0 && options->threshold <= 1)) fault = "threshold: give a number from 0 to 1";
    else if (options->max_count < 0) fault = "max_count: give a number from 1 up, or 0 for all";
    else if (!(options->smoothing >= 0 && options->smoothing <= 100)) fault = "smoothing: give from 0 to 100";
    else if (options->search_every < 1) fault = "search_every: give 1 or more";
    else if ((uint32_t)options->rotation > LMK_ANY_ROTATION) fault = "rotation: give an lmk_rotation";
    else if (options->rotation && model && model->lacks_search) return lmk_search_is_lacking(error);
    return fault ? lmk_fail(error, LMK_BAD_ARGUMENT, "%s", fault) : LMK_OK;
}

lmk_status lmk_search_is_lacking(lmk_error *error) {
    return lmk_fail(error, LMK_UNSUPPORTED,
                    "with any rotation, this model's pose search needs PyTorch; use the package lmk");
}

lmk_status lmk_boxes_are_needed(lmk_error *error) {
    return lmk_fail(error, LMK_BAD_ARGUMENT,
                    "this model was trained on boxes, and has no locator; pass boxes as x0, y0, x1, y1");
}
