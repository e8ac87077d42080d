/* Neighbouring points share their gradients. So the frame is cut into pairs of blocks, a block being 2 x 2 pixels, and
 * one sweep downward samples the pairs that some point needs, sums their orientations, and pools each point as soon as
 * its last row is there. Only a few rows are kept at a time, so they stay in the cache. Samples and blocks are
 * rounded to 16 bits.
 */
#include "forward/hog.h"

#include "base/memory.h"
#include "forward/crop.h"
#include "forward/orientations.h"
#include "forward/sampling.h"

enum { BLOCKS = 10, CELLS = 4, PAIRS = BLOCKS / 2 + 1 }; /* of a point; its first block may be a pair's second */
enum { PAIR_WIDTH = 4, SAMPLED_AT_ONCE = 2, SUMMED_AT_ONCE = 4 };
enum { MOST_POINTS = 256, MOST_PAIRS = 64, MOST_ROWS = 256 }; /* in one sweep */
enum { LINE = (MOST_PAIRS + SUMMED_AT_ONCE) * PAIR_WIDTH, HELD_SAMPLE_ROWS = 4, HELD_BLOCK_ROWS = 16, NONE = -1 };
enum { EMPTY_ROWS = 3 };   /* above and below a sweep's, while its steps set in and run out */
enum { LINES_A_TURN = 8 }; /* of weights; about as many as arrive meanwhile */

static const float REACH = 4.25f, FARTHEST = 1e6f;
static const float CELL_GAIN = 1 << 14; /* of what `pool` sums, over the definition's cells */
static const float NOISE_FLOOR = 256 * 0.05f * WHITE / 255;

typedef struct {
    int column, row;    /* its first block */
    float right, below; /* how far past that block it lies */
    int next;           /* another point of the same row, or NONE */
} Place;

/* Of the samples of two pairs, whose upper pixel row is in the low half of each vector. */
typedef struct {
    u32x8 corners[2]; /* of the even samples, and of the odd ones */
    i16x16 down[2], across;
} Plan;

typedef struct {
    Pair blocks[HELD_BLOCK_ROWS * (MOST_PAIRS + SUMMED_AT_ONCE)];
    /* Row r of samples holds the frame's pixel rows 2r - 1 and 2r, from pixel column -1 on. */
    int16_t samples[HELD_SAMPLE_ROWS][2 * LINE];
    u32x8 steps[MOST_PAIRS][2]; /* in x and y, from a row's first pixel to a plan's even samples */
    Plan plans[2][MOST_PAIRS / SAMPLED_AT_ONCE];
    uint64_t begun[BLOCKS + MOST_ROWS], needed[MOST_ROWS + 2 * EMPTY_ROWS]; /* a bit for each pair of a row */
    int first_point[MOST_ROWS];
    Place places[MOST_POINTS];
} Scratch;

_Static_assert(sizeof(Scratch) <= HOG_SCRATCH_SIZE, "callers reserve too little");

/* Along one axis of the crop, where a sweep's pixel (0, 0) lies, and how far the next ones. In 1 / SUBPIXELS of a
 * subpixel, so that adding them up loses nothing. */
typedef struct {
    int64_t start, across, down;
} Axis;

/* A start is held where a row's subpixels still fit in 32 bits. NaN counts as far outside. */
static Axis axis_of(const float map[3], int left, int top) {
    const double unit = (double)SUBPIXELS * SUBPIXELS, farthest = 1 << 14;
    double start = map[0] * (2.0 * left - 1) + map[1] * (2.0 * top - 1) + map[2];
    return (Axis){(int64_t)(within(start, -farthest, farthest) * unit),
                  (int64_t)(within(map[0], -farthest, farthest) * unit),
                  (int64_t)(within(map[1], -farthest, farthest) * unit)};
}

INLINE uint32_t subpixels(int64_t fine) { return (uint32_t)((fine + SUBPIXELS / 2) >> 16); }

static bool is_inside(Axis axis, int width, int height, int size) {
    int64_t wide = width * axis.across, high = height * axis.down, margin = 4 * SUBPIXELS;
    return axis.start + (wide < 0 ? wide : 0) + (high < 0 ? high : 0) > margin &&
           axis.start + (wide > 0 ? wide : 0) + (high > 0 ? high : 0) < ((int64_t)(size - 1) << 32) - margin;
}

static void lay_steps(Axis axis, int pairs, u32x8 *steps) {
    u32x8 lanes = {0};
    UNROLL for (int lane = 0; lane < LANES; lane++) lanes[lane] =
        subpixels(lane % 4 * 2 * axis.across + lane / 4 * axis.down);
    for (int pair = 0; pair < pairs; pair++) steps[2 * pair] = lanes + subpixels(pair * PAIR_WIDTH * axis.across);
}

/* The first pair that is left, which begins a run of this length. */
INLINE size_t take_run(uint64_t *pairs, int length) {
    int pair = __builtin_ctzll(*pairs);
    *pairs &= ~(uint64_t)0 << length << pair;
    return (size_t)pair;
}

