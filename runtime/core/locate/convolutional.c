/* A proposal network scans a pyramid, and a refinement network twice judges and corrects what it finds. */
#include <math.h>
#include <string.h>

#include "locate/locator.h"
#include "locate/network.h"

enum { SIDE = 20 }; /* of a box in a window, if the network corrects nothing */
enum { MARGIN = (NETWORK_WINDOW - SCAN_STRIDE) / 2, LEAST_SIDE = 10, MOST_LEVELS = 24, MOST_WINDOWS = 4096 };
enum { BAND = 32 };    /* rows of windows that are scanned at once, so that the layers stay in the cache */
enum { TOGETHER = 8 }; /* windows that are refined at once */
static const float SAME_WINDOW = 0.6f, SAME_PLACE = 0.3f, MOST_CHANGE = 1.5f;
/* In a crowd, neighbours fill the windows and lower their scores. So this many finds call for a more lenient scan. */
enum { CROWD = 12 };
static const float CROWD_LENIENCE = 3;

typedef struct {
    const lmk_model *model;
    Level levels[MOST_LEVELS];
    int level_count;
    int16_t *layers[2], *windows;
    int32_t *row;
    float *outputs;
} Pyramid;

static int padded(int side) { return round_up(side, SCAN_STRIDE) + 2 * MARGIN; }

static Activations band_of(Level level, int first, int rows) {
    const int16_t *start = level.pixels + (ptrdiff_t)(first * SCAN_STRIDE - MARGIN) * level.stride - MARGIN;
    return (Activations){start, 1, padded(rows * SCAN_STRIDE), level.stride};
}

/* The most numbers that a layer writes. */
static uint64_t largest_layer(const Network *network, Activations pictures) {
    uint64_t most = 0;
    for (const Convolution *layer = network->layers; layer < network->layers + network->layer_count; layer++) {
        pictures = after_layer(layer, pictures, NULL);
        uint64_t size = (places_in(pictures) + SPARE_PLACES) * (uint64_t)layer->outputs;
        most = size > most ? size : most;
    }
    return most;
}

static bool reserve(Pyramid *pyramid, Plane plane, Buffer *buffer) {
    const Locator *locator = &pyramid->model->locator;
    uint64_t area = 0;
    for (int width = plane.width, height = plane.height; min_int(width, height) >= LEAST_SIDE;
         width /= 2, height /= 2) {
        pyramid->levels[pyramid->level_count++] = (Level){NULL, width, height, padded(width)};
        area += (uint64_t)padded(width) * (uint64_t)padded(height);
    }
    int stride = padded(plane.width), rows = padded(min_int(plane.height, BAND * SCAN_STRIDE));
    uint64_t scanning = largest_layer(&locator->proposal, (Activations){NULL, 1, rows, stride});
    uint64_t refining =
        largest_layer(&locator->refinement, (Activations){NULL, TOGETHER, NETWORK_WINDOW, NETWORK_WINDOW});
    uint64_t layer = scanning > refining ? scanning : refining;
    int16_t *pixels;
    if (area > INT32_MAX ||
        !RESERVE_PARTS(buffer, PART(pixels, area), PART(pyramid->layers[0], layer), PART(pyramid->layers[1], layer),
                       PART(pyramid->windows, TOGETHER * NETWORK_WINDOW * NETWORK_WINDOW), PART(pyramid->row, stride),
                       PART(pyramid->outputs, (uint64_t)stride / SCAN_STRIDE * BAND * NETWORK_OUTPUTS)))
        return false;
    for (Level *level = pyramid->levels; level < pyramid->levels + pyramid->level_count; level++) {
        level->pixels = pixels + (size_t)MARGIN * level->stride + MARGIN;
        pixels += (size_t)level->stride * padded(level->height);
    }
    return true;
}

static void repeat_border(Level level) {
    for (ptrdiff_t y = 0; y < level.height; y++) {
        int16_t *row = level.pixels + y * level.stride;
        for (int x = -MARGIN; x < 0; x++) row[x] = row[0];
        for (int x = level.width; x < level.stride - MARGIN; x++) row[x] = row[level.width - 1];
    }
    int16_t *rows = level.pixels - MARGIN;
    for (ptrdiff_t y = -MARGIN; y < padded(level.height) - MARGIN; y++)
        if (y < 0 || y >= level.height)
            memcpy(rows + y * level.stride, rows + (ptrdiff_t)(y < 0 ? 0 : level.height - 1) * level.stride,
                   (size_t)level.stride * sizeof *rows);
}

static void build(const Pyramid *pyramid, Plane plane) {
    const Level *levels = pyramid->levels;
    for (ptrdiff_t y = 0; y < plane.height; y++) {
        int16_t *row = levels[0].pixels + y * levels[0].stride;
        if (plane.across == 1) memcpy(row, plane.pixels + y * plane.down, (size_t)plane.width * sizeof *row);
        else
            for (ptrdiff_t x = 0; x < plane.width; x++) row[x] = plane.pixels[y * plane.down + x * plane.across];
    }
    for (int i = 0; i < pyramid->level_count; i++) {
        if (i) SIMD_PICK(pyramid->model->cpu, lmk_halve_level)(levels[i - 1], levels[i], pyramid->row);
        repeat_border(levels[i]);
    }
}

static double change(float output) { return isnan(output) ? 0 : fminf(fmaxf(output, -MOST_CHANGE), MOST_CHANGE); }

