#include <string.h>

#include "forward/arguments.h"
#include "forward/mesh.h"
#include "forward/search.h"

static lmk_status check_batch(const lmk_image *images, size_t image_count, const int32_t *image_index, size_t count,
                              lmk_error *error) {
    lmk_status status = LMK_OK;
    for (size_t i = 0; i < count && status == LMK_OK; i++) {
        int64_t index = image_index ? image_index[i] : (int64_t)i;
        if (!images || index < 0 || (uint64_t)index >= image_count)
            return lmk_fail(error, LMK_BAD_ARGUMENT, "box %zu has no image among the %zu", i, images ? image_count : 0);
        status = lmk_check_image(&images[index], error);
    }
    return status;
}

lmk_status lmk_predict(const lmk_model *model, const lmk_image *images, size_t image_count, const int32_t *image_index,
                       const float *boxes, const float *starts, size_t count, const lmk_results *results,
                       lmk_error *error) {
    if (!model || !results) return lmk_fail(error, LMK_BAD_ARGUMENT, "model and results must not be NULL");
    if (count && starts && !boxes && !model->cascade.aligns)
        return lmk_fail(error, LMK_BAD_ARGUMENT,
                        "this model has too few landmarks to tell a size; pass boxes with the starts");
    lmk_status status = check_batch(images, image_count, image_index, count, error);
    if (status != LMK_OK) return status;
    Workspace *workspace = lmk_take_workspace(model->workspaces);
    if (!workspace) return lmk_out_of_memory(error);

    size_t landmarks = (size_t)model->cascade.landmarks, given = 2 * (size_t)lmk_model_landmarks(model);
    float *values = lmk_reserve(&workspace->buffers[FITS_BUFFER], BATCH * 4 * landmarks * sizeof *values);
    bool done = values != NULL;
    for (size_t first = 0; first < count && done; first += BATCH) {
        Fit fits[BATCH];
        int n = 0;
        for (size_t i = first; i < count && n < BATCH; i++, n++) {
            const lmk_image *image = &images[image_index ? (size_t)image_index[i] : i];
            float *own = values + n * 4 * landmarks;
            fits[n] = (Fit){.image = image,
                            .box = lmk_whole_image_box(image->width, image->height),
                            .start = starts ? starts + i * given : NULL,
                            .points = own,
                            .score = results->scores ? results->scores + i : NULL,
                            .errors = results->errors ? own + 2 * landmarks : NULL,
                            .visibility = results->visibility ? own + 3 * landmarks : NULL};
            if (boxes) memcpy(&fits[n].box, boxes + 4 * i, sizeof(Box));
            if (starts && model->mesh.vertices)
                lmk_rough_control_points(model, fits[n].start, own), fits[n].start = own;
        }
        done = lmk_fit(model, workspace, fits, n);
        for (int i = 0; i < n && done; i++) {
            if (starts) fits[i].box = lmk_reframe(model, fits[i].points, fits[i].box);
            lmk_write_fit(model, &fits[i], (int)landmarks, results, first + i);
        }
    }
    lmk_return_workspace(model->workspaces, workspace);
    return done ? LMK_OK : lmk_out_of_memory(error);
}

lmk_status lmk_predict_any_rotation(const lmk_model *model, const lmk_image *image, const float *boxes, size_t count,
                                    const lmk_results *results, lmk_error *error) {
    if (!model || !results || (count && !boxes))
        return lmk_fail(error, LMK_BAD_ARGUMENT, "model, boxes and results must not be NULL");
    lmk_status status = model->lacks_search ? lmk_search_is_lacking(error) : lmk_check_image(image, error);
    if (status != LMK_OK) return status;
    Workspace *workspace = lmk_take_workspace(model->workspaces);
    if (!workspace) return lmk_out_of_memory(error);

    bool done = true;
    for (size_t i = 0; i < count && done; i++, boxes += 4) {
        Instances one = {&workspace->buffers[REFITS_BUFFER], model->cascade.landmarks, 0};
        done = lmk_append_box(&one, (Box){boxes[0], boxes[1], boxes[2], boxes[3]}, 0) &&
               lmk_fit_boxes(model, workspace, image, LMK_ANY_ROTATION, &one);
        if (done) lmk_write_instance(model, instance_at(&one, 0), one.landmarks, results, i);
    }
    lmk_return_workspace(model->workspaces, workspace);
    return done ? LMK_OK : lmk_out_of_memory(error);
}

lmk_status lmk_detect(const lmk_model *model, const lmk_image *image, const lmk_options *given,
                      const lmk_results *results, size_t capacity, size_t *count, lmk_error *error) {
    if (!model || !count) return lmk_fail(error, LMK_BAD_ARGUMENT, "model and count must not be NULL");
    *count = 0;
    lmk_options options;
    lmk_status status = lmk_check_options(model, given, &options, error);
    if (status != LMK_OK || (status = lmk_check_image(image, error)) != LMK_OK) return status;
    if (!model->has_locator && !model->whole_image) return lmk_boxes_are_needed(error);
    Workspace *workspace = lmk_take_workspace(model->workspaces);
    if (!workspace) return lmk_out_of_memory(error);

    Buffer buffer = {0};
    Instances found = {&buffer, model->cascade.landmarks, 0};
    bool done = lmk_search(model, workspace, image, &options, &found);
    if (done) *count = found.count;
    for (size_t i = 0; i < *count && i < capacity; i++)
        lmk_write_instance(model, instance_at(&found, i), found.landmarks, results, i);
    lmk_buffer_free(&buffer);
    lmk_return_workspace(model->workspaces, workspace);
    return done ? LMK_OK : lmk_out_of_memory(error);
}