/* `starts` are the x and y of a row's first even pixel, and of its first odd one. */
INLINE void plan_run(const u32x8 steps[2], const uint32_t starts[2][2], bool inside, int size, Plan *plan) {
    u32x8 x[2];
    UNROLL for (int i = 0; i < 2; i++) {
        u32x8 y = steps[1] + starts[i][1];
        x[i] = steps[0] + starts[i][0];
        if (!inside) x[i] = into_crop(x[i], size), y = into_crop(y, size);
        plan->corners[i] = corners_of(x[i], y, size), plan->down[i] = fraction_twice(y);
    }
    plan->across = (i16x16)((u16x16)low_halves(x[0], x[1]) >> 1);
}

INLINE void sample_run(const int16_t *crop, int size, const Plan *plan, int16_t *out) {
    u32x8 sides[2];
    UNROLL for (int i = 0; i < 2; i++) {
        const uint32_t *corners = (const uint32_t *)&plan->corners[i];
        sides[i] =
            (u32x8)interpolate_q15(gather_pairs(crop, corners), gather_pairs(crop + size, corners), plan->down[i]);
    }
    i16x16 left = (i16x16)low_halves(sides[0], sides[1]), right = (i16x16)high_halves(sides[0], sides[1]);
    store_halves(out, out + LINE, (i32x8)interpolate_q15(left, right, plan->across));
}

/* Plans the next row, samples this one, and sums the one two above. Sampling waits for loads and the others for
 * arithmetic, so they take turns. Each trails the one before, since a load that spans two recent stores has to wait.
 * With all samples `inside` the crop, none is clamped. */
INLINE void advance(const HogTask *task, const Axis axes[2], bool inside, Scratch *scratch, int row, Pair *blocks,
                    Prefetcher *weights) {
    const int16_t *crop = task->crop;
    int size = task->size;
    const uint64_t *needed = scratch->needed + EMPTY_ROWS + row;
    uint64_t planned = needed[0] | needed[1], sampled = needed[-1] | needed[0], summed = needed[-2];
    uint32_t starts[2][2];
    UNROLL for (int i = 0; i < 4; i++) starts[i / 2][i % 2] =
        subpixels(axes[i % 2].start + 2 * (row + 1) * axes[i % 2].down + i / 2 * axes[i % 2].across);
    Plan *next = scratch->plans[(row + 1) & 1], *plan = scratch->plans[row & 1];
    int16_t *samples = scratch->samples[(unsigned)row % HELD_SAMPLE_ROWS];
    const int16_t *lines[4];
    for (int i = 0; i < 4; i++)
        lines[i] = scratch->samples[(unsigned)(row - 2 + i / 2) % HELD_SAMPLE_ROWS] + i % 2 * LINE;
    do {
        prefetch_lines(weights, LINES_A_TURN);
        UNROLL for (int i = 0; i < SUMMED_AT_ONCE / SAMPLED_AT_ONCE; i++) {
            if (sampled) sample_run(crop, size, plan++, samples + take_run(&sampled, SAMPLED_AT_ONCE) * PAIR_WIDTH);
            if (planned) plan_run(scratch->steps[take_run(&planned, SAMPLED_AT_ONCE)], starts, inside, size, next++);
        }
        if (summed) {
            size_t pair = take_run(&summed, SUMMED_AT_ONCE);
            sum_orientations(lines, pair * PAIR_WIDTH, blocks + pair);
        }
    } while (planned | sampled | summed);
}

/* With a point `t` past its first block, a cell weighs four blocks by 1 - t, 2 - t, 1 + t and t: its window rises over
 * two, and falls over the next two. Across, the weights sum to exactly 2^15, so an empty cell stays exactly empty.
 * Two rows of blocks begin a row of cells, and end the one before, unless that has no `roots`. */
INLINE void pool_rows(const Pair *blocks, int width, Place place, int row, i16x16 rising, i16x16 falling,
                      f32x8 begun[CELLS], f32x8 *roots, f32x8 *total) {
    size_t odd = (unsigned)place.column % 2;
    u32x8 risen[2] = {0};
    f32x8 cells[CELLS];
    UNROLL for (size_t i = 0; i <= CELLS; i++) {
        f32x8 across[2];
        UNROLL for (int j = 0; j < 2; j++) {
            const Pair *line = blocks + (unsigned)(place.row + 2 * row + j) % HELD_BLOCK_ROWS * width;
            i16x16 two = (i16x16)blend_halves((u32x8)line[i + odd], (u32x8)line[i]);
            across[j] = to_float((i32x8)add_dot_pairs(risen[j], two, falling));
            risen[j] = add_dot_pairs((u32x8)splat_int(1 << 30), two, rising);
        }
        if (!i) continue;
        f32x8 both = across[0] + across[1], moved = both * place.below;
        if (roots) roots[i - 1] = square_root(cells[i - 1] = begun[i - 1] + (moved + across[0]));
        begun[i - 1] = computed_now((both - moved) + across[1]);
    }
    if (roots) *total += (cells[0] + cells[1]) + (cells[2] + cells[3]);
}

