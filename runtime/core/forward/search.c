#include "forward/search.h"

#include <float.h>
#include <math.h>

#include "forward/arguments.h"
#include "locate/locator.h"

static const double SMALLEST = 32, SMALLEST_SHARE = 0.02;    /* pixels, or of the longer side, unless the caller says */
static const double SMALL_PHOTO = 640, SMALLEST_OF_ALL = 16; /* below that side, a convolutional locator looks closer */
static const float SECOND_LOOK = 0.05f; /* a proposal that scores this much is framed anew, and fitted again, */
static const float SURE = 0.9f, SAME_BOX = 0.75f; /* unless it scores this much, and its box and roll were right */
static const float SAME_INSTANCE = 0.35f;         /* boxes that overlap by more hold one */
static const double SLIGHT_ROLL = 0.35;           /* radians that a cascade makes up for by itself */

static const float CLEAR_LOGIT = 3.5f,
                   UNSEEN_LOGIT = -1; /* a convolutional locator's: with no doubt, and with no find */

static double smallest_side(const lmk_model *model, const lmk_image *image, const lmk_options *options) {
    int shorter = min_int(image->width, image->height), longer = max_int(image->width, image->height);
    double usual =
        model->locator.convolutional ? fmax(SMALLEST * fmin(longer / SMALL_PHOTO, 1), SMALLEST_OF_ALL) : SMALLEST;
    double smallest = options->min_size != 0 ? options->min_size : fmax(usual, SMALLEST_SHARE * longer);
    return fmin(smallest, max_int(shorter, LEAST_MIN_SIZE));
}

/* A slight roll is dropped, so that the fit is the one that the box alone gives. */
static float starting_roll(const Cascade *cascade, double roll) {
    double rest = remainder(roll, QUARTER_TURN);
    return (float)(cascade->aligns && fabs(rest) > SLIGHT_ROLL ? roll : roll - rest);
}

/* The box that frames a fit's points, and their roll. A model with no scores trusts the order that its fits came in. */
static ScoredBox framed(const lmk_model *model, const Instances *fits, size_t number) {
    Instance *fit = instance_at(fits, number);
    Similarity pose = lmk_pose(&model->cascade, measured_points(fit), fit->box, fit->roll);
    return (ScoredBox){lmk_box_at(model, pose), isnan(fit->score) ? 0 : fit->score, (float)atan2(pose.b, pose.a),
                       number};
}

/* Leaves the best fits in `ranked`, and returns how many. */
static size_t rank(const lmk_model *model, const Instances *fits, float threshold, float overlap, ScoredBox *ranked) {
    size_t kept = 0;
    for (size_t i = 0; i < fits->count; i++) {
        ranked[kept] = framed(model, fits, i);
        kept += !(instance_at(fits, i)->score < threshold) && lmk_box_side(ranked[kept].box) > 0;
    }
    return lmk_nms(ranked, kept, overlap);
}

static bool is_settled(const lmk_model *model, const Instance *fit, ScoredBox found) {
    return model->locator.convolutional && fit->score >= SURE && lmk_overlap(fit->box, found.box) > SAME_BOX &&
           cos(found.roll - fit->roll) > cos(1.5 * SLIGHT_ROLL);
}

static bool append(Instances *fits, Box box, float roll, float odds) {
    if (!lmk_append_box(fits, box, roll)) return false;
    instance_at(fits, fits->count - 1)->odds = odds;
    return true;
}

/* The locator and the confidence head make different mistakes, so a weak proposal needs a better fit. */
static float odds_of(const lmk_model *model, float logit) {
    return model->locator.convolutional ? expf(fminf(logit - CLEAR_LOGIT, 0)) : 1;
}

static bool fit_and_discount(const lmk_model *model, Workspace *workspace, const lmk_image *image, Instances *fits) {
    if (!lmk_fit_instances(model, workspace, image, false, fits)) return false;
    for (size_t i = 0; i < fits->count; i++) {
        Instance *fit = instance_at(fits, i);
        if (fit->odds < 1) fit->score = fit->score * fit->odds / (fit->score * fit->odds + (1 - fit->score) + FLT_MIN);
    }
    return true;
}