/* The instance that a network sees in a window, given its last four outputs. */
static ScoredBox corrected(ScoredBox window, const float *changes) {
    Similarity pose = lmk_box_pose(window.box, window.roll);
    double x = change(changes[0]), y = change(changes[1]), side = lmk_scale_of(pose) * exp(change(changes[2]));
    window.box = lmk_box_around(pose.x + pose.a * x - pose.b * y, pose.y + pose.b * x + pose.a * y, side, 1);
    window.roll += (float)change(changes[3]);
    return window;
}

static bool scan_level(const Pyramid *pyramid, int number, float threshold, Buffer *buffer, size_t *count) {
    const Locator *locator = &pyramid->model->locator;
    Level level = pyramid->levels[number];
    int rows = round_up(level.height, SCAN_STRIDE) / SCAN_STRIDE, columns = (level.stride - 2 * MARGIN) / SCAN_STRIDE;
    double scale = 1 << number, apart = SCAN_STRIDE * scale;
    for (int first = 0; first < rows; first += BAND) {
        int height = min_int(BAND, rows - first);
        ScoredBox *found = lmk_extend(buffer, (*count + (uint64_t)height * (uint64_t)columns) * sizeof *found);
        if (!found) return false;
        SIMD_PICK(pyramid->model->cpu, lmk_run_network)(&locator->proposal, band_of(level, first, height),
                                                        pyramid->layers, pyramid->outputs);
        const float *outputs = pyramid->outputs;
        for (int row = first; row < first + height; row++) {
            for (int column = 0; column < columns; column++, outputs += NETWORK_OUTPUTS) {
                if (!(outputs[0] > threshold)) continue;
                Box box = lmk_box_around((column + 0.5) * apart, (row + 0.5) * apart, SIDE * scale, 1);
                found[*count] = corrected((ScoredBox){box, outputs[0], 0, *count}, outputs + 1), ++*count;
            }
        }
    }
    return true;
}

/* From the level on which its pixels lie from 1 to 2 apart. */
static void cut_window(const Pyramid *pyramid, Similarity pose, int16_t *window) {
    int number = 0;
    while (number + 1 < pyramid->level_count && lmk_scale_of(pose) >= (double)SIDE * (2 << number)) number++;
    double middle = (NETWORK_WINDOW - 1) / 2.0 / SIDE;
    Similarity to_box = {1.0 / SIDE, 0, -middle, -middle}, to_level = {1.0 / (1 << number), 0, -0.5, -0.5};
    SIMD_PICK(pyramid->model->cpu, lmk_sample_window)(pyramid->levels[number],
                                                      lmk_compose(to_level, lmk_compose(pose, to_box)), window);
}

/* Returns how many are left. */
static size_t refine(const Pyramid *pyramid, float threshold, ScoredBox *found, size_t count) {
    size_t kept = 0;
    for (size_t first = 0; first < count; first += TOGETHER) {
        Activations windows = {pyramid->windows, 0, NETWORK_WINDOW, NETWORK_WINDOW};
        for (size_t n = 0; n < TOGETHER && first + n < count; n++, windows.count++)
            cut_window(pyramid, lmk_box_pose(found[first + n].box, found[first + n].roll),
                       pyramid->windows + n * NETWORK_WINDOW * NETWORK_WINDOW);
        SIMD_PICK(pyramid->model->cpu, lmk_run_network)(&pyramid->model->locator.refinement, windows, pyramid->layers,
                                                        pyramid->outputs);
        for (size_t n = 0; n < (size_t)windows.count; n++) {
            const float *outputs = pyramid->outputs + n * NETWORK_OUTPUTS;
            ScoredBox window = {found[first + n].box, outputs[0], found[first + n].roll, kept};
            if (window.score > threshold) found[kept++] = corrected(window, outputs + 1);
        }
    }
    return kept;
}

static bool find(const Pyramid *pyramid, float threshold, Buffer *buffer, size_t *count) {
    float lenience = pyramid->model->locator.lenience; /* since each level's windows are fewer */
    *count = 0;
    for (int number = 0; number < pyramid->level_count; number++)
        if (!scan_level(pyramid, number, threshold - lenience * (float)number, buffer, count)) return false;
    ScoredBox *found = (ScoredBox *)buffer->start;
    if (*count > MOST_WINDOWS) lmk_sort_best_first(found, *count), *count = MOST_WINDOWS;
    for (int pass = 1; pass < NETWORK_THRESHOLDS; pass++)
        *count = refine(pyramid, pyramid->model->locator.thresholds[pass], found, lmk_nms(found, *count, SAME_WINDOW));
    *count = lmk_nms(found, *count, SAME_PLACE);
    return true;
}

bool lmk_scan_convolutional(const lmk_model *model, Workspace *workspace, Plane plane, size_t *count) {
    if (min_int(plane.width, plane.height) < LEAST_SIDE) return true;
    Pyramid pyramid = {.model = model};
    Buffer *buffer = &workspace->buffers[WINDOWS_BUFFER];
    if (!reserve(&pyramid, plane, &workspace->buffers[LOCATOR_BUFFER])) return false;
    build(&pyramid, plane);
    float threshold = model->locator.thresholds[0];
    if (!find(&pyramid, threshold, buffer, count)) return false;
    const ScoredBox *best = (const ScoredBox *)buffer->start;
    if (*count >= CROWD && best[CROWD - 1].score > 0 && !find(&pyramid, threshold - CROWD_LENIENCE, buffer, count))
        return false;
    ScoredBox *found = (ScoredBox *)buffer->start;
    for (size_t i = 0; i < *count; i++) found[i] = corrected(found[i], model->locator.framing);
    return true;
}
