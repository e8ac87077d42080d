/* Finding every instance in a photo: the locator proposes, or else the whole image does, and the cascade confirms. */
#ifndef LMK_SEARCH_H
#define LMK_SEARCH_H

#include "forward/instances.h"

/* Appends them to an empty list, best first. False without memory. */
bool lmk_search(const lmk_model *model, Workspace *workspace, const lmk_image *image, const lmk_options *options,
                Instances *found);

/* Fits a list from its boxes. With any rotation, it first tries each quarter turn, and begins from the roll of the fit
 * that looks best. False without memory. */
bool lmk_fit_boxes(const lmk_model *model, Workspace *workspace, const lmk_image *image, lmk_rotation rotation,
                   const Instances *list);

#endif
