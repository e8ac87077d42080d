#include <float.h>
#include <string.h>

#include "loading/reader.h"

enum { MAX_RESTARTS = 8, MAX_CROP = 2048, CROP_STEP = 2 << MAX_LEVEL, MAX_WIDTH = 1 << 20 };

static bool is_positive(const Json *value) {
    return json_has_kind(value, JSON_NUMBER) && value->number > 0 && value->number <= DBL_MAX;
}

static Name below(Name prefix, const char *rest) { return lmk_name("%s.%s", prefix.text, rest); }

/* The outputs of a layer, as its tensor has them. Too many give 0, which matches no shape. */
static int width_of(Reader *reader, Name name) {
    int width = lmk_last_length(reader, name);
    return width <= MAX_WIDTH ? width : 0;
}

static bool read_sampling_points(Reader *reader, Name prefix, int landmarks, Head *head) {
    Name name = below(prefix, "sampling_points");
    head->point_count = lmk_last_length(reader, name);
    if (!(head->points = lmk_read_indices(reader, reader->kept, name, SHAPE(head->point_count), landmarks)))
        return false;
    for (int i = 1; i < head->point_count; i++)
        if (!REQUIRE(reader, head->points[i - 1] < head->points[i], "the tensor %s is out of order", name.text))
            return false;
    return true;
}

static bool sample_everywhere(Reader *reader, int landmarks, Head *head) {
    int32_t *points = lmk_allocate(reader, reader->kept, (uint64_t)landmarks * sizeof *points);
    for (int k = 0; points && k < landmarks; k++) points[k] = k;
    head->points = points, head->point_count = landmarks;
    return points;
}

/* The matrices of the direct layer have two outputs, far too few for a panel, so they become rows of floats. */
static bool read_direct(Reader *reader, Name prefix, Head *head) {
    int count = head->point_count, inputs = head->local.outputs, padded = round_up(inputs, INPUT_STEP);
    const int8_t *codes =
        (const int8_t *)lmk_read_tensor(reader, below(prefix, "codes"), "I8", SHAPE(count, inputs, 2));
    const float *scales = lmk_read_floats(reader, &reader->temporary, below(prefix, "scale"), SHAPE(count, 1, 2));
    head->direct_biases = lmk_read_floats(reader, reader->kept, below(prefix, "bias"), SHAPE(count, 1, 2));
    if (!codes || !scales || !head->direct_biases) return false;
    float *weights = lmk_allocate(reader, reader->kept, (uint64_t)count * 2 * padded * sizeof *weights);
    for (size_t row = 0; weights && row < 2 * (size_t)count; row++)
        for (int i = 0; i < inputs; i++)
            weights[row * padded + i] = codes[(row / 2 * inputs + i) * 2 + row % 2] * scales[row];
    return (head->direct_weights = weights) != NULL;
}

static bool read_neural(Reader *reader, Name prefix, int landmarks, Head *head) {
    head->kind = NEURAL_HEAD;
    if (!read_sampling_points(reader, prefix, landmarks, head)) return false;
    int local = width_of(reader, below(prefix, "local.codes")), width = width_of(reader, below(prefix, "wide.codes"));
    int64_t joined = (int64_t)head->point_count * local + 2 * landmarks;
    bool read = lmk_read_int8_layer(reader, below(prefix, "local"), head->point_count, FEATURES, local, &head->local) &&
                lmk_read_int8_layer(reader, below(prefix, "wide"), 0, joined, width, &head->wide) &&
                lmk_read_int8_layer(reader, below(prefix, "deep"), 0, width, width, &head->deep) &&
                lmk_read_int8_layer(reader, below(prefix, "out"), 0, width, 2 * landmarks, &head->out);
    return read && read_direct(reader, below(prefix, "direct"), head);
}

static bool read_output_layer(Reader *reader, Name prefix, int64_t inputs, bool reads_hog, Head *head) {
    int outputs = 2 * head->point_count;
    FloatMatrix matrix = {.groups = 1, .inputs = (int)inputs, .outputs = outputs, .reads_hog = reads_hog};
    matrix.weights = lmk_read_tensor(reader, below(prefix, "weight"), "F32", SHAPE(inputs, outputs));
    matrix.bias = lmk_read_floats(reader, &reader->temporary, below(prefix, "bias"), SHAPE(outputs));
    return matrix.weights && matrix.bias && lmk_pack_float_layer(reader, matrix, &head->out);
}

static bool read_projected(Reader *reader, Name prefix, Head *head) {
    Name name = below(prefix, "projection");
    int count = head->point_count, dimensions = width_of(reader, name);
    FloatMatrix matrix = {.groups = count, .inputs = FEATURES, .outputs = dimensions, .reads_hog = true};
    matrix.weights = lmk_read_tensor(reader, name, "F32", SHAPE(count, FEATURES, dimensions));
    return matrix.weights && lmk_pack_float_layer(reader, matrix, &head->local) &&
           read_output_layer(reader, prefix, (int64_t)count * (dimensions + 2), false, head);
}

