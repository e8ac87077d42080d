#include "forward/instances.h"

#include <math.h>
#include <string.h>

#include "forward/curves.h"
#include "forward/mesh.h"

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

static float *row_of(float *values, size_t row, size_t length) { return values ? values + row * length : NULL; }

void lmk_write_fit(const lmk_model *model, const Fit *fit, int landmarks, const lmk_results *results, size_t row) {
    size_t count = (size_t)(model ? lmk_model_landmarks(model) : landmarks);
    float *points = row_of(results->points, row, 2 * count), *errors = row_of(results->errors, row, count);
    float *visibility = row_of(results->visibility, row, count), *depths = row_of(results->depths, row, count);
    if (results->boxes) memcpy(results->boxes + row * 4, &fit->box, sizeof(Box));
    if (results->scores) results->scores[row] = *fit->score;
    if (model && model->mesh.vertices) {
        lmk_place_mesh(model, fit->points, fit->visibility, points, depths, visibility);
        if (errors) lmk_mesh_errors(&model->mesh, fit->errors, errors);
        return;
    }
    if (points) lmk_write_points(model, fit->points, landmarks, points);
    if (errors) memcpy(errors, fit->errors, count * sizeof(float));
    if (visibility) memcpy(visibility, fit->visibility, count * sizeof(float));
    for (size_t k = 0; depths && k < count; k++) depths[k] = NAN;
}

void lmk_write_instance(const lmk_model *model, Instance *instance, int landmarks, const lmk_results *results,
                        size_t row) {
    Fit fit = {.box = instance->box,
               .points = shown_points(instance, landmarks),
               .score = &instance->score,
               .errors = expected_errors(instance, landmarks),
               .visibility = visibility_of(instance, landmarks)};
    if (results) lmk_write_fit(model, &fit, landmarks, results, row);
}
