/* Reading a model file. The forward pass trusts every size and index, so all are checked here. */
#ifndef LMK_READER_H
#define LMK_READER_H

#include "forward/model.h"
#include "loading/json.h"

typedef struct {
    const char *name, *type;
    const Json *shape;
    const uint8_t *bytes; /* in the file, and so not aligned */
    size_t size;
} Tensor;

typedef struct {
    Tensor *tensors; /* in the order of their names */
    size_t tensor_count;
    const char *metadata;
    int version; /* of the file's format */
    lmk_cpu cpu; /* that the weights are laid out for */
    Pool *kept;  /* the model's */
    Pool temporary;
    Buffer header;
    lmk_status status;
    lmk_error *error;
} Reader;

/* What follows returns false or NULL on a failure, and the reader keeps the first one's status and message. */

__attribute__((format(printf, 3, 4))) bool lmk_refuse(Reader *reader, lmk_status status, const char *format, ...);
#define REQUIRE(reader, condition, ...) ((condition) || (lmk_refuse(reader, LMK_DAMAGED, __VA_ARGS__), false))

void *lmk_allocate(Reader *reader, Pool *pool, uint64_t size);
const Json *lmk_read_json(Reader *reader, const char *text, size_t length, Buffer *values);
bool lmk_read_safetensors(Reader *reader, const uint8_t *bytes, size_t size);

typedef struct {
    char text[96];
} Name;

__attribute__((format(printf, 1, 2))) Name lmk_name(const char *format, ...);
const Tensor *lmk_find_tensor(const Reader *reader, Name name);
/* The length of a tensor's last axis, or 0 if the file has no such tensor. */
int lmk_last_length(const Reader *reader, Name name);

/* The lengths of a tensor's axes, followed by a 0, which no axis may have. */
#define SHAPE(...) ((const int64_t[]){__VA_ARGS__, 0})
const uint8_t *lmk_read_tensor(Reader *reader, Name name, const char *type, const int64_t *shape);
/* Copies. The numbers are int64 in the file, from 0 to below `limit`. */
float *lmk_read_floats(Reader *reader, Pool *pool, Name name, const int64_t *shape);
int32_t *lmk_read_indices(Reader *reader, Pool *pool, Name name, const int64_t *shape, int limit);

/* Layers of `groups` matrices each. `prefix` is followed by codes, scale and bias. With 0 groups, the tensors have no
 * such axis, and there is one matrix. */
bool lmk_read_int8_layer(Reader *reader, Name prefix, int groups, int64_t inputs, int outputs, Layer *layer);

typedef struct {
    const uint8_t *weights; /* float32 */
    int groups, inputs, outputs;
    bool transposed; /* whether it is (outputs, inputs) */
    bool reads_hog;  /* whose numbers are all of one size, and need no scale for each input */
    const float *bias;
} FloatMatrix;

bool lmk_pack_float_layer(Reader *reader, FloatMatrix matrix, Layer *layer);

/* The descriptions of the parts that the core runs, or NULL. */
typedef struct {
    const Json *cascade, *convolutional, *boosted, *mesh;
    bool whole_image, pose_search;
} Parts;

/* Formats 1 and 2 are read through these two. */
Name lmk_stored_name(const Reader *reader, Name name);
bool lmk_older_parts(Reader *reader, const Json *document, Parts *parts);

bool lmk_read_cascade(Reader *reader, const Json *structure, int landmarks, Cascade *cascade);
/* With the cascade of its control points. */
bool lmk_read_mesh(Reader *reader, Parts parts, int vertices, lmk_model *model);
bool lmk_read_network(Reader *reader, const Json *structure, const char *key, Network *network);
bool lmk_read_locator(Reader *reader, Parts parts, Locator *locator);

/* As lmk_model_load. With `locator_only`, any file's locator is read and nothing else. */
lmk_status lmk_read_model(const void *bytes, size_t size, lmk_cpu cpu, bool locator_only, lmk_model **model,
                          lmk_error *error);

#endif