static bool read_interpolated(Reader *reader, Name prefix, int landmarks, Head *head) {
    head->kind = INTERPOLATED_HEAD;
    if (!read_sampling_points(reader, prefix, landmarks, head)) return false;
    FloatMatrix matrix = {.groups = 1, .inputs = head->point_count, .outputs = landmarks, .transposed = true};
    matrix.weights = lmk_read_tensor(reader, below(prefix, "weights"), "F32", SHAPE(landmarks, head->point_count));
    return matrix.weights && lmk_pack_float_layer(reader, matrix, &head->interpolation) &&
           read_projected(reader, below(prefix, "inner"), head);
}

static bool read_head(Reader *reader, const Json *kind, Name prefix, int landmarks, Head *head) {
    if (lmk_json_is(kind, "neural")) return read_neural(reader, prefix, landmarks, head);
    if (lmk_json_is(kind, "interpolated")) return read_interpolated(reader, prefix, landmarks, head);
    if (lmk_json_is(kind, "projected")) {
        head->kind = PROJECTED_HEAD;
        return sample_everywhere(reader, landmarks, head) && read_projected(reader, prefix, head);
    }
    if (lmk_json_is(kind, "linear")) {
        head->kind = LINEAR_HEAD;
        return sample_everywhere(reader, landmarks, head) &&
               read_output_layer(reader, prefix, (int64_t)landmarks * FEATURES, true, head);
    }
    return lmk_refuse(reader, LMK_UNSUPPORTED, "its head '%.60s' is a user's own; open it with the package lmk",
                      kind->text);
}

static bool read_stage(Reader *reader, const Json *entry, int number, int landmarks, Stage *stage) {
    const Json *descriptor = lmk_json_member(entry, "descriptor"), *head = lmk_json_member(entry, "head");
    const Json *patch = lmk_json_member(entry, "patch"), *level = lmk_json_member(entry, "level");
    bool named = json_has_kind(descriptor, JSON_STRING) && json_has_kind(head, JSON_STRING);
    if (!REQUIRE(reader, named && is_positive(patch) && lmk_json_whole(level, 0, MAX_LEVEL),
                 "stage %d is wrongly described", number))
        return false;
    if (!lmk_json_is(descriptor, "hog"))
        return lmk_refuse(reader, LMK_UNSUPPORTED,
                          "its descriptor '%.60s' is a user's own; open it with the package lmk", descriptor->text);
    stage->patch = patch->number, stage->level = (int)level->number;
    stage->memory = (uintptr_t)reader->kept->next;
    return read_head(reader, head, lmk_name("cascade.stages.%d.head", number), landmarks, &stage->head);
}

static bool read_likeness(Reader *reader, int landmarks, int point_count, Likeness *likeness) {
    Name nearest = lmk_name("cascade.confidence_head.nearest");
    likeness->usual =
        lmk_read_floats(reader, reader->kept, lmk_name("cascade.confidence_head.usual"), SHAPE(point_count, FEATURES));
    likeness->bias = lmk_read_floats(reader, reader->kept, lmk_name("cascade.confidence_head.bias"), SHAPE(landmarks));
    if (point_count != landmarks || lmk_find_tensor(reader, nearest))
        likeness->nearest = lmk_read_indices(reader, reader->kept, nearest, SHAPE(landmarks), point_count);
    Name slopes = lmk_name("cascade.confidence_head.slopes");
    if (lmk_find_tensor(reader, slopes))
        likeness->slopes = lmk_read_floats(reader, reader->kept, slopes, SHAPE(point_count, FEATURES));
    Name template = lmk_name("cascade.confidence_head.template");
    if (lmk_find_tensor(reader, template)) {
        likeness->template = lmk_read_floats(reader, reader->kept, template, SHAPE(point_count, FEATURES));
        likeness->offset = lmk_read_floats(reader, reader->kept, lmk_name("cascade.confidence_head.offset"), SHAPE(1));
    }
    return reader->status == LMK_OK;
}

/* A neural head that reads the last stage's descriptors. */
static bool read_last_head(Reader *reader, const Json *kind, const char *name, const Cascade *cascade, Head *head) {
    const Head *last = &cascade->stages[cascade->stage_count - 1].head;
    return REQUIRE(reader, lmk_json_is(kind, "neural"), "its %s head is of an unknown kind", name) &&
           read_neural(reader, lmk_name("cascade.%s_head", name), cascade->landmarks, head) &&
           REQUIRE(reader,
                   head->point_count == last->point_count &&
                       !memcmp(head->points, last->points, (size_t)last->point_count * sizeof *last->points),
                   "its %s head does not match its last stage", name);
}

