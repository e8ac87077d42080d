/* Uses the core as hard as its header allows, for the sanitisers to watch. Model files come on standard input, each
 * after its length in 8 bytes. Every buffer has just the size that it needs, so that one byte too many is noticed.
 *
 *     exercise fuzz | inputs | threads | memory
 */
#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lmk.h"

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The linker sends the core's allocations here. */
static _Thread_local long allocations_left = -1;
void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size) { return allocations_left-- ? __real_calloc(count, size) : NULL; }

static uint32_t next_random(uint32_t *state) { return (*state = *state * 1664525 + 1013904223) >> 8; }

/* A digest of results, in which all NaN are alike. */
static uint64_t mix(uint64_t digest, const float *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = 0;
        if (!isnan(values[i])) memcpy(&bits, &values[i], sizeof bits);
        digest = (digest ^ bits) * 1099511628211u;
    }
    return digest;
}

static lmk_results new_results(size_t count, size_t landmarks) {
    size_t size = count * sizeof(float);
    return (lmk_results){malloc(2 * landmarks * size), malloc(4 * size), malloc(size), malloc(landmarks * size),
                         malloc(landmarks * size), malloc(landmarks * size)};
}

static uint64_t finish_results(uint64_t digest, lmk_results results, size_t count, size_t landmarks) {
    digest = mix(mix(digest, results.points, 2 * count * landmarks), results.boxes, 4 * count);
    digest = mix(mix(digest, results.scores, count), results.errors, count * landmarks);
    digest = mix(mix(digest, results.visibility, count * landmarks), results.depths, count * landmarks);
    free(results.depths);
    free(results.visibility), free(results.points), free(results.boxes), free(results.scores), free(results.errors);
    return digest;
}

typedef struct {
    lmk_image image;
    uint8_t *memory;
} Noise;

enum { LAYOUTS = 10 };

static Noise new_noise(int width, int height, int layout, uint32_t seed) {
    static const struct {
        int type, colour, pixel, channel; /* strides in values; a channel's of 0 is a whole plane */
    } layouts[LAYOUTS] = {{LMK_UINT8, LMK_RGB, 3, 1},    {LMK_UINT8, LMK_BGR, 4, 1},  {LMK_UINT8, LMK_GREY, 1, 0},
                          {LMK_UINT8, LMK_RGB, 1, 0},    {LMK_UINT8, LMK_RGB, 3, -1}, {LMK_FLOAT32, LMK_RGB, 3, 1},
                          {LMK_FLOAT32, LMK_GREY, 1, 0}, {LMK_FLOAT32, LMK_BGR, 1, 0}, {LMK_UINT8, LMK_RGBA, 4, 1},
                          {LMK_FLOAT32, LMK_BGRA, 1, 0}};
    int type = layouts[layout].type, colour = layouts[layout].colour, pixel = layouts[layout].pixel;
    int unit = type == LMK_UINT8 ? 1 : 4, row = width * pixel;
    int channel = layouts[layout].channel ? layouts[layout].channel : row * height;
    int values = row * height - pixel + 1 + (colour == LMK_GREY ? 0 : (colour < LMK_RGBA ? 2 : 3) * abs(channel));
    uint8_t *memory = malloc((size_t)values * unit);
    for (int i = 0; i < values; i++) {
        float value = (float)(next_random(&seed) % 256);
        if (type == LMK_UINT8) memory[i] = (uint8_t)value;
        else ((float *)memory)[i] = seed % 997 ? value / 255 : seed % 2 ? NAN : -INFINITY;
    }
    bool flipped = seed % 2;
    uint8_t *first = memory + ((flipped ? row * (height - 1) : 0) + (channel < 0 ? 2 : 0)) * unit;
    return (Noise){{first, width, height, type, colour, (flipped ? -row : row) * unit, pixel * unit, channel * unit},
                   memory};
}

static const float BOXES[][4] = {
    {3, 2, 30, 33},         {-40, -9, 99, 70},          {5, 5, 5.01f, 5.01f}, {0, 0, NAN, 9},
    {900, 900, 950, 960},   {-1e30f, -1e30f, 1e30f, 1}, {9, 9, 2, 2},         {-3e38f, -3e38f, 3e38f, 3e38f},
    {-700, -500, 800, 600}, {0, 0, INFINITY, 4}};

