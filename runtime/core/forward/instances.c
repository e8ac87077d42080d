#include "forward/instances.h"

#include <string.h>

#include "forward/curves.h"

static Instance *append(Instances *list) {
    if (!lmk_extend(list->buffer, ((uint64_t)list->count + 1) * instance_size(list->landmarks))) return NULL;
    return instance_at(list, list->count++);
}

bool lmk_append_box(Instances *list, Box box, float roll) {
    Instance *instance = append(list);
    if (instance) *instance = (Instance){.id = NO_ID, .box = box, .roll = roll};
    return instance != NULL;
}

bool lmk_append_copy(Instances *list, const Instance *instance) {
    Instance *copy = append(list);
    if (copy) memcpy(copy, instance, instance_size(list->landmarks));
    return copy != NULL;
}

bool lmk_fit_instances(const lmk_model *model, Workspace *workspace, const lmk_image *image, bool followed,
                       const Instances *list) {
    int landmarks = list->landmarks;
    Fit fits[BATCH];
    for (size_t i = 0; i < list->count; i++) {
        Instance *instance = instance_at(list, i);
        fits[i % BATCH] = (Fit){image,
                                instance->box,
                                instance->roll,
                                followed ? shown_points(instance, landmarks) : NULL,
                                measured_points(instance),
                                &instance->score,
                                expected_errors(instance, landmarks),
                                visibility_of(instance, landmarks)};
        bool full = i % BATCH == BATCH - 1 || i == list->count - 1;
        if (full && !lmk_fit(model, workspace, fits, (int)(i % BATCH) + 1)) return false;
    }
    for (size_t i = 0; i < list->count; i++) {
        Instance *instance = instance_at(list, i);
        if (followed) instance->box = lmk_reframe(model, measured_points(instance), instance->box);
        else
            memcpy(shown_points(instance, landmarks), measured_points(instance), 2 * (size_t)landmarks * sizeof(float));
    }
    return true;
}

void lmk_write_instance(const lmk_model *model, Instance *instance, int landmarks, const lmk_results *results,
                        size_t row) {
    size_t count = (size_t)landmarks;
    if (!results) return;
    if (results->points)
        lmk_write_points(model, shown_points(instance, landmarks), landmarks, results->points + row * 2 * count);
    if (results->boxes) memcpy(results->boxes + row * 4, &instance->box, sizeof(Box));
    if (results->scores) results->scores[row] = instance->score;
    if (results->errors)
        memcpy(results->errors + row * count, expected_errors(instance, landmarks), count * sizeof(float));
    if (results->visibility)
        memcpy(results->visibility + row * count, visibility_of(instance, landmarks), count * sizeof(float));
}