/* The loop stays rolled, since V8 would do all its loads first. */
static void pool(const Pair *blocks, int width, Place place, int16_t *features) {
    enum { ONE = 1 << 13 };
    int t = (int)(place.right * ONE + 0.5f), turned = place.column % 2 * ONE; /* each two blocks then change places */
    i16x16 rising = splat_pair(ONE - t + turned, 2 * ONE - t - turned), falling = splat_pair(2 * ONE, 2 * ONE) - rising;
    f32x8 roots[CELLS * CELLS], begun[CELLS], total = {0};
    blocks += (unsigned)place.column / 2;
    pool_rows(blocks, width, place, 0, rising, falling, begun, NULL, &total);
    _Pragma("GCC unroll 1") for (int row = 1; row <= CELLS; row++)
        pool_rows(blocks, width, place, row, rising, falling, begun, roots + (row - 1) * CELLS, &total);
    f32x8 lengths = {1, 1.41421356f, 1, 1.41421356f, 1, 1.41421356f, 1, 1.41421356f};
    float sum = sum_of_lanes(total * lengths) + CELL_GAIN * NOISE_FLOOR;
    f32x8 gains = square_root(lengths) * (FEATURE_ONE / __builtin_sqrtf(sum));
    UNROLL for (int i = 0; i < CELLS * CELLS; i += 2) STORE(
        features + i * LANES, low_halves((u32x8)(roots[i] * gains + ROUNDER), (u32x8)(roots[i + 1] * gains + ROUNDER)));
}

static float in_blocks(float value) {
    return (value > -FARTHEST ? value < FARTHEST ? value : FARTHEST : -FARTHEST) / 2 - REACH;
}

/* Takes as many points from `start` on as fit in one sweep, and returns their number. */
static int sweep(HogTask *task, Scratch *scratch, size_t start) {
    int count = 0, left = INT32_MAX, top = INT32_MAX, right = INT32_MIN, bottom = INT32_MIN;
    for (; count < MOST_POINTS && start + count < (size_t)task->count; count++) {
        float x = in_blocks(task->points[2 * (start + count)]), y = in_blocks(task->points[2 * (start + count) + 1]);
        int column = (int)x - (x < (float)(int)x), row = (int)y - (y < (float)(int)y);
        int across = max_int(right, column) - min_int(left, column), down = max_int(bottom, row) - min_int(top, row);
        if (across / 2 + PAIRS > MOST_PAIRS || down + BLOCKS >= MOST_ROWS) break;
        left = min_int(left, column), right = max_int(right, column), top = min_int(top, row),
        bottom = max_int(bottom, row);
        scratch->places[count] = (Place){column, row, x - (float)column, y - (float)row, NONE};
    }
    int pairs = (right - left) / 2 + PAIRS, width = pairs + SUMMED_AT_ONCE - 1, height = bottom - top + BLOCKS;
    for (int row = 0; row < height + BLOCKS; row++) scratch->begun[row] = 0;
    for (int row = 0; row < height; row++) scratch->first_point[row] = NONE;
    for (int point = 0; point < count; point++) {
        Place *place = &scratch->places[point];
        place->column -= left, place->row -= top;
        scratch->begun[place->row + BLOCKS - 1] |= (uint64_t)((1 << PAIRS) - 1) << place->column / 2;
        place->next = scratch->first_point[place->row], scratch->first_point[place->row] = point;
    }
    uint64_t *needed = scratch->needed + EMPTY_ROWS;
    for (int i = 0; i < EMPTY_ROWS; i++) needed[-1 - i] = needed[height + i] = 0;
    for (int row = 0; row < height; row++) {
        uint64_t any = 0;
        UNROLL for (int i = 0; i < BLOCKS; i++) any |= scratch->begun[row + i];
        needed[row] = any;
    }

    Axis axes[2];
    bool inside = true;
    for (int i = 0; i < 2; i++) {
        axes[i] = axis_of(task->frame + 3 * i, left, top);
        inside &= is_inside(axes[i], (pairs + SAMPLED_AT_ONCE - 1) * PAIR_WIDTH, 2 * height + 1, task->size);
        lay_steps(axes[i], pairs, &scratch->steps[0][i]);
    }
    Prefetcher weights = task->weights;
    for (int row = -1; row <= height + 1; row++) {
        Pair *blocks = scratch->blocks + (unsigned)(row - 2) % HELD_BLOCK_ROWS * width;
        if (inside) advance(task, axes, true, scratch, row, blocks, &weights);
        else advance(task, axes, false, scratch, row, blocks, &weights);
        if (row < BLOCKS + 1) continue;
        for (int point = scratch->first_point[row - BLOCKS - 1]; point != NONE; point = scratch->places[point].next) {
            prefetch_lines(&weights, LINES_A_TURN);
            pool(scratch->blocks, width, scratch->places[point], task->features + (start + point) * FEATURES);
        }
    }
    task->weights = weights;
    return count;
}

void SIMD(lmk_hog)(HogTask *task, void *scratch) {
    for (size_t done = 0; done < (size_t)task->count;) done += sweep(task, scratch, done);
}
