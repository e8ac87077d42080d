/* Fetching tensors by name, once their types and shapes are checked. */
#include "loading/reader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

bool lmk_refuse(Reader *reader, lmk_status status, const char *format, ...) {
    if (reader->status != LMK_OK) return false;
    reader->status = status;
    va_list arguments;
    va_start(arguments, format);
    lmk_explain(reader->error, format, arguments);
    va_end(arguments);
    return false;
}

void *lmk_allocate(Reader *reader, Pool *pool, uint64_t size) {
    void *memory = lmk_pool_allocate(pool, size);
    if (!memory) lmk_refuse(reader, LMK_OUT_OF_MEMORY, "out of memory");
    return memory;
}

const Json *lmk_read_json(Reader *reader, const char *text, size_t length, Buffer *values) {
    char *copy = lmk_allocate(reader, &reader->temporary, (uint64_t)length + 1);
    if (!copy) return NULL;
    lmk_status status = lmk_json_parse(memcpy(copy, text, length), length, values);
    if (status == LMK_OUT_OF_MEMORY) lmk_refuse(reader, status, "out of memory");
    const Json *root = (const Json *)values->start;
    return REQUIRE(reader, status == LMK_OK && root->kind == JSON_OBJECT, "its header is no JSON object") ? root : NULL;
}

Name lmk_name(const char *format, ...) {
    Name name;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name.text, sizeof name.text, format, arguments);
    va_end(arguments);
    return name;
}

static int compare_name(const void *name, const void *tensor) { return strcmp(name, ((const Tensor *)tensor)->name); }

const Tensor *lmk_find_tensor(const Reader *reader, Name name) {
    return bsearch(lmk_stored_name(reader, name).text, reader->tensors, reader->tensor_count, sizeof(Tensor),
                   compare_name);
}

int lmk_last_length(const Reader *reader, Name name) {
    const Tensor *tensor = lmk_find_tensor(reader, name);
    return tensor && tensor->shape->count ? (int)tensor->shape[tensor->shape->count].number : 0;
}

static const Tensor *checked(Reader *reader, Name name, const char *type, const int64_t *shape) {
    const Tensor *tensor = lmk_find_tensor(reader, name);
    if (!REQUIRE(reader, tensor, "it lacks the tensor %s", name.text) ||
        !REQUIRE(reader, !strcmp(tensor->type, type), "the tensor %s is %.8s, not %s", name.text, tensor->type, type))
        return NULL;
    bool matches = tensor->size > 0;
    JSON_EACH (length, tensor->shape) matches = matches && *shape && (double)*shape++ == length->number;
    return REQUIRE(reader, matches && !*shape, "the tensor %s is of the wrong shape", name.text) ? tensor : NULL;
}

const uint8_t *lmk_read_tensor(Reader *reader, Name name, const char *type, const int64_t *shape) {
    const Tensor *tensor = checked(reader, name, type, shape);
    return tensor ? tensor->bytes : NULL;
}

float *lmk_read_floats(Reader *reader, Pool *pool, Name name, const int64_t *shape) {
    const Tensor *tensor = checked(reader, name, "F32", shape);
    float *values = tensor ? lmk_allocate(reader, pool, tensor->size) : NULL;
    return values ? memcpy(values, tensor->bytes, tensor->size) : NULL;
}

int32_t *lmk_read_indices(Reader *reader, Pool *pool, Name name, const int64_t *shape, int limit) {
    const Tensor *tensor = checked(reader, name, "I64", shape);
    int32_t *indices = tensor ? lmk_allocate(reader, pool, tensor->size / 2) : NULL;
    for (size_t i = 0; indices && i < tensor->size / sizeof(int64_t); i++) {
        int64_t index;
        memcpy(&index, tensor->bytes + i * sizeof index, sizeof index);
        if (!REQUIRE(reader, index >= 0 && index < limit, "the tensor %s has a number out of range", name.text))
            return NULL;
        indices[i] = (int32_t)index;
    }
    return indices;
}
