/* An update builds the next list beside the last one, and swaps them only once nothing can fail. */
#include "tracking/tracker.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tracking/smoothing.h"

/* Mean distances between two sets of points, in box sides. */
static const double APART = 0.06;                     /* two fits that disagree */
static const double SAME_FIT = 0.15, SAME_FIND = 0.3; /* one instance: in two tracks, and in a track and a search */
static const double REACH = 0.7, WIDENING = 0.05, MOST_REACH = 1.5; /* from a track, and more for each missed frame */

static const float SURE = 0.9f;    /* the score that lets a followed fit replace one from a box */
static const double LARGEST = 1.5; /* frame sides: a followed box that grows beyond this has lost its object */
enum { GAP_FRAMES = 3, GAP_THIRTIETHS = 15 }; /* a lost track waits for the longer of these */

static bool ask(Finder finder, Question question, Instances *list) {
    return (question != SEARCH && !list->count) || finder.answer(finder.context, question, list, list->count);
}

static Instance *with_id(const Instances *list, int64_t id) {
    for (size_t i = 0; i < list->count; i++)
        if (instance_at(list, i)->id == id) return instance_at(list, i);
    return NULL;
}

static int older_first(const void *a, const void *b) {
    int64_t first = ((const Instance *)a)->id, second = ((const Instance *)b)->id;
    return (first > second) - (first < second);
}

static void sort_oldest_first(const Instances *list) {
    if (list->count > 1) qsort(list->buffer->start, list->count, instance_size(list->landmarks), older_first);
}

/* In box sides, from where a track would be after so many frames at its speed. Hidden points do not count. */
static double distance(Instance *instance, Instance *track, int landmarks, int frames) {
    const float *a = measured_points(instance), *b = measured_points(track);
    float x = track->velocity[0] * (float)frames, y = track->velocity[1] * (float)frames, total = 0, count = 0;
    for (int k = 0; k < 2 * landmarks; k += 2) {
        float dx = a[k] - b[k] - x, dy = a[k + 1] - b[k + 1] - y, length = sqrtf(dx * dx + dy * dy);
        if (!isnan(length)) total += length, count++;
    }
    return total / count / fmax(lmk_box_side(instance->box), lmk_box_side(track->box));
}

static bool lies_on_any(Instance *instance, const Instances *list, size_t count, double within) {
    for (size_t i = 0; i < count; i++)
        if (distance(instance, instance_at(list, i), list->landmarks, 0) < within) return true;
    return false;
}

/* Gives the next instances that have no id those of the tracks that none has yet: one to one, the nearest first. */
static bool inherit_ids(Tracker *tracker, const Instances *tracks, bool however_far) {
    Instances *list = &tracker->next;
    Buffer *buffer = &tracker->buffers[3];
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        for (size_t j = 0; j < tracks->count && instance_at(list, i)->id == NO_ID; j++) {
            Instance *instance = instance_at(list, i), *track = instance_at(tracks, j);
            double cost = distance(instance, track, list->landmarks, min_int(track->missed + 1, GAP_FRAMES));
            double reach = fmin(REACH + WIDENING * track->missed, MOST_REACH);
            if (!(cost < reach || distance(instance, track, list->landmarks, 0) < reach || however_far)) continue;
            ScoredBox *pairs = lmk_extend(buffer, ((uint64_t)count + 1) * sizeof *pairs);
            if (!pairs) return false;
            pairs[count++] = (ScoredBox){.score = (float)-fmin(cost, 1e9), .number = i * tracks->count + j};
        }
    }
    ScoredBox *pairs = (ScoredBox *)buffer->start;
    lmk_sort_best_first(pairs, count);
    for (size_t i = 0; i < count; i++) {
        Instance *instance = instance_at(list, pairs[i].number / tracks->count);
        int64_t id = instance_at(tracks, pairs[i].number % tracks->count)->id;
        if (instance->id == NO_ID && !with_id(list, id)) instance->id = id;
    }
    return true;
}

/* A detector's boxes shake, so a known instance starts from its last shape if the model vouches for that. */
static bool update_at_boxes(Tracker *tracker, Finder finder, const Instances *tracks, const float *boxes,
                            size_t count) {
    Instances *next = &tracker->next, *known = &tracker->spare;
    for (size_t i = 0; i < count; i++, boxes += 4)
        if (!lmk_append_box(next, (Box){boxes[0], boxes[1], boxes[2], boxes[3]}, 0)) return false;
    if (!ask(finder, FIT_BOXES, next) || !inherit_ids(tracker, tracks, false)) return false;
    for (size_t i = 0; i < count && finder.follows; i++) {
        const Instance *track = with_id(tracks, instance_at(next, i)->id);
        if (track && !track->missed && !isnan(track->score) && !lmk_append_copy(known, track)) return false;
    }
    if (!ask(finder, FOLLOW, known)) return false;
    for (size_t i = 0; i < known->count; i++) {
        Instance *followed = instance_at(known, i), *instance = with_id(next, followed->id);
        if (followed->score >= SURE && distance(followed, instance, next->landmarks, 0) < APART) {
            followed->box = instance->box;
            memcpy(instance, followed, instance_size(next->landmarks));
        }
    }
    return true;
}

