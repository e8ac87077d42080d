/* A growing list of instances, as a search finds them and a tracker follows them. */
#ifndef LMK_INSTANCES_H
#define LMK_INSTANCES_H

#include "forward/cascade.h"

enum { NO_ID = -1 };

typedef struct {
    int64_t id;
    Box box;
    float roll; /* that a fit from the box begins with */
    float odds; /* the factor that a search puts on the odds of its score */
    float score;
    int32_t tag;       /* a finder's own, by which it may know the instance again */
    int32_t missed;    /* frames since a tracker saw it, */
    float absence;     /* and thirtieths of a second */
    float velocity[2]; /* of its box, in pixels a frame */
    float values[];    /* the measured points, the shown ones, the errors, the visibility, and the shown steps */
} Instance;

typedef struct {
    Buffer *buffer;
    int landmarks;
    size_t count;
} Instances;

static inline size_t instance_size(int landmarks) { return sizeof(Instance) + 8 * (size_t)landmarks * sizeof(float); }

static inline Instance *instance_at(const Instances *list, size_t i) {
    return (Instance *)(list->buffer->start + i * instance_size(list->landmarks));
}

static inline float *measured_points(Instance *instance) { return instance->values; }
static inline float *shown_points(Instance *instance, int landmarks) { return instance->values + 2 * landmarks; }
static inline float *expected_errors(Instance *instance, int landmarks) { return instance->values + 4 * landmarks; }
static inline float *visibility_of(Instance *instance, int landmarks) { return instance->values + 5 * landmarks; }
static inline float *steps_of(Instance *instance, int landmarks) { return instance->values + 6 * landmarks; }

/* These return false without memory. They may move the list. */
bool lmk_append_box(Instances *list, Box box, float roll); /* with no id, and not fitted yet */
bool lmk_append_copy(Instances *list, const Instance *instance);

/* Fits them all in one image. From their boxes, they then show the points that they measured. If they are `followed`,
 * they start from the points that they show, and their boxes then frame the measured ones. */
bool lmk_fit_instances(const lmk_model *model, Workspace *workspace, const lmk_image *image, bool followed,
                       const Instances *list);

/* A fit as the caller gets it: with curves evenly spaced, or as the whole mesh. `model` may be NULL. */
void lmk_write_fit(const lmk_model *model, const Fit *fit, int landmarks, const lmk_results *results, size_t row);

/* With the shown points. */
void lmk_write_instance(const lmk_model *model, Instance *instance, int landmarks, const lmk_results *results,
                        size_t row);

#endif
