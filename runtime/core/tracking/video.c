#include "tracking/video.h"

#include <math.h>
#include <stdlib.h>

#include "forward/arguments.h"
#include "forward/search.h"

typedef struct {
    const lmk_model *model;
    Workspace *workspace;
    const lmk_image *image;
    const lmk_options *options;
} Context;

static bool answer(void *context, Question question, Instances *list, size_t count) {
    const Context *own = context;
    (void)count;
    if (question == SEARCH) return lmk_search(own->model, own->workspace, own->image, own->options, list);
    if (question == FOLLOW) return lmk_fit_instances(own->model, own->workspace, own->image, true, list);
    return lmk_fit_boxes(own->model, own->workspace, own->image, (lmk_rotation)own->options->rotation, list);
}

lmk_status lmk_tracker_update_with(lmk_tracker *self, const lmk_model *model, const Finder *foreign,
                                   const lmk_image *image, double time, const float *boxes, size_t box_count,
                                   size_t *count, lmk_error *error) {
    Tracker *tracker = &self->tracker;
    Context context = {model, NULL, image, &tracker->options};
    Finder finder =
        model ? (Finder){answer, &context, model->has_locator || model->whole_image, !model->whole_image} : *foreign;
    lmk_status status = lmk_check_image(image, error);
    if (status != LMK_OK) return status;
    if (isinf(time)) return lmk_fail(error, LMK_BAD_ARGUMENT, "time: give seconds, or NAN");
    if (time < self->time)
        return lmk_fail(error, LMK_BAD_ARGUMENT,
                        "time is before the last frame's; reset the tracker after a jump back");
    if (!boxes && !finder.searches && !tracker->frames) return lmk_boxes_are_needed(error);
    if (model && !(context.workspace = lmk_take_workspace(model->workspaces))) return lmk_out_of_memory(error);

    Thumbnail seen = lmk_thumbnail(image);
    double elapsed = isnan(time - self->time) ? 1 : (time - self->time) * 30;
    Frame frame = {image->width, image->height, elapsed, lmk_is_cut(&self->last_seen, &seen)};
    bool done = lmk_track(tracker, finder, frame, boxes, box_count);
    if (model) lmk_return_workspace(model->workspaces, context.workspace);
    if (!done) return lmk_out_of_memory(error);
    if ((*count = tracker->present)) self->last_seen = seen;
    self->time = time, self->model = model; /* whose curves the results follow */
    return LMK_OK;
}

lmk_status lmk_tracker_update(lmk_tracker *self, const lmk_image *image, double time, const float *boxes,
                              size_t box_count, size_t *count, lmk_error *error) {
    if (!self || !count) return lmk_fail(error, LMK_BAD_ARGUMENT, "tracker and count must not be NULL");
    return lmk_tracker_update_with(self, self->model, NULL, image, time, boxes, box_count, count, error);
}

void lmk_tracker_results(const lmk_tracker *self, const lmk_results *results, int64_t *ids) {
    for (size_t i = 0; i < self->tracker.present; i++) {
        Instance *track = instance_at(&self->tracker.tracks, i);
        lmk_write_instance(self->model, track, self->tracker.tracks.landmarks, results, i);
        if (ids) ids[i] = track->id;
    }
}

lmk_tracker *lmk_tracker_of(int32_t landmarks, const lmk_options *options) {
    lmk_tracker *self = calloc(1, sizeof *self);
    if (!self) return NULL;
    Instances *lists[] = {&self->tracker.tracks, &self->tracker.next, &self->tracker.spare};
    for (int i = 0; i < 3; i++) *lists[i] = (Instances){&self->tracker.buffers[i], landmarks, 0};
    self->tracker.options = *options;
    lmk_tracker_reset(self);
    return self;
}

lmk_status lmk_tracker_new(const lmk_model *model, const lmk_options *given, lmk_tracker **made, lmk_error *error) {
    if (made) *made = NULL;
    if (!model || !made) return lmk_fail(error, LMK_BAD_ARGUMENT, "model and tracker must not be NULL");
    lmk_options options;
    lmk_status status = lmk_check_options(model, given, &options, error);
    if (status != LMK_OK) return status;
    if (!(*made = lmk_tracker_of(model->cascade.landmarks, &options))) return lmk_out_of_memory(error);
    (*made)->model = model;
    return LMK_OK;
}

void lmk_tracker_reset(lmk_tracker *self) {
    self->tracker.tracks.count = self->tracker.present = 0;
    self->tracker.frames = self->tracker.next_id = 0;
    self->time = NAN;
}

void lmk_tracker_free(lmk_tracker *self) {
    for (int i = 0; self && i < 4; i++) lmk_buffer_free(&self->tracker.buffers[i]);
    free(self);
}