/* Keeps the tracks that are still there, in the frame, and not on top of an older one. */
static bool follow_tracks(Tracker *tracker, Finder finder, const Instances *tracks, Frame frame) {
    Instances *followed = &tracker->spare;
    for (size_t i = 0; i < tracks->count && i < tracker->present; i++)
        if (!lmk_append_copy(followed, instance_at(tracks, i))) return false;
    sort_oldest_first(followed);
    if (!ask(finder, FOLLOW, followed)) return false;
    for (size_t i = 0; i < followed->count; i++) {
        Instance *track = instance_at(followed, i);
        Similarity pose = lmk_box_pose(track->box, 0);
        bool inside = pose.x > -1 && pose.y > -1 && pose.x < frame.width && pose.y < frame.height;
        bool healthy = inside && pose.a > 1 && pose.a < LARGEST * max_int(frame.width, frame.height) &&
                       !(track->score < tracker->options.threshold) &&
                       !lies_on_any(track, &tracker->next, tracker->next.count, SAME_FIT);
        if (healthy && !lmk_append_copy(&tracker->next, track)) return false;
    }
    return true;
}

/* A lone instance that cannot be followed, such as a specimen on a turntable, keeps its id however far it leaps. */
static bool update_by_itself(Tracker *tracker, Finder finder, const Instances *tracks, Frame frame) {
    Instances *next = &tracker->next, *found = &tracker->spare;
    if (finder.follows && !follow_tracks(tracker, finder, tracks, frame)) return false;
    size_t followed = next->count;
    bool due = !followed || followed < tracks->count || tracker->frames % tracker->options.search_every == 0;
    if (!(finder.searches && due)) return true;
    found->count = 0;
    if (!ask(finder, SEARCH, found)) return false;
    for (size_t i = 0; i < found->count; i++) {
        Instance *instance = instance_at(found, i);
        if (!lies_on_any(instance, next, followed, SAME_FIND) && !lmk_append_copy(next, instance)) return false;
    }
    return inherit_ids(tracker, tracks, !finder.follows && next->count == 1 && tracks->count == 1);
}

/* What an instance takes over from its track, which may be NULL. */
static void carry_on(const Tracker *tracker, Instance *instance, Instance *track, double elapsed) {
    Similarity now = lmk_box_pose(instance->box, 0), before = track ? lmk_box_pose(track->box, 0) : now;
    double moves[2] = {now.x - before.x, now.y - before.y};
    for (int axis = 0; axis < 2; axis++)
        instance->velocity[axis] = track ? (float)(track->velocity[axis] + moves[axis] / (track->missed + 1)) / 2 : 0;
    instance->missed = 0, instance->absence = 0;
    bool smooths = track && !track->missed;
    lmk_smooth(instance, track, tracker->next.landmarks, smooths ? tracker->options.smoothing : 0, elapsed);
}

bool lmk_track(Tracker *tracker, Finder finder, Frame frame, const float *boxes, size_t count) {
    Instances *next = &tracker->next, tracks = tracker->tracks;
    next->count = tracker->spare.count = 0;
    if (frame.new_shot) tracks.count = 0;
    if (!(boxes ? update_at_boxes(tracker, finder, &tracks, boxes, count)
                : update_by_itself(tracker, finder, &tracks, frame)))
        return false;

    int64_t next_id = tracker->next_id;
    for (size_t i = 0; i < next->count; i++)
        if (instance_at(next, i)->id == NO_ID) instance_at(next, i)->id = next_id++;
    if (!boxes) sort_oldest_first(next);
    while (!boxes && tracker->options.max_count && next->count > (size_t)tracker->options.max_count)
        next_id -= instance_at(next, --next->count)->id >= tracker->next_id;
    size_t present = next->count;
    for (size_t i = 0; i < present; i++)
        carry_on(tracker, instance_at(next, i), with_id(&tracks, instance_at(next, i)->id), frame.elapsed);

    if (!present) tracks = tracker->tracks; /* an empty shot may be a flash or a hand before the lens */
    for (size_t i = 0; i < tracks.count; i++) {
        Instance *track = instance_at(&tracks, i);
        bool waits = track->missed < GAP_FRAMES || track->absence + frame.elapsed <= GAP_THIRTIETHS;
        if (!waits || with_id(next, track->id)) continue;
        if (!lmk_append_copy(next, track)) return false;
        track = instance_at(next, next->count - 1);
        track->missed++, track->absence += (float)frame.elapsed;
    }
    tracks = tracker->tracks;
    tracker->tracks = *next, *next = tracks;
    tracker->present = present, tracker->next_id = next_id, tracker->frames++;
    return true;
}