/* Every call once. Returns a digest of all their results. */
static uint64_t use(const lmk_model *model, const lmk_image *image, size_t boxes) {
    size_t landmarks = (size_t)lmk_model_landmarks(model), count;
    const int32_t index[COUNT(BOXES)] = {0};
    lmk_results first = new_results(boxes, landmarks), again = new_results(boxes, landmarks);
    CHECK(lmk_predict(model, image, 1, index, BOXES[0], NULL, boxes, &first, NULL) == LMK_OK);
    CHECK(lmk_predict(model, image, 1, index, BOXES[0], first.points, boxes, &again, NULL) == LMK_OK);
    float *crop = malloc(5 * 5 * (image->colour == LMK_GREY ? 1 : 3) * (image->type == LMK_UINT8 ? 1 : 4)), map[6];
    for (size_t i = 0; i < boxes; i++)
        lmk_align(image, first.points + 2 * landmarks * i, (int)landmarks, LMK_TEMPLATE_OWN, again.points,
                  (int)landmarks, 5, crop, map, NULL);
    free(crop);
    uint64_t digest = finish_results(finish_results(0, first, boxes, landmarks), again, boxes, landmarks);

    lmk_options options = {.min_size = 14, .threshold = 0.3f, .smoothing = 1, .search_every = 2};
    options.rotation = image->width == 41 || image->height == 40 ? LMK_ANY_ROTATION : LMK_UPRIGHT;
    if (options.rotation) {
        lmk_results turned = new_results(boxes, landmarks);
        CHECK(lmk_predict_any_rotation(model, image, BOXES[0], boxes, &turned, NULL) == LMK_OK);
        digest = finish_results(digest, turned, boxes, landmarks);
    }
    if (lmk_model_has_locator(model)) {
        lmk_results best = new_results(1, landmarks);
        CHECK(lmk_detect(model, image, &options, &best, 1, &count, NULL) == LMK_OK);
        digest = finish_results(digest, best, count > 0, landmarks);
    }
    lmk_tracker *tracker;
    CHECK(lmk_tracker_new(model, &options, &tracker, NULL) == LMK_OK);
    for (int frame = 0; frame < 3; frame++) {
        CHECK(lmk_tracker_update(tracker, image, frame / 20.0, frame < 2 ? BOXES[0] : NULL, boxes, &count, NULL) ==
              LMK_OK);
        lmk_results tracked = new_results(count, landmarks);
        lmk_tracker_results(tracker, &tracked, NULL);
        digest = finish_results(digest, tracked, count, landmarks);
    }
    lmk_tracker_free(tracker);
    return digest;
}

static lmk_model *load(const void *bytes, size_t size, lmk_cpu cpu) {
    lmk_model *model;
    CHECK(lmk_model_load(bytes, size, cpu, &model, NULL) == LMK_OK);
    return model;
}

static int instruction_sets(void) {
    lmk_model *model;
    int count = 1;
    while (lmk_model_load("", 0, (lmk_cpu)(count + 1), &model, NULL) == LMK_DAMAGED) count++;
    return count;
}

/* Prints the status. */
static void fuzz(const void *bytes, size_t size) {
    static uint32_t turn;
    static int sets;
    if (!sets) sets = instruction_sets();
    lmk_model *model;
    lmk_error error = {""};
    lmk_status status = lmk_model_load(bytes, size, (lmk_cpu)(1 + ++turn % sets), &model, &error);
    CHECK((status == LMK_OK) == (model != NULL) && (status == LMK_OK) == !error.message[0]);
    printf("%d\n", status);
    if (!model) return;
    Noise noise = new_noise(25, 21, turn % LAYOUTS, turn);
    use(model, &noise.image, 1);
    free(noise.memory);
    lmk_model_free(model);
}

