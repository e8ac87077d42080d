/* From a file's bytes to a model. docs/reference/model-file.md is the specification. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "loading/checksum.h"
#include "loading/reader.h"

enum { FORMAT_VERSION = 3 };

static bool check_version(Reader *reader, const Json *version) {
    if (lmk_json_whole(version, FORMAT_VERSION + 1, INT32_MAX))
        return lmk_refuse(reader, LMK_NEWER_VERSION,
                          "its format is version %d, and this lmk reads up to %d; upgrade lmk", (int)version->number,
                          FORMAT_VERSION);
    return REQUIRE(reader, lmk_json_whole(version, 1, FORMAT_VERSION), "its format version is unknown");
}

static bool check_checksum(Reader *reader, const Json *expected) {
    Checksum *checksum = lmk_allocate(reader, &reader->temporary, sizeof *checksum);
    if (!checksum) return false;
    lmk_checksum_start(checksum);
    for (size_t i = 0; i < reader->tensor_count; i++)
        lmk_checksum_add(checksum, reader->tensors[i].bytes, reader->tensors[i].size);
    return REQUIRE(reader, lmk_json_whole(expected, checksum->value, checksum->value),
                   "its weights do not match their checksum");
}

/* The core can do without a pose search only where that comes second to the whole image. */
static bool find_parts(Reader *reader, const Json *document, Parts *parts) {
    if (reader->version < 3) return lmk_older_parts(reader, document, parts);
    const Json *list = lmk_json_member(document, "parts");
    if (!REQUIRE(reader, json_has_kind(list, JSON_ARRAY), "it lacks its parts")) return false;
    JSON_EACH (part, list) {
        const Json *type = lmk_json_member(part, "type");
        bool is_first = part == list + 1;
        if (!REQUIRE(reader, json_has_kind(type, JSON_STRING), "a part has no type")) return false;
        if (lmk_json_is(type, "whole_image") && is_first) parts->whole_image = true;
        else if (lmk_json_is(type, "convolutional") && is_first) parts->convolutional = part;
        else if (lmk_json_is(type, "boosted") && is_first) parts->boosted = part;
        else if (lmk_json_is(type, "pose_search") && parts->whole_image) parts->pose_search = true;
        else if (lmk_json_is(type, "cascade") && !parts->cascade) parts->cascade = part;
        else if (lmk_json_is(type, "mesh") && parts->cascade && !parts->mesh) parts->mesh = part;
        else
            return lmk_refuse(reader, LMK_UNSUPPORTED, "its part '%.40s' needs PyTorch; open it with the package lmk",
                              type->text);
    }
    return true;
}

static bool add_to_chain(Reader *reader, const Json *index, int landmarks, int32_t *chain, Curve *curve) {
    if (json_has_kind(index, JSON_NULL)) return true;
    if (!REQUIRE(reader, lmk_json_whole(index, 0, landmarks - 1), "a curve has a point that its scheme lacks"))
        return false;
    chain[curve->count++] = (int32_t)index->number;
    return true;
}

/* Each is its name, its own points, and the landmark at its start and at its end, or null. */
static bool read_curves(Reader *reader, const Json *curves, int landmarks, lmk_model *model) {
    if (!curves) return true;
    if (!REQUIRE(reader, json_has_kind(curves, JSON_ARRAY), "its curves are no list")) return false;
    if (curves->count && !(model->curves = lmk_allocate(reader, reader->kept, (uint64_t)curves->count * sizeof(Curve))))
        return false;
    JSON_EACH (entry, curves) {
        const Json *points = json_has_kind(entry, JSON_ARRAY) && entry->count == 4 ? entry + 1 + entry[1].span : NULL;
        if (!REQUIRE(reader, json_has_kind(points, JSON_ARRAY), "a curve lacks its points")) return false;
        const Json *start = points + points->span;
        int32_t *chain = lmk_allocate(reader, reader->kept, ((uint64_t)points->count + 2) * sizeof *chain);
        Curve *curve = &model->curves[model->curve_count++];
        *curve = (Curve){0, chain};
        if (!chain || !add_to_chain(reader, start, landmarks, chain, curve)) return false;
        JSON_EACH (point, points)
            if (!add_to_chain(reader, point, landmarks, chain, curve)) return false;
        if (!add_to_chain(reader, start + start->span, landmarks, chain, curve)) return false;
    }
    return true;
}

static bool read_method(Reader *reader, Parts parts, int landmarks, lmk_model *model) {
    return parts.mesh ? lmk_read_mesh(reader, parts, landmarks, model)
                      : lmk_read_cascade(reader, parts.cascade, landmarks, &model->cascade);
}

