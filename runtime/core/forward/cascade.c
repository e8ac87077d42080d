#include "forward/cascade.h"

#include <math.h>
#include <string.h>

#include "forward/confidence.h"
#include "forward/crop.h"

/* One instance on its way through the stages. */
typedef struct {
    const Fit *fit;
    Similarity to_image; /* from box units */
    Similarity frame;    /* to box units from the shape's own frame, where it lies close to the mean */
    double path;         /* how far the stages after the first have moved a landmark, on average, in box units */
    int16_t *pyramid;
    float *shape;
} Estimate;

typedef struct {
    Estimate estimates[BATCH];
    HeadTask head;
    int16_t *pyramids, *features;
    float *shapes, *spots;
    char *hog;
    Prefetcher weights;
} Scratch;

/* Where a level begins among the pyramid's pixels. */
static size_t level_start(int size, int level) {
    size_t start = 0;
    for (int i = 0; i < level; i++) start += (size_t)(size >> i) * (size_t)(size >> i);
    return start;
}

static bool reserve(const Cascade *cascade, int count, Buffer *buffer, Scratch *scratch) {
    size_t pairs = 2 * (size_t)cascade->landmarks, features = (size_t)cascade->landmarks * FEATURES;
    size_t widest = (size_t)round_up(cascade->widest + HEAD_SPARE, INPUT_STEP);
    uint64_t n = (uint64_t)count;
    HeadTask *head = &scratch->head;
    *head = (HeadTask){.landmarks = cascade->landmarks, .feature_stride = features, .offsets.stride = pairs};
    head->outputs.stride = head->joined.stride = head->hidden.stride = head->deeper.stride = widest;
    return RESERVE_PARTS(buffer, PART(scratch->hog, HOG_SCRATCH_SIZE), PART(scratch->spots, pairs),
                         PART(scratch->pyramids, n * level_start(cascade->size, cascade->levels)),
                         PART(scratch->shapes, n * pairs), PART(scratch->features, n * features),
                         PART(head->offsets.start, n * pairs), PART(head->outputs.start, n * widest),
                         PART(head->joined.start, n * widest), PART(head->hidden.start, n * widest),
                         PART(head->deeper.start, n * widest), PART(head->rounded, n * widest));
}

Similarity lmk_pose(const Cascade *cascade, const float *points, Box near, float roll) {
    if (cascade->aligns) return lmk_fit_similarity(cascade->mean, points, cascade->landmarks);
    Similarity pose = lmk_box_pose(near, roll);
    pose.x = pose.y = 0;
    for (int k = 0; k < cascade->landmarks; k++) {
        const float *mean = cascade->mean + 2 * k;
        pose.x += (points[2 * k] - pose.a * mean[0] + pose.b * mean[1]) / cascade->landmarks;
        pose.y += (points[2 * k + 1] - pose.a * mean[1] - pose.b * mean[0]) / cascade->landmarks;
    }
    return pose;
}

Box lmk_box_at(const lmk_model *model, Similarity pose) {
    double aspect = model->has_locator ? model->locator.aspect : 1;
    return lmk_box_around(pose.x, pose.y, lmk_scale_of(pose), fabs(pose.b) > fabs(pose.a) ? 1 / aspect : aspect);
}

Box lmk_reframe(const lmk_model *model, const float *points, Box near) {
    return lmk_box_at(model, lmk_pose(&model->cascade, points, near, 0));
}

/* False if the box or the start is empty, or not finite. */
static bool begin(const Cascade *cascade, const Fit *fit, Estimate *estimate) {
    Similarity pose = fit->start ? lmk_pose(cascade, fit->start, fit->box, 0) : lmk_box_pose(fit->box, fit->roll);
    double side = lmk_scale_of(pose);
    *estimate = (Estimate){fit, {side, 0, pose.x, pose.y}, {pose.a / side, pose.b / side, 0, 0}, .path = 0};
    return side > 0 && isfinite(side + pose.x + pose.y);
}

