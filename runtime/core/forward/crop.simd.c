/* Bands of sixteen crop rows are averaged downward, turned on their side, and averaged across, all in lanes of 16 bits.
 *
 * A mean is its first pixel, plus each step to the next pixel times the share of the square that lies past that step.
 * So however the products round, an even grey stays exactly even.
 */
#include "forward/crop.h"

#include "forward/grey.h"

enum { FEW_STEPS = 3, HELD_ROWS = FEW_STEPS + 1, BAND = CROP_ROW_STEP };

/* Along one axis, crop pixel i begins at the pixel first[i], and its steps have shares[starts[i]] up to
 * shares[starts[i + 1]]. A share is negated, so that a whole one fits in 16 bits, and is stored twice. */
typedef struct {
    int32_t *first, *starts, *shares;
    int fixed;       /* the steps that each has, or 0 if they differ */
    int lowest, end; /* the pixels that any of them reads */
} Taps;

INLINE int32_t share_of(double passed) {
    return (int32_t)(((uint32_t)(int)within(passed + 0.5, 0, 32768) ^ 0x8000) * 0x10001);
}

INLINE void fixed_shares(const int32_t *restrict firsts, double start, double step, double gain, int size, int fixed,
                         int32_t *restrict shares) {
    for (int i = 0; i < size; i++) {
        double passed = (firsts[i] - (start + step * i)) * gain;
        UNROLL for (int j = 0; j < fixed; j++) shares[fixed * (size_t)i + j] = share_of(passed += gain);
    }
}

/* Either each has FEW_STEPS or fewer, or the squares tile the axis and have fewer than `length` in all. */
static void find_taps(Taps *taps, double edge, double step, int size, int length) {
    edge = within(edge, -1e12, 1e12), step = within(step, 0, 1e12);
    double span = step > 1 ? step : 1, start = edge + 0.5 + (step - span) / 2, gain = 32768 / span;
    int fixed = span <= FEW_STEPS && length > FEW_STEPS ? 1 + (span > 1) + (span > 2) : 0, count = 0;
    int32_t *restrict firsts = taps->first, *restrict starts = taps->starts, *restrict shares = taps->shares;
    for (int i = 0; i < size; i++) firsts[i] = (int)within(start + step * i, 0, length - 1 - fixed);
    for (int i = 0; i <= size; i++) starts[i] = fixed * i;
    if (fixed == 1) fixed_shares(firsts, start, step, gain, size, 1, shares);
    else if (fixed == 2) fixed_shares(firsts, start, step, gain, size, 2, shares);
    else if (fixed) fixed_shares(firsts, start, step, gain, size, FEW_STEPS, shares);
    int last = firsts[size - 1] + fixed;
    for (int i = 0; !fixed && i < size; starts[++i] = count) {
        double low = start + step * i, passed = (firsts[i] - low) * gain;
        last = (int)within(step > 1 ? start + step * (i + 1) : low + 1, 0, length - 1);
        for (int pixel = firsts[i]; pixel < last; pixel++) shares[count++] = share_of(passed += gain);
    }
    taps->fixed = fixed, taps->lowest = firsts[0], taps->end = last + 1;
}

INLINE i16x16 add_step(i16x16 mean, i16x16 from, i16x16 to, int32_t share) {
    return (i16x16)((u16x16)mean + (u16x16)multiply_q15((i16x16)((u16x16)from - (u16x16)to), (i16x16)splat_int(share)));
}

/* The last few rows that were read, since neighbouring crop rows share some. */
typedef struct {
    const lmk_image *image, *with_alpha; /* the first is its colours alone, and the second NULL if it has no alpha */
    int left, count, padded;
    int held[HELD_ROWS];
    int16_t *grey;
} Rows;

INLINE const i16x16 *grey_row(Rows *rows, unsigned y) {
    int16_t *grey = rows->grey + y % HELD_ROWS * rows->padded;
    if (rows->held[y % HELD_ROWS] != (int)y) {
        read_grey(rows->image, rows->held[y % HELD_ROWS] = (int)y, rows->left, rows->count, grey);
        if (rows->with_alpha) lay_on_white(rows->with_alpha, (int)y, rows->left, rows->count, grey);
    }
    return (const i16x16 *)grey;
}

INLINE void add_rows(Rows *rows, int first, const int32_t *given, int steps, bool fresh, i16x16 *means) {
    const i16x16 *grey[HELD_ROWS];
    int32_t shares[FEW_STEPS];
    UNROLL for (int i = 0; i <= steps; i++) grey[i] = grey_row(rows, (unsigned)(first + i));
    UNROLL for (int i = 0; i < steps; i++) shares[i] = given[i];
    _Pragma("GCC unroll 2") for (size_t x = 0, end = (size_t)rows->padded / SHORT_LANES; x < end; x++) {
        i16x16 mean = fresh ? grey[0][x] : means[x];
        UNROLL for (int i = 0; i < steps; i++) mean = add_step(mean, grey[i][x], grey[i + 1][x], shares[i]);
        means[x] = mean;
    }
}

