/* A model as it lies in memory. Nothing here changes once it is loaded. */
#ifndef LMK_MODEL_H
#define LMK_MODEL_H

#include "base/cpu.h"
#include "base/table.h"
#include "forward/hog.h"
#include "forward/workspace.h"

enum { MAX_LANDMARKS = 1 << 20, MAX_LEVEL = 4, CLUES = 3 };
enum { PANEL = 16, INPUT_STEP = 16 };

/* One matrix, or one for each sampling point, with weights of 1 or 2 bytes.
 *
 * Outputs are padded to whole panels, and inputs to whole steps, in which inputs i and 8 + i make a pair. A panel holds
 * one pair after another, so it is read from first byte to last. A pair has two int16 for each output, which
 * `dot_pairs` takes. With weights of 1 byte, outputs j and 8 + j share those: the low byte is j's weight plus 128, and
 * the high byte the other's. AVX-512 takes two such pairs at once, so for it their lanes alternate.
 */
typedef struct {
    int inputs, outputs, bytes;
    int input_limit; /* inputs up to this size cannot overflow a sum */
    int idle;        /* the last inputs, if they are always 0 */
    void *weights;
    float *scales, *biases;
    float *input_scales; /* factors that were taken out of the rows to even them, or NULL */
} Layer;

typedef enum { LINEAR_HEAD, PROJECTED_HEAD, INTERPOLATED_HEAD, NEURAL_HEAD } HeadKind;

typedef struct {
    HeadKind kind;
    int point_count;
    const int32_t *points; /* the landmarks whose descriptors it reads */
    Layer local;           /* on each descriptor: a neural head's first layer, or the projection */
    Layer wide, deep, out, interpolation;
    const float *direct_weights; /* (points, 2, local.outputs padded to INPUT_STEP) */
    const float *direct_biases;
} Head;

typedef struct {
    double patch;
    int level;
    Head head;
    uintptr_t memory; /* where its numbers begin in the model's arena, or 0 if that has none */
} Stage;

typedef struct {
    const float *usual, *bias;
    const int32_t *nearest;         /* or NULL */
    const float *template, *offset; /* likewise */
    const float *slopes;            /* likewise */
} Likeness;

typedef struct {
    bool present;
    float powers[CLUES], least[CLUES], most[CLUES], bias;
} Uncertainty;

typedef struct {
    int landmarks;
    const float *mean;
    double extent;
    int size, levels; /* of the crop, and of its pyramid */
    bool aligns;
    int restarts, stage_count;
    Stage *stages;
    uintptr_t memory_end; /* of the last head in the arena */
    int widest;           /* the most numbers that a layer reads or writes */
    enum { NO_CONFIDENCE, NEURAL_CONFIDENCE, LIKENESS_CONFIDENCE } confidence;
    Head confidence_head, visibility_head; /* the second has no points if there is none */
    Likeness likeness;
    Uncertainty uncertainty;
} Cascade;

typedef struct {
    uint8_t x0, y0, x1, y1;
} Rectangle;

/* Its bin is (first sum * weights[0] - second sum * weights[1]) / contrast + offset. */
typedef struct {
    Rectangle rectangles[2];
    float weights[2], offset;
    Table table;
} Learner;

enum { NETWORK_WINDOW = 32, NETWORK_OUTPUTS = 5, NETWORK_THRESHOLDS = 3, SCAN_STRIDE = 8, MOST_LAYERS = 8 };

/* For each panel of outputs and each pair of a kernel's inputs, it has two int16 for each of the panel's even outputs,
 * and then for each of its odd ones. The scales are in that order too. */
typedef struct {
    int kernel, stride, inputs, outputs;
    const void *weights;
    const float *scales;
} Convolution;

typedef struct {
    int layer_count;
    Convolution layers[MOST_LAYERS];
    const float *weight, *bias, *floor; /* its head's */
} Network;

typedef struct {
    double side, aspect;
    const float *thresholds;
    bool convolutional;
    Network proposal, refinement; /* of a convolutional one */
    const float *framing;         /* likewise */
    float lenience;               /* likewise. The rest is of a boosted one */
    int window, level_count, learner_count;
    const int32_t *level_starts; /* and the end of the last */
    const Learner *learners;
} Locator;

typedef struct {
    int count;
    const int32_t *chain; /* landmarks, from one fixed end to the other */
} Curve;

/* The outputs are a vertex's move along x and y, its depth, and the logit that the mesh leaves it in sight. */
enum { MESH_OUTPUTS = 4, MOST_VERTICES = 1024, MESH_WIDTH = 512 }; /* the limits keep its numbers on the stack */

typedef struct {
    int vertices; /* 0 if the model has no mesh */
    int reach;    /* control points to a vertex */
    int layer_count;
    const float *mean;
    const int32_t *nearest, *neighbours; /* each control point's vertex, and each vertex's control points */
    const float *weights, *shares, *error_gains;
    Layer layers[MOST_LAYERS];
} Mesh;

struct lmk_model {
    lmk_cpu cpu;
    bool whole_image, has_locator, lacks_search;
    const char *metadata;
    Cascade cascade;
    Mesh mesh;
    Locator locator;
    int curve_count;
    Curve *curves;
    Workspaces *workspaces;
    Pool memory;
};

#endif