static bool cut_pyramid(const lmk_model *model, Workspace *workspace, const Estimate *estimate) {
    int size = model->cascade.size;
    Similarity to_image = estimate->to_image;
    double width = to_image.a * model->cascade.extent;
    Window window = {(float)(to_image.x - width / 2), (float)(to_image.y - width / 2), (float)(width / size)};
    int16_t *crop = estimate->pyramid;
    if (!SIMD_PICK(model->cpu, lmk_crop)(estimate->fit->image, window, size, size, crop,
                                         &workspace->buffers[CROP_BUFFER]))
        return false;
    for (int level = 1; level < model->cascade.levels; level++, crop += size * size, size /= 2)
        SIMD_PICK(model->cpu, lmk_halve)(crop, size, crop + size * size);
    return true;
}

/* The same shape, in the frame where it fits the mean best. */
static void align(const Cascade *cascade, Estimate *estimate) {
    Similarity pose = lmk_fit_similarity(cascade->mean, estimate->shape, cascade->landmarks);
    estimate->frame = lmk_compose(estimate->frame, pose);
    lmk_transform(lmk_invert(pose), estimate->shape, cascade->landmarks, estimate->shape);
}

static void describe(const lmk_model *model, const Stage *stage, Scratch *scratch, int n) {
    const Cascade *cascade = &model->cascade;
    const Estimate *estimate = &scratch->estimates[n];
    Similarity frame = estimate->frame;
    int size = cascade->size >> stage->level;
    double pixel = stage->patch / PATCH, scale = size / cascade->extent, middle = (size - 1) / 2.0;
    float along = (float)(frame.a * scale * pixel), across = (float)(frame.b * scale * pixel),
          gain = (float)(1 / pixel);
    float *restrict spots = scratch->spots;
    for (int i = 0; i < stage->head.point_count; i++)
        STORE(spots + 2 * i, LOAD(f32x2, estimate->shape + 2 * stage->head.points[i]) * gain);
    HogTask task = {
        .crop = estimate->pyramid + level_start(cascade->size, stage->level),
        .size = size,
        .frame = {along, -across, (float)(frame.x * scale + middle), across, along, (float)(frame.y * scale + middle)},
        .points = scratch->spots,
        .count = stage->head.point_count,
        .features = scratch->features + n * scratch->head.feature_stride,
        .weights = scratch->weights};
    SIMD_PICK(model->cpu, lmk_hog)(&task, scratch->hog);
    scratch->weights = task.weights;
}

static void find_offsets(const Cascade *cascade, const Scratch *scratch, int n) {
    float *offsets = batch_row(scratch->head.offsets, n);
    const float *shape = scratch->estimates[n].shape, *mean = cascade->mean;
    for (int i = 0, count = 2 * cascade->landmarks; i < count; i++) offsets[i] = shape[i] - mean[i];
}

/* A lone instance may wait longer for weights than it multiplies, so they are fetched while the HOG computes. */
static void aim_prefetcher(const Cascade *cascade, const Stage *stage, Prefetcher *weights) {
    enum { REACH = 768 << 10 }; /* bytes, which a second cache holds beside the crop */
    if (weights->next < stage->memory) weights->next = stage->memory;
    weights->end = cascade->memory_end - stage->memory < REACH ? cascade->memory_end : stage->memory + REACH;
}

