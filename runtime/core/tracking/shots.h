/* Telling a cut from motion, by a picture of a few pixels. */
#ifndef LMK_SHOTS_H
#define LMK_SHOTS_H

#include <stdbool.h>

#include "lmk.h"

enum { THUMBNAIL_SIDE = 8, THUMBNAIL_CELLS = THUMBNAIL_SIDE * THUMBNAIL_SIDE };

typedef struct {
    float cells[THUMBNAIL_CELLS]; /* from 0 to 1 */
} Thumbnail;

Thumbnail lmk_thumbnail(const lmk_image *image);
/* Most of the picture has changed, and not only in brightness. */
bool lmk_is_cut(const Thumbnail *before, const Thumbnail *after);

#endif