static bool read_document(Reader *reader, const Json *document, bool locator_only, lmk_model *model) {
    const Json *version = lmk_json_member(document, "format_version");
    const Json *scheme = lmk_json_member(document, "scheme"), *names = lmk_json_member(scheme, "names");
    Parts parts = {0};
    if (!check_version(reader, version)) return false;
    reader->version = (int)version->number;
    if (!check_checksum(reader, lmk_json_member(document, "checksum")) || !find_parts(reader, document, &parts) ||
        !REQUIRE(reader, json_has_kind(names, JSON_ARRAY) && names->count >= 1 && names->count <= MAX_LANDMARKS,
                 "its scheme names no landmarks, or too many") ||
        !(locator_only || read_method(reader, parts, (int)names->count, model)) ||
        !read_curves(reader, lmk_json_member(scheme, "curves"), (int)names->count, model))
        return false;
    if (!REQUIRE(reader, !(parts.mesh && model->curve_count), "it has both a mesh and curves")) return false;
    model->whole_image = parts.whole_image, model->lacks_search = parts.pose_search;
    model->has_locator = parts.convolutional || parts.boosted || locator_only;
    if (model->has_locator && !lmk_read_locator(reader, parts, &model->locator)) return false;
    char *metadata = lmk_allocate(reader, reader->kept, strlen(reader->metadata) + 1);
    model->workspaces = lmk_allocate(reader, reader->kept, sizeof *model->workspaces);
    if (metadata) model->metadata = strcpy(metadata, reader->metadata);
    return metadata && model->workspaces;
}

/* A small model stays in the cache anyway. Packed weights are padded, and so may outgrow their file a little. */
static bool add_arena(Reader *reader, size_t file_size) {
    enum { SMALL = 512 << 10 };
    return file_size < SMALL || lmk_pool_add_arena(reader->kept, (uint64_t)file_size + file_size / 8) ||
           lmk_refuse(reader, LMK_OUT_OF_MEMORY, "out of memory");
}

lmk_status lmk_read_model(const void *bytes, size_t size, lmk_cpu cpu, bool locator_only, lmk_model **model,
                          lmk_error *error) {
    if (model) *model = NULL;
    if (!model || (size && !bytes)) return lmk_fail(error, LMK_BAD_ARGUMENT, "bytes and model must not be NULL");
    lmk_cpu best = lmk_best_cpu();
    if ((unsigned)cpu > (unsigned)best)
        return lmk_fail(error, LMK_BAD_ARGUMENT, "cpu is %d, and this processor runs up to %d (%s)", (int)cpu,
                        (int)best, lmk_cpu_name(best));
    lmk_model *loaded = calloc(1, sizeof *loaded);
    if (!loaded) return lmk_out_of_memory(error);
    loaded->cpu = cpu == LMK_CPU_BEST ? best : cpu;

    Reader reader = {.cpu = loaded->cpu, .kept = &loaded->memory, .error = error};
    Buffer values = {0};
    if (lmk_read_safetensors(&reader, bytes, size) && add_arena(&reader, size)) {
        const Json *document = lmk_read_json(&reader, reader.metadata, strlen(reader.metadata), &values);
        if (document && read_document(&reader, document, locator_only, loaded)) *model = loaded;
    }
    lmk_buffer_free(&values);
    lmk_buffer_free(&reader.header);
    lmk_pool_free(&reader.temporary);
    if (!*model) lmk_model_free(loaded);
    return reader.status;
}

lmk_status lmk_model_load(const void *bytes, size_t size, lmk_cpu cpu, lmk_model **model, lmk_error *error) {
    return lmk_read_model(bytes, size, cpu, false, model, error);
}

void lmk_model_free(lmk_model *model) {
    if (!model) return;
    if (model->workspaces) lmk_free_workspaces(model->workspaces);
    lmk_pool_free(&model->memory);
    free(model);
}

int32_t lmk_model_landmarks(const lmk_model *model) {
    return model->mesh.vertices ? model->mesh.vertices : model->cascade.landmarks;
}
int32_t lmk_model_has_depths(const lmk_model *model) { return model->mesh.vertices > 0; }
int32_t lmk_model_has_locator(const lmk_model *model) { return model->has_locator; }
int32_t lmk_model_whole_image(const lmk_model *model) { return model->whole_image; }
int32_t lmk_model_lacks_search(const lmk_model *model) { return model->lacks_search; }
const char *lmk_model_metadata(const lmk_model *model) { return model->metadata; }
const char *lmk_model_cpu(const lmk_model *model) { return lmk_cpu_name(model->cpu); }
