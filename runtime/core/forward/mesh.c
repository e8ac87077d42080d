#include "forward/mesh.h"

#include <math.h>
#include <string.h>

#include "base/geometry.h"
#include "forward/heads.h"

static float blend(const Mesh *mesh, const float *weights, int vertex, const float *values, int stride) {
    float sum = 0;
    for (int i = vertex * mesh->reach; i < (vertex + 1) * mesh->reach; i++)
        sum += weights[i] * values[stride * mesh->neighbours[i]];
    return sum;
}

/* From the shape's offsets, which it overwrites, to MESH_OUTPUTS numbers for each vertex. */
static void decode(const lmk_model *model, float *inputs, float *outputs) {
    const Mesh *mesh = &model->mesh;
    int16_t rounded[MESH_WIDTH];
    for (int i = 0; i < mesh->layer_count; i++) {
        const Layer *layer = &mesh->layers[i];
        if (i) memcpy(inputs, outputs, (size_t)layer->inputs * sizeof *inputs);
        SIMD_PICK(model->cpu, lmk_multiply)(layer, 1, (Batch){inputs, 0}, (Batch){outputs, 0}, rounded);
        for (int j = 0; i < mesh->layer_count - 2 && j < layer->outputs; j++)
            outputs[j] = outputs[j] > 0 ? outputs[j] : 0;
    }
}

void lmk_place_mesh(const lmk_model *model, const float *control, const float *seen, float *points, float *depths,
                    float *visibility) {
    const Mesh *mesh = &model->mesh;
    int count = model->cascade.landmarks;
    float offsets[MESH_WIDTH], outputs[MOST_VERTICES * MESH_OUTPUTS], total = 0;
    Similarity pose = lmk_fit_similarity(mesh->mean, control, count);
    lmk_transform(lmk_invert(pose), control, count, offsets);
    for (int i = 0; i < 2 * count; i++) offsets[i] = (offsets[i] - mesh->mean[i]) * OFFSET_GAIN;
    decode(model, offsets, outputs);

    float a = (float)pose.a, b = (float)pose.b, scale = (float)lmk_scale_of(pose);
    for (int k = 0; k < mesh->vertices; k++) total += outputs[MESH_OUTPUTS * k + 2];
    for (int k = 0; k < mesh->vertices; k++) {
        const float *own = outputs + MESH_OUTPUTS * k;
        if (points) {
            points[2 * k] = blend(mesh, mesh->weights, k, control, 2) + a * own[0] - b * own[1];
            points[2 * k + 1] = blend(mesh, mesh->weights, k, control + 1, 2) + b * own[0] + a * own[1];
        }
        if (depths) depths[k] = (own[2] - total / (float)mesh->vertices) * scale;
        if (visibility) visibility[k] = blend(mesh, mesh->shares, k, seen, 1) / (1 + expf(-own[3]));
    }
}

void lmk_mesh_errors(const Mesh *mesh, const float *errors, float *spread) {
    for (int k = 0; k < mesh->vertices; k++) spread[k] = mesh->error_gains[k] * blend(mesh, mesh->shares, k, errors, 1);
}

void lmk_rough_control_points(const lmk_model *model, const float *vertices, float *control) {
    for (int i = 0; i < model->cascade.landmarks; i++)
        memcpy(control + 2 * i, vertices + 2 * model->mesh.nearest[i], 2 * sizeof *control);
}
