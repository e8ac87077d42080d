/* The networks of a convolutional locator. */
#include "loading/reader.h"

enum { MOST_CHANNELS = 256 };

/* The codes are (outputs, inputs). A panel has a vector of its even outputs, then one of its odd ones, for each pair.
 */
static bool pack(Reader *reader, const int8_t *codes, const float *scales, Convolution *layer) {
    size_t length = (size_t)(layer->kernel * layer->kernel * layer->inputs), outputs = (size_t)layer->outputs;
    int16_t *weights = lmk_allocate(reader, reader->kept, (uint64_t)length * outputs * sizeof *weights);
    float *sorted = lmk_allocate(reader, reader->kept, outputs * sizeof *sorted);
    for (size_t output = 0; weights && sorted && output < outputs; output++) {
        size_t first = output / PANEL * PANEL, lane = output % 2 * (PANEL / 2) + output % PANEL / 2;
        sorted[first + lane] = scales[output];
        for (size_t i = 0; i < length; i++)
            weights[first * length + i / 2 * 2 * PANEL + 2 * lane + i % 2] = codes[output * length + i];
    }
    layer->weights = weights, layer->scales = sorted;
    return weights && sorted;
}

/* `size` is the side of what it reads of one window. */
static bool read_layer(Reader *reader, Name prefix, const Json *stride, int size, Convolution *layer) {
    Name name = lmk_name("%s.codes", prefix.text), scale = lmk_name("%s.scale", prefix.text);
    const Tensor *tensor = lmk_find_tensor(reader, name);
    bool sound = tensor && tensor->shape->count == 4 && lmk_json_whole(tensor->shape + 1, PANEL, MOST_CHANNELS) &&
                 lmk_json_whole(tensor->shape + 2, 1, size) && lmk_json_whole(stride, 1, tensor->shape[2].number);
    if (sound) {
        layer->outputs = (int)tensor->shape[1].number, layer->kernel = (int)tensor->shape[2].number;
        layer->stride = (int)stride->number;
        sound = layer->outputs % PANEL == 0 && layer->kernel * layer->inputs % 2 == 0 &&
                (size - layer->kernel) % layer->stride == 0;
    }
    if (!REQUIRE(reader, sound, "a layer of its locator does not fit the one before")) return false;
    const uint8_t *codes =
        lmk_read_tensor(reader, name, "I8", SHAPE(layer->outputs, layer->kernel, layer->kernel, layer->inputs));
    const float *scales = lmk_read_floats(reader, &reader->temporary, scale, SHAPE(layer->outputs));
    return codes && scales && pack(reader, (const int8_t *)codes, scales, layer);
}

bool lmk_read_network(Reader *reader, const Json *structure, const char *key, Network *network) {
    const Json *strides = lmk_json_member(structure, key);
    bool counted = json_has_kind(strides, JSON_ARRAY) && strides->count >= 1 && strides->count <= MOST_LAYERS;
    if (!REQUIRE(reader, counted, "a network of its locator has too many layers, or none")) return false;
    int size = NETWORK_WINDOW, channels = 1;
    JSON_EACH (stride, strides) {
        Convolution *layer = &network->layers[network->layer_count];
        layer->inputs = channels;
        if (!read_layer(reader, lmk_name("convolutional.%s.layers.%d", key, network->layer_count++), stride, size,
                        layer))
            return false;
        size = (size - layer->kernel) / layer->stride + 1, channels = layer->outputs;
    }
    if (!REQUIRE(reader, size == 1, "a network of its locator does not end in one vector for its head")) return false;
    Pool *kept = reader->kept;
    network->weight =
        lmk_read_floats(reader, kept, lmk_name("convolutional.%s.weight", key), SHAPE(NETWORK_OUTPUTS, channels));
    network->bias = lmk_read_floats(reader, kept, lmk_name("convolutional.%s.bias", key), SHAPE(NETWORK_OUTPUTS));
    network->floor = lmk_read_floats(reader, kept, lmk_name("convolutional.%s.floor", key), SHAPE(1));
    return reader->status == LMK_OK;
}