/* Every instruction set must give the same bits. Prints how many there are, and the digest. */
static void try_inputs(const void *bytes, size_t size) {
    static const int sides[][2] = {{1, 1}, {7, 40}, {8, 3}, {41, 37}, {64, 23}};
    static int turn;
    uint64_t digests[LMK_CPU_AVX512_VNNI] = {0};
    int sets = instruction_sets();
    for (int set = 0; set < sets; set++) {
        lmk_model *model = load(bytes, size, (lmk_cpu)(set + 1));
        for (int i = 0; i < LAYOUTS; i++) {
            const int *side = sides[(i + turn) % COUNT(sides)];
            Noise noise = new_noise(side[0], side[1], i, (uint32_t)(i + turn));
            digests[set] += use(model, &noise.image, i == turn % LAYOUTS ? COUNT(BOXES) : 2);
            free(noise.memory);
        }
        lmk_model_free(model);
        CHECK(digests[set] == digests[0]);
    }
    turn++;
    printf("%d %016llx\n", sets, (unsigned long long)digests[0]);
}

typedef struct {
    const lmk_model *model;
    Noise noise;
    uint64_t expected;
} Job;

static void *repeat(void *given) {
    const Job *job = given;
    for (int i = 0; i < 3; i++) CHECK(use(job->model, &job->noise.image, 2) == job->expected);
    return NULL;
}

/* There are more threads than a model keeps workspaces for. */
static void try_threads(const void *bytes, size_t size) {
    enum { THREADS = 20 };
    lmk_model *model = load(bytes, size, LMK_CPU_BEST);
    Job jobs[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        jobs[i] = (Job){model, new_noise(20 + i, 24, i % LAYOUTS, (uint32_t)i), 0};
        jobs[i].expected = use(model, &jobs[i].noise.image, 2);
    }
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, repeat, &jobs[i]));
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_join(threads[i], NULL));
    for (int i = 0; i < THREADS; i++) free(jobs[i].noise.memory);
    lmk_model_free(model);
    printf("%d\n", THREADS);
}

static lmk_status load_and_track(const void *bytes, size_t size, const lmk_image *image) {
    lmk_model *model;
    lmk_tracker *tracker = NULL;
    size_t count = 0, before = 0;
    lmk_status status = lmk_model_load(bytes, size, LMK_CPU_BEST, &model, NULL);
    if (status == LMK_OK) status = lmk_detect(model, image, NULL, NULL, 0, &count, NULL);
    if (status == LMK_OK) status = lmk_tracker_new(model, NULL, &tracker, NULL);
    for (int frame = 0; frame < 3 && status == LMK_OK; frame++) {
        int64_t ids[2][64] = {{0}};
        lmk_tracker_results(tracker, NULL, ids[0]);
        status =
            lmk_tracker_update(tracker, image, NAN, frame < 2 ? BOXES[0] : NULL, 2 + 3 * (size_t)frame, &before, NULL);
        CHECK(before <= COUNT(ids[0]));
        lmk_tracker_results(tracker, NULL, ids[1]);
        CHECK(status == LMK_OK || !memcmp(ids[0], ids[1], sizeof ids[0]));
    }
    lmk_tracker_free(tracker);
    lmk_model_free(model);
    return status;
}

/* Each allocation fails in turn. Prints how many there are. */
static void try_without_memory(const void *bytes, size_t size) {
    Noise noise = new_noise(60, 50, 0, 1);
    long failed = 0;
    for (;; failed++) {
        allocations_left = failed;
        lmk_status status = load_and_track(bytes, size, &noise.image);
        CHECK(status == (allocations_left < 0 ? LMK_OUT_OF_MEMORY : LMK_OK));
        if (status == LMK_OK) break;
    }
    allocations_left = -1;
    free(noise.memory);
    printf("%ld\n", failed);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    void (*work)(const void *, size_t) = !strcmp(argv[1], "fuzz")      ? fuzz
                                         : !strcmp(argv[1], "inputs")  ? try_inputs
                                         : !strcmp(argv[1], "threads") ? try_threads
                                                                       : try_without_memory;
    for (uint64_t size; fread(&size, sizeof size, 1, stdin) == 1;) {
        char *bytes = malloc(size);
        CHECK(fread(bytes, 1, size, stdin) == size);
        work(bytes, size);
        free(bytes);
    }
    return 0;
}
