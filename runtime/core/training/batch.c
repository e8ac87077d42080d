#include "training/batch.h"

#include <string.h>

#include "forward/crop.h"
#include "loading/reader.h"
#include "locate/locator.h"

lmk_cpu lmk_training_cpu(void) { return lmk_best_cpu(); }

lmk_status lmk_crop_batch(lmk_cpu cpu, const lmk_image *images, const int64_t *image_index, const float *windows,
                          size_t count, int32_t width, int32_t height, int16_t *crops) {
    Buffer scratch = {0};
    bool done = true;
    for (size_t n = 0; n < count && done; n++, windows += 3, crops += (size_t)width * (size_t)height) {
        Window window = {windows[0], windows[1], windows[2]};
        done = SIMD_PICK(cpu, lmk_crop)(&images[image_index[n]], window, width, height, crops, &scratch);
    }
    lmk_buffer_free(&scratch);
    return done ? LMK_OK : LMK_OUT_OF_MEMORY;
}

lmk_status lmk_halve_batch(lmk_cpu cpu, const int16_t *crops, size_t count, int32_t size, int16_t *halves) {
    size_t area = (size_t)size * (size_t)size;
    for (size_t n = 0; n < count; n++) SIMD_PICK(cpu, lmk_halve)(crops + n * area, size, halves + n * area / 4);
    return LMK_OK;
}

lmk_status lmk_hog_batch(lmk_cpu cpu, const int16_t *crops, int32_t size, const int64_t *crop_index,
                         const float *frames, const float *points, size_t count, int32_t point_count, float *features) {
    Buffer scratch = {0};
    size_t length = (size_t)point_count * FEATURES;
    char *hog;
    int16_t *rounded;
    if (!RESERVE_PARTS(&scratch, PART(hog, HOG_SCRATCH_SIZE), PART(rounded, length))) return LMK_OUT_OF_MEMORY;
    for (size_t n = 0; n < count; n++, features += length) {
        HogTask task = {.crop = crops + crop_index[n] * size * size,
                        .size = size,
                        .points = points + n * point_count * 2,
                        .count = point_count,
                        .features = rounded};
        memcpy(task.frame, frames + 6 * n, sizeof task.frame);
        SIMD_PICK(cpu, lmk_hog)(&task, hog);
        for (size_t i = 0; i < length; i += LANES) store(features + i, load_features(rounded, i));
    }
    lmk_buffer_free(&scratch);
    return LMK_OK;
}

lmk_status lmk_locator_load(const void *bytes, size_t size, lmk_cpu cpu, lmk_model **model, lmk_error *error) {
    return lmk_read_model(bytes, size, cpu, true, model, error);
}

lmk_status lmk_locator_propose(const lmk_model *model, const lmk_image *image, double smallest, int32_t turns,
                               float *rows, size_t capacity, size_t *count) {
    Workspace *workspace = lmk_take_workspace(model->workspaces);
    if (!workspace) return LMK_OUT_OF_MEMORY;
    Proposals proposals;
    bool done = lmk_propose(model, workspace, image, smallest, turns, &proposals);
    *count = done ? proposals.count : 0;
    for (size_t i = 0; i < *count && i < capacity; i++, rows += 6) {
        memcpy(rows, &proposals.boxes[i].box, sizeof(Box));
        rows[4] = proposals.boxes[i].score, rows[5] = proposals.boxes[i].roll;
    }
    lmk_return_workspace(model->workspaces, workspace);
    return done ? LMK_OK : LMK_OUT_OF_MEMORY;
}
