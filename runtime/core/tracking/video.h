/* From a video's frames to the tracker, with a model of the core's as its finder, or with one of Python's. */
#ifndef LMK_VIDEO_H
#define LMK_VIDEO_H

#include "tracking/shots.h"
#include "tracking/tracker.h"

struct lmk_tracker {
    const lmk_model *model;
    Tracker tracker;
    double time;
    Thumbnail last_seen; /* the last frame that had an instance */
};

/* A tracker with no model of its own. NULL without memory. */
LMK_API lmk_tracker *lmk_tracker_of(int32_t landmarks, const lmk_options *options);
/* As lmk_tracker_update. With NULL for a model, the foreign finder answers. */
LMK_API lmk_status lmk_tracker_update_with(lmk_tracker *self, const lmk_model *model, const Finder *foreign,
                                           const lmk_image *image, double time, const float *boxes, size_t box_count,
                                           size_t *count, lmk_error *error);

#endif