static void average_down(Rows *rows, const Taps *down, int row, i16x16 *means) {
    const int32_t *shares = down->shares + down->starts[row];
    int first = down->first[row], steps = down->starts[row + 1] - down->starts[row];
    int done = steps ? (steps - 1) % FEW_STEPS + 1 : 0;
    if (done == 0) add_rows(rows, first, shares, 0, true, means);
    else if (done == 1) add_rows(rows, first, shares, 1, true, means);
    else if (done == 2) add_rows(rows, first, shares, 2, true, means);
    else add_rows(rows, first, shares, FEW_STEPS, true, means);
    for (; done < steps; done += FEW_STEPS) add_rows(rows, first + done, shares + done, FEW_STEPS, false, means);
}

/* Within each half of the vectors: an 8 x 8 square, with its rows as columns. */
INLINE void turn(const i16x16 rows[8], i32x8 columns[8]) {
    UNROLL for (int i = 0; i < 4; i++) {
        i16x16 a = rows[2 * i], b = rows[2 * i + 1];
        columns[i] = (i32x8)SHUFFLE(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 8, 24, 9, 25, 10, 26, 11, 27);
        columns[i + 4] = (i32x8)SHUFFLE(a, b, 4, 20, 5, 21, 6, 22, 7, 23, 12, 28, 13, 29, 14, 30, 15, 31);
    }
    transpose_halves(columns), transpose_halves(columns + 4);
}

static void turn_band(const int16_t *band, size_t padded, int count, i16x16 *restrict columns) {
    for (int x = 0; x < count; x += 8) {
        i16x16 rows[8];
        UNROLL for (int i = 0; i < 8; i++) rows[i] =
            (i16x16)load_halves(band + i * padded + x, band + (i + 8) * padded + x);
        i32x8 turned[8];
        turn(rows, turned);
        UNROLL for (int i = 0; i < 8; i++) columns[x + i] = (i16x16)turned[i];
    }
}

/* With a `fixed` number of steps, there is no loop to set up. Rounding three or more may overshoot the greys. */
INLINE i16x16 crop_column(const i16x16 *columns, const Taps *across, size_t x, int fixed) {
    const i16x16 *source = columns + across->first[x];
    const int32_t *shares = across->shares + (fixed ? fixed * x : (size_t)across->starts[x]);
    i16x16 mean = source[0];
    for (int i = 0, steps = fixed ? fixed : across->starts[x + 1] - across->starts[x]; i < steps; i++)
        mean = add_step(mean, source[i], source[i + 1], shares[i]);
    return fixed == 1 || fixed == 2 ? mean : minimum_short(maximum_short(mean, (i16x16){0}), splat_pair(WHITE, WHITE));
}

INLINE void average_across(const i16x16 *columns, Taps across, size_t width, int fixed, int16_t *restrict out) {
    for (size_t x = 0; x < width; x += 8) {
        i16x16 means[8];
        i32x8 rows[8];
        UNROLL for (int i = 0; i < 8; i++) means[i] =
            (i16x16)computed_now((f32x8)crop_column(columns, &across, x + i, fixed));
        turn(means, rows);
        UNROLL for (int i = 0; i < 8; i++) store_halves(out + i * width + x, out + (i + 8) * width + x, rows[i]);
    }
}

bool SIMD(lmk_crop)(const lmk_image *given, Window window, int width, int height, int16_t *crop, Buffer *scratch) {
    lmk_image image = with_rising_channels(without_alpha(*given));
    Taps across, down;
    Rows rows = {.image = &image, .with_alpha = has_alpha(given) ? given : NULL, .held = {-1, -1, -1, -1}};
    int16_t *band;
    i16x16 *columns;
    int widest = round_up(image.width, SHORT_LANES);
    if (!RESERVE_PARTS(scratch, PART(across.first, width), PART(across.starts, width + 1),
                       PART(across.shares, image.width + (uint64_t)FEW_STEPS * width), PART(down.first, height),
                       PART(down.starts, height + 1), PART(down.shares, image.height + (uint64_t)FEW_STEPS * height),
                       PART(rows.grey, HELD_ROWS * widest), PART(band, BAND * widest), PART(columns, widest)))
        return false;
    find_taps(&across, window.left, window.step, width, image.width);
    find_taps(&down, window.top, window.step, height, image.height);
    rows.left = across.lowest, rows.count = across.end - across.lowest, rows.padded = round_up(rows.count, SHORT_LANES);
    for (int x = 0; x < width; x++) across.first[x] -= across.lowest;
    for (int i = 1; i <= HELD_ROWS; i++) STORE(rows.grey + i * rows.padded - SHORT_LANES, (i16x16){0});

    for (int top = 0; top < height; top += BAND) {
        for (int i = 0; i < BAND; i++) average_down(&rows, &down, top + i, (i16x16 *)(band + i * rows.padded));
        turn_band(band, (size_t)rows.padded, rows.count, columns);
        int16_t *out = crop + (size_t)top * width;
        if (across.fixed == 1) average_across(columns, across, (size_t)width, 1, out);
        else if (across.fixed == 2) average_across(columns, across, (size_t)width, 2, out);
        else if (across.fixed == FEW_STEPS) average_across(columns, across, (size_t)width, FEW_STEPS, out);
        else average_across(columns, across, (size_t)width, 0, out);
    }
    return true;
}