static bool read_confidence(Reader *reader, const Json *kind, Cascade *cascade) {
    int point_count = cascade->stages[cascade->stage_count - 1].head.point_count;
    cascade->confidence = lmk_json_is(kind, "likeness") ? LIKENESS_CONFIDENCE : NEURAL_CONFIDENCE;
    return cascade->confidence == LIKENESS_CONFIDENCE
               ? read_likeness(reader, cascade->landmarks, point_count, &cascade->likeness)
               : read_last_head(reader, kind, "confidence", cascade, &cascade->confidence_head);
}

static bool read_uncertainty(Reader *reader, Uncertainty *uncertainty) {
    const char *names[] = {"powers", "least", "most", "bias"};
    float *fields[] = {uncertainty->powers, uncertainty->least, uncertainty->most, &uncertainty->bias};
    for (int i = 0; i < 4; i++)
        uncertainty->present |= lmk_find_tensor(reader, lmk_name("cascade.uncertainty.%s", names[i])) != NULL;
    for (int i = 0; i < 4 && uncertainty->present; i++) {
        int count = fields[i] == &uncertainty->bias ? 1 : CLUES;
        const uint8_t *bytes =
            lmk_read_tensor(reader, lmk_name("cascade.uncertainty.%s", names[i]), "F32", SHAPE(count));
        if (!bytes) return false;
        memcpy(fields[i], bytes, (size_t)count * sizeof(float));
    }
    return true;
}

/* The most numbers that any layer reads or writes. */
static int widest_in(const Head *head, int widest) {
    const Layer *layers[] = {&head->local, &head->wide, &head->deep, &head->out};
    for (int i = 0; i < 4; i++) widest = max_int(widest, max_int(layers[i]->inputs, layers[i]->outputs));
    return widest;
}

bool lmk_read_cascade(Reader *reader, const Json *structure, int landmarks, Cascade *cascade) {
    const Json *crop = lmk_json_member(structure, "crop"), *stages = lmk_json_member(structure, "stages");
    const Json *extent = lmk_json_member(crop, "extent"), *size = lmk_json_member(crop, "size");
    const Json *aligns = lmk_json_member(structure, "aligns"), *restarts = lmk_json_member(structure, "restarts");
    bool sized = lmk_json_whole(size, CROP_STEP, MAX_CROP) && (int)size->number % CROP_STEP == 0;
    if (!REQUIRE(reader, json_has_kind(stages, JSON_ARRAY) && stages->count, "it has no stages") ||
        !REQUIRE(reader, sized && is_positive(extent), "its crop is out of range") ||
        !REQUIRE(reader, json_has_kind(aligns, JSON_BOOL), "it lacks aligns") ||
        !REQUIRE(reader, !restarts || lmk_json_whole(restarts, 0, MAX_RESTARTS), "its restarts are out of range"))
        return false;
    *cascade = (Cascade){.landmarks = landmarks,
                         .extent = extent->number,
                         .size = (int)size->number,
                         .aligns = aligns->number != 0,
                         .restarts = restarts ? (int)restarts->number : 0,
                         .widest = 2 * landmarks};
    cascade->mean = lmk_read_floats(reader, reader->kept, lmk_name("cascade.mean"), SHAPE(landmarks, 2));
    cascade->stages = lmk_allocate(reader, reader->kept, (uint64_t)stages->count * sizeof(Stage));
    if (!cascade->mean || !cascade->stages) return false;
    JSON_EACH (entry, stages) {
        Stage *stage = &cascade->stages[cascade->stage_count];
        if (!read_stage(reader, entry, cascade->stage_count++, landmarks, stage)) return false;
        /* The first stage always begins from the mean, and so with no offsets. */
        if (cascade->stage_count == 1 && stage->head.kind == NEURAL_HEAD) stage->head.wide.idle = 2 * landmarks;
        cascade->levels = max_int(cascade->levels, stage->level + 1);
        cascade->widest = widest_in(&stage->head, cascade->widest);
    }
    const Json *confidence = lmk_json_member(structure, lmk_stored_name(reader, lmk_name("confidence_head")).text);
    const Json *visibility = lmk_json_member(structure, "visibility_head");
    if (confidence && !read_confidence(reader, confidence, cascade)) return false;
    if (visibility && !read_last_head(reader, visibility, "visibility", cascade, &cascade->visibility_head))
        return false;
    cascade->widest = widest_in(&cascade->visibility_head, widest_in(&cascade->confidence_head, cascade->widest));
    cascade->memory_end = (uintptr_t)reader->kept->next;
    return read_uncertainty(reader, &cascade->uncertainty);
}
