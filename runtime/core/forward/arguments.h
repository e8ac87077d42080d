/* Checks of what callers pass. */
#ifndef LMK_ARGUMENTS_H
#define LMK_ARGUMENTS_H

#include "base/error.h"
#include "forward/model.h"

enum { LEAST_MIN_SIZE = 12 };

lmk_status lmk_check_image(const lmk_image *image, lmk_error *error);
/* Leaves the given options in `options`, or the defaults for NULL. The model may be NULL too. */
lmk_status lmk_check_options(const lmk_model *model, const lmk_options *given, lmk_options *options, lmk_error *error);
lmk_status lmk_boxes_are_needed(lmk_error *error);
lmk_status lmk_search_is_lacking(lmk_error *error);

#endif
