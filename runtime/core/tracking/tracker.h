/* The tracker of every model. It sees only what a finder says of each frame: points, boxes and scores. */
#ifndef LMK_TRACKER_H
#define LMK_TRACKER_H

#include "forward/instances.h"

typedef enum {
    SEARCH,    /* fill an empty list with the frame's instances, best first */
    FIT_BOXES, /* fit a list from its boxes */
    FOLLOW,    /* fit a list from the points that it shows, and frame the new ones */
} Question;

typedef struct {
    bool (*answer)(void *context, Question question, Instances *list, size_t count); /* false on a failure */
    void *context;
    bool searches, follows;
} Finder;

typedef struct {
    int width, height;
    double elapsed; /* since the last one, in thirtieths of a second */
    bool new_shot;  /* whether a cut lies between it and the last one that had an instance */
} Frame;

typedef struct {
    lmk_options options;
    Buffer buffers[4];
    Instances tracks, next, spare; /* `tracks` has the last frame's instances, and then the lost ones */
    size_t present;
    int64_t frames, next_id;
} Tracker;

/* Unless `boxes` is NULL, they are the frame's instances. A failure leaves the tracker as it was. */
bool lmk_track(Tracker *tracker, Finder finder, Frame frame, const float *boxes, size_t count);

#endif
