/* From samples to blocks: each gradient is split between two of eight orientations, and summed over 2 x 2 pixels.
 *
 * A gradient's diagonal share is the smaller of its two components, and what is left of the larger goes to its axis.
 * Lanes that no point needs hold anything, and may wrap.
 */
#ifndef LMK_ORIENTATIONS_H
#define LMK_ORIENTATIONS_H

#include "base/vector.h"

/* Two blocks side by side, with a lane for each orientation. Each number is half of a block's sum, less 2^15. */
typedef i16x16 Pair;

INLINE u16x16 gradients(const int16_t *from, const int16_t *to) {
    return evens_first(LOAD(u16x16, to) - LOAD(u16x16, from));
}

/* This adds up the whole components, in the axes' places. */
INLINE void add_gradients(u16x16 dx, u16x16 dy, u16x16 sums[8]) {
    i16x16 east = maximum_short((i16x16)dx, (i16x16){0}), south = maximum_short((i16x16)dy, (i16x16){0});
    i16x16 axes[4] = {east, south, (i16x16)((u16x16)east - dx), (i16x16)((u16x16)south - dy)};
    UNROLL for (int i = 0; i < 4; i++) {
        sums[2 * i] += (u16x16)axes[i];
        sums[2 * i + 1] += (u16x16)minimum_short(axes[i], axes[(i + 1) % 4]);
    }
}

/* Four pairs, from the 18 samples that begin at `x` in each of four lines. */
INLINE void sum_orientations(const int16_t *const lines[4], size_t x, Pair *pairs) {
    u16x16 sums[8] = {0};
    UNROLL for (int i = 1; i <= 2; i++) add_gradients(gradients(lines[i] + x, lines[i] + x + 2),
                                                      gradients(lines[i - 1] + x + 1, lines[i + 1] + x + 1), sums);
    UNROLL for (int i = 0; i < 8; i += 2) sums[i] -= sums[i + 1] + sums[(i + 7) % 8];
    i32x8 twos[4], fours[4]; /* orientations of each pair */
    UNROLL for (int i = 0; i < 4; i++) {
        i32x8 a = (i32x8)sums[2 * i], b = (i32x8)sums[2 * i + 1];
        twos[i] = (i32x8)(average((u16x16)SHUFFLE(a, b, 0, 8, 1, 9, 4, 12, 5, 13),
                                  (u16x16)SHUFFLE(a, b, 2, 10, 3, 11, 6, 14, 7, 15)) ^
                          (u16x16)splat_pair(0x8000, 0x8000));
    }
    UNROLL for (int i = 0; i < 4; i += 2) {
        fours[i] = SHUFFLE(twos[i], twos[i + 1], 0, 1, 8, 9, 4, 5, 12, 13);
        fours[i + 1] = SHUFFLE(twos[i], twos[i + 1], 2, 3, 10, 11, 6, 7, 14, 15);
    }
    UNROLL for (int i = 0; i < 2; i++) {
        pairs[i] = JOIN(Pair, LOW(fours[i]), LOW(fours[i + 2]));
        pairs[i + 2] = JOIN(Pair, HIGH(fours[i]), HIGH(fours[i + 2]));
    }
}

#endif