static bool fit_proposals(const lmk_model *model, Workspace *workspace, const lmk_image *image, Proposals proposals,
                          int turns, Instances *fits) {
    bool has_clear = false;
    for (size_t i = 0; i < proposals.count; i++) {
        has_clear |= model->locator.convolutional && proposals.boxes[i].score > CLEAR_LOGIT;
        Box box = proposals.boxes[i].box;
        float roll = starting_roll(&model->cascade, proposals.boxes[i].roll);
        if (model->locator.convolutional) box = lmk_box_at(model, lmk_box_pose(box, proposals.boxes[i].roll));
        if (!append(fits, box, roll, odds_of(model, proposals.boxes[i].score))) return false;
    }
    /* A crop that one instance fills is hard on a locator. */
    bool squarish = max_int(image->width, image->height) <= 2 * min_int(image->width, image->height);
    for (int turn = 0; turn < turns && squarish && !has_clear; turn++)
        if (!append(fits, lmk_whole_image_box(image->width, image->height), (float)(turn * QUARTER_TURN),
                    odds_of(model, UNSEEN_LOGIT)))
            return false;
    return fit_and_discount(model, workspace, image, fits);
}

bool lmk_search(const lmk_model *model, Workspace *workspace, const lmk_image *image, const lmk_options *options,
                Instances *found) {
    if (!model->has_locator) {
        bool done = lmk_append_box(found, lmk_whole_image_box(image->width, image->height), 0) &&
                    lmk_fit_boxes(model, workspace, image, (lmk_rotation)options->rotation, found);
        found->count = done && !(instance_at(found, 0)->score < options->threshold);
        return done;
    }
    int turns = options->rotation == LMK_ANY_ROTATION ? MOST_TURNS : 1;
    Proposals proposals;
    Instances first = {&workspace->buffers[FITS_BUFFER], found->landmarks, 0};
    Instances second = {&workspace->buffers[REFITS_BUFFER], found->landmarks, 0};
    if (!lmk_propose(model, workspace, image, smallest_side(model, image, options), turns, &proposals) ||
        !fit_proposals(model, workspace, image, proposals, turns, &first))
        return false;

    ScoredBox *ranked = proposals.boxes;
    size_t count = rank(model, &first, fminf(options->threshold, SECOND_LOOK), 2 * SAME_INSTANCE, ranked);
    for (size_t i = 0; i < count; i++) {
        float roll = model->locator.convolutional || turns > 1 ? starting_roll(&model->cascade, ranked[i].roll) : 0;
        const Instance *fit = instance_at(&first, ranked[i].number);
        if (!is_settled(model, fit, ranked[i]) && !append(&second, ranked[i].box, roll, fit->odds)) return false;
    }
    if (!fit_and_discount(model, workspace, image, &second)) return false;
    for (size_t i = 0; i < count; i++) {
        const Instance *fit = instance_at(&first, ranked[i].number);
        if (is_settled(model, fit, ranked[i]) && !lmk_append_copy(&second, fit)) return false;
    }

    count = rank(model, &second, options->threshold, SAME_INSTANCE, ranked);
    for (size_t i = 0; i < count && (!options->max_count || found->count < (size_t)options->max_count); i++) {
        const Instance *fit = instance_at(&second, ranked[i].number);
        if (lmk_box_side(fit->box) >= options->min_size && !lmk_append_copy(found, fit)) return false;
    }
    return true;
}

static float merit(Instance *fit, int landmarks) {
    float errors = 0;
    for (int k = 0; k < landmarks; k++) errors += expected_errors(fit, landmarks)[k];
    return isnan(fit->score) ? -errors : fit->score;
}

bool lmk_fit_boxes(const lmk_model *model, Workspace *workspace, const lmk_image *image, lmk_rotation rotation,
                   const Instances *list) {
    for (size_t i = 0; i < list->count && rotation == LMK_ANY_ROTATION; i++) {
        Instances trials = {&workspace->buffers[FITS_BUFFER], list->landmarks, 0};
        for (int turn = 0; turn < MOST_TURNS; turn++)
            if (!lmk_append_box(&trials, instance_at(list, i)->box, (float)(turn * QUARTER_TURN))) return false;
        if (!lmk_fit_instances(model, workspace, image, false, &trials)) return false;
        size_t best = 0;
        for (size_t turn = 1; turn < MOST_TURNS; turn++)
            if (merit(instance_at(&trials, turn), list->landmarks) > merit(instance_at(&trials, best), list->landmarks))
                best = turn;
        instance_at(list, i)->roll = starting_roll(&model->cascade, framed(model, &trials, best).roll);
    }
    return lmk_fit_instances(model, workspace, image, false, list);
}
