/* What Python needs of a tracker's memory: to answer for its own models, and to copy a tracker. */
#include <string.h>

#include "tracking/video.h"

/* Makes a list at least this long, and gives its first instance. NULL without memory. */
LMK_API Instance *lmk_instances(Instances *list, size_t count) {
    while (list->count < count)
        if (!lmk_append_box(list, (Box){0}, 0)) return NULL;
    return instance_at(list, 0);
}

/* Of a model with a mesh, its control points. */
LMK_API int32_t lmk_model_fitted_points(const lmk_model *model) { return model->cascade.landmarks; }

LMK_API Instances *lmk_tracker_tracks(lmk_tracker *self) { return &self->tracker.tracks; }

/* Returns the size of its state, and writes that unless `bytes` is NULL. */
LMK_API size_t lmk_tracker_save(const lmk_tracker *self, char *bytes) {
    const Instances *tracks = &self->tracker.tracks;
    size_t size = tracks->count * instance_size(tracks->landmarks);
    if (bytes) memcpy(bytes, self, sizeof *self);
    if (bytes && size) memcpy(bytes + sizeof *self, tracks->buffer->start, size);
    return sizeof *self + size;
}

/* Into a new tracker. False if this build did not save the state, for as many landmarks. */
LMK_API bool lmk_tracker_restore(lmk_tracker *self, const char *bytes, size_t size) {
    lmk_tracker saved;
    Instances *tracks = &self->tracker.tracks;
    if (size < sizeof saved) return false;
    memcpy(&saved, bytes, sizeof saved);
    size_t count = (size -= sizeof saved) / instance_size(tracks->landmarks);
    if (count != saved.tracker.tracks.count || size % instance_size(tracks->landmarks) || saved.tracker.present > count)
        return false;
    if (count && !lmk_instances(tracks, count)) return false;
    if (count) memcpy(tracks->buffer->start, bytes + sizeof saved, size);
    self->tracker.present = saved.tracker.present, self->tracker.frames = saved.tracker.frames;
    self->tracker.next_id = saved.tracker.next_id, self->time = saved.time, self->last_seen = saved.last_seen;
    return true;
}
