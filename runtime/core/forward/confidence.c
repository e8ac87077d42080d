#include "forward/confidence.h"

#include <math.h>

#include "base/geometry.h"
#include "base/vector.h"

static const float LOG_FLOOR = 1e-4f; /* keeps a logarithm finite */

/* Errors grow as a landmark's surroundings look less like the usual ones. The vote is the template's. */
static void apply_likeness(const Cascade *cascade, const int16_t *features, float *strangeness, float *outputs) {
    const Likeness *likeness = &cascade->likeness;
    int count = cascade->stages[cascade->stage_count - 1].head.point_count;
    float total = 0, vote = likeness->template ? *likeness->offset : NAN;
    for (int point = 0; point < count; point++) {
        f32x8 squares = {0}, products = {0}, weight = {0};
        for (size_t i = (size_t)point * FEATURES; i < (size_t)(point + 1) * FEATURES; i += LANES) {
            f32x8 gap = load_features(features, i) - load(likeness->usual + i);
            squares += gap * gap;
            if (likeness->slopes) weight += gap * load(likeness->slopes + i);
            if (likeness->template) products += load_features(features, i) * load(likeness->template + i);
        }
        vote += sum_of_lanes(products);
        total += strangeness[point] = sum_of_lanes(squares) * expf(sum_of_lanes(weight)) + LOG_FLOOR;
    }
    float whole = logf(total / (float)count);
    for (int k = 0; k < cascade->landmarks; k++) {
        float own = logf(strangeness[likeness->nearest ? likeness->nearest[k] : k]);
        outputs[2 * k] = own / 2 + whole + likeness->bias[k];
        outputs[2 * k + 1] = vote;
    }
}

void lmk_apply_confidence_head(const lmk_model *model, const HeadTask *task) {
    const Cascade *cascade = &model->cascade;
    if (cascade->confidence == NEURAL_CONFIDENCE)
        SIMD_PICK(model->cpu, lmk_apply_head)(&cascade->confidence_head, task);
    for (int n = 0; cascade->confidence == LIKENESS_CONFIDENCE && n < task->count; n++)
        apply_likeness(cascade, task->features + n * task->feature_stride, batch_row(task->hidden, n),
                       batch_row(task->outputs, n));
}

static float capped_error(float logarithm) { return expf(logarithm > 0 ? 0 : logarithm); }

/* What the uncertainty adds to the logarithms of all the errors. */
static float correction(const Cascade *cascade, Evidence evidence, const float *outputs) {
    const Uncertainty *uncertainty = &cascade->uncertainty;
    if (!uncertainty->present) return 0;
    double expected = 0;
    for (int k = 0; k < cascade->landmarks; k++) expected += capped_error(outputs[2 * k]);
    double clues[CLUES] = {expected / cascade->landmarks, lmk_mean_length(evidence.offsets, cascade->landmarks),
                           evidence.path};
    float sum = uncertainty->bias;
    for (int i = 0; i < CLUES; i++)
        sum += uncertainty->powers[i] *
               fminf(fmaxf(logf((float)clues[i] + LOG_FLOOR), uncertainty->least[i]), uncertainty->most[i]);
    return sum;
}

void lmk_expected_errors(const Cascade *cascade, const float *outputs, Evidence evidence, float *errors) {
    float added = correction(cascade, evidence, outputs);
    for (int k = 0; k < cascade->landmarks; k++)
        errors[k] = capped_error(outputs[2 * k] + added) * (float)evidence.pixels;
}

static float sigmoid(float logit) { return 1 / (1 + expf(-logit)); }

float lmk_score(const Cascade *cascade, const float *outputs) {
    float votes = 0;
    for (int k = 0; k < cascade->landmarks; k++) votes += outputs[2 * k + 1];
    return sigmoid(votes / (float)cascade->landmarks);
}

void lmk_visibility(const Cascade *cascade, const float *outputs, float *visibility) {
    for (int k = 0; visibility && k < cascade->landmarks; k++)
        visibility[k] = sigmoid(outputs[2 * k]) * sigmoid(outputs[2 * k + 1]);
}
