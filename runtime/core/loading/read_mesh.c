#include "loading/reader.h"

static bool read_layers(Reader *reader, int inputs, Mesh *mesh) {
    for (int i = 0; i < mesh->layer_count; i++) {
        Name prefix = lmk_name("mesh.layers.%d", i);
        int outputs = i == mesh->layer_count - 1 ? MESH_OUTPUTS * mesh->vertices
                                                 : lmk_last_length(reader, lmk_name("%s.codes", prefix.text));
        if (!REQUIRE(reader, inputs <= MESH_WIDTH && outputs <= MESH_OUTPUTS * MOST_VERTICES, "its mesh is too wide") ||
            !lmk_read_int8_layer(reader, prefix, 0, inputs, outputs, &mesh->layers[i]))
            return false;
        inputs = outputs;
    }
    return true;
}

bool lmk_read_mesh(Reader *reader, Parts parts, int vertices, lmk_model *model) {
    const Json *control = lmk_json_member(parts.mesh, "control_points");
    const Json *layers = lmk_json_member(parts.mesh, "layers");
    if (!REQUIRE(reader, lmk_json_whole(control, 3, MESH_WIDTH / 2) && lmk_json_whole(layers, 1, MOST_LAYERS),
                 "its mesh is wrongly described") ||
        !lmk_read_cascade(reader, parts.cascade, (int)control->number, &model->cascade))
        return false;
    int count = model->cascade.landmarks, reach = lmk_last_length(reader, lmk_name("mesh.neighbours"));
    Mesh *mesh = &model->mesh;
    Pool *kept = reader->kept;
    *mesh = (Mesh){.vertices = vertices, .reach = reach, .layer_count = (int)layers->number};
    mesh->mean = lmk_read_floats(reader, kept, lmk_name("mesh.mean"), SHAPE(count, 2));
    mesh->nearest = lmk_read_indices(reader, kept, lmk_name("mesh.nearest"), SHAPE(count), vertices);
    mesh->neighbours = lmk_read_indices(reader, kept, lmk_name("mesh.neighbours"), SHAPE(vertices, reach), count);
    mesh->weights = lmk_read_floats(reader, kept, lmk_name("mesh.weights"), SHAPE(vertices, reach));
    mesh->shares = lmk_read_floats(reader, kept, lmk_name("mesh.shares"), SHAPE(vertices, reach));
    mesh->error_gains = lmk_read_floats(reader, kept, lmk_name("mesh.error_gains"), SHAPE(vertices));
    return REQUIRE(reader, reach <= count, "its mesh is too wide") && reader->status == LMK_OK &&
           read_layers(reader, 2 * count, mesh);
}