/* The turns before 0 are the first stage's restarts, each from the pose that the one before found. */
static void take_turn(const lmk_model *model, int turn, Scratch *scratch) {
    const Cascade *cascade = &model->cascade;
    const Stage *stage = &cascade->stages[max_int(turn, 0)];
    int landmarks = cascade->landmarks;
    if (scratch->head.count == 1) aim_prefetcher(cascade, stage, &scratch->weights);
    for (int n = 0; n < scratch->head.count; n++) {
        Estimate *estimate = &scratch->estimates[n];
        if (cascade->aligns && turn > -cascade->restarts) align(cascade, estimate);
        if (turn <= 0) memcpy(estimate->shape, cascade->mean, 2 * (size_t)landmarks * sizeof(float));
        describe(model, stage, scratch, n);
        find_offsets(cascade, scratch, n);
    }
    SIMD_PICK(model->cpu, lmk_apply_head)(&stage->head, &scratch->head);
    for (int n = 0; n < scratch->head.count; n++) {
        Estimate *estimate = &scratch->estimates[n];
        const float *moves = batch_row(scratch->head.outputs, n);
        float *shape = estimate->shape;
        for (int i = 0; i < 2 * landmarks; i++) shape[i] += moves[i];
        if (turn > 0) estimate->path += lmk_mean_length(moves, landmarks) * lmk_scale_of(estimate->frame);
    }
}

static void finish(const lmk_model *model, const Scratch *scratch) {
    const Cascade *cascade = &model->cascade;
    bool wanted = false, wants_visibility = false;
    for (int n = 0; n < scratch->head.count; n++) {
        const Estimate *estimate = &scratch->estimates[n];
        lmk_transform(lmk_compose(estimate->to_image, estimate->frame), estimate->shape, cascade->landmarks,
                      estimate->fit->points);
        find_offsets(cascade, scratch, n);
        wanted |= estimate->fit->score || estimate->fit->errors, wants_visibility |= !!estimate->fit->visibility;
    }
    if (cascade->visibility_head.point_count && wants_visibility) {
        SIMD_PICK(model->cpu, lmk_apply_head)(&cascade->visibility_head, &scratch->head);
        for (int n = 0; n < scratch->head.count; n++)
            lmk_visibility(cascade, batch_row(scratch->head.outputs, n), scratch->estimates[n].fit->visibility);
    }
    if (cascade->confidence == NO_CONFIDENCE || !wanted) return;
    lmk_apply_confidence_head(model, &scratch->head);
    for (int n = 0; n < scratch->head.count; n++) {
        const Estimate *estimate = &scratch->estimates[n];
        const float *outputs = batch_row(scratch->head.outputs, n);
        double scale = lmk_scale_of(estimate->frame);
        Evidence evidence = {batch_row(scratch->head.offsets, n), estimate->path / scale, scale * estimate->to_image.a};
        if (estimate->fit->score) *estimate->fit->score = lmk_score(cascade, outputs);
        if (estimate->fit->errors) lmk_expected_errors(cascade, outputs, evidence, estimate->fit->errors);
    }
}

static void fill_with_nan(float *values, int count) {
    for (int i = 0; values && i < count; i++) values[i] = NAN;
}

bool lmk_fit(const lmk_model *model, Workspace *workspace, const Fit *fits, int count) {
    const Cascade *cascade = &model->cascade;
    Scratch scratch = {0};
    if (!reserve(cascade, count, &workspace->buffers[CASCADE_BUFFER], &scratch)) return false;
    scratch.head.features = scratch.features;
    for (const Fit *fit = fits; fit < fits + count; fit++) {
        size_t n = (size_t)scratch.head.count;
        Estimate *estimate = &scratch.estimates[n];
        fill_with_nan(fit->score, 1), fill_with_nan(fit->errors, cascade->landmarks);
        fill_with_nan(fit->visibility, cascade->landmarks);
        if (!begin(cascade, fit, estimate)) {
            fill_with_nan(fit->points, 2 * cascade->landmarks);
            continue;
        }
        estimate->pyramid = scratch.pyramids + n * level_start(cascade->size, cascade->levels);
        estimate->shape = scratch.shapes + n * 2 * cascade->landmarks;
        if (!cut_pyramid(model, workspace, estimate)) return false;
        scratch.head.count++;
    }
    for (int turn = -cascade->restarts; turn < cascade->stage_count; turn++) take_turn(model, turn, &scratch);
    finish(model, &scratch);
    return true;
}
