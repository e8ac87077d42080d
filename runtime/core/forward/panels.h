/* The inner loops of a layer: one panel of weights, times the rounded inputs of up to BATCH instances. */
#ifndef LMK_PANELS_H
#define LMK_PANELS_H

#include "base/vector.h"
#include "forward/layers.h"

enum { AHEAD = 2048 }; /* bytes; the hardware stops prefetching at the end of each page */

/* One instance's rounded inputs. */
typedef struct {
    float unit;   /* what 1 stands for */
    uint32_t sum; /* of them all */
} Rounding;

#if !defined(LMK_BUILD_AVX512_VNNI)

#if defined(__AVX2__) || defined(__aarch64__)
enum { PAIRS_A_TURN = BATCH }; /* whose weights and sums fit in the registers */
#else
enum { PAIRS_A_TURN = 2 };
#endif

INLINE i16x16 pair_of(const int16_t *inputs) { return (i16x16)splat_int(LOAD(int32_t, inputs)); }

/* An int16 that holds two weights is 256 * high + low + 128. Its products are summed as they are, and those of `high`
 * alone, which leaves those of `low` as a difference. That spares widening the bytes, and wrapping does it no harm. */
INLINE void int8_panel(const i16x16 *weights, const int16_t *inputs, size_t stride, int length,
                       const Rounding *roundings, int count, f32x8 sums[][2]) {
    u32x8 both[BATCH] = {0}, high[BATCH] = {0};
    for (int i = 0; i < length; i += 2 * PAIRS_A_TURN, weights += PAIRS_A_TURN) {
        UNROLL for (int j = 0; j < PAIRS_A_TURN; j += 2) prefetch(weights + j, AHEAD);
        UNROLL for (int j = 0; j < PAIRS_A_TURN; j++) {
            i16x16 packed = weights[j], upper = packed >> 8;
            UNROLL for (int n = 0; n < count; n++) {
                i16x16 pair = pair_of(inputs + n * stride + i + 2 * j);
                int chain = count == 1 ? j : n; /* each addition waits for the one before */
                both[chain] = in_order(add_dot_pairs(both[chain], packed, pair));
                high[chain] = in_order(add_dot_pairs(high[chain], upper, pair));
            }
        }
    }
    if (count == 1) {
        UNROLL for (int j = 1; j < PAIRS_A_TURN; j++) both[0] += both[j], high[0] += high[j];
    }
    UNROLL for (int n = 0; n < count; n++) {
        sums[n][0] = to_float((i32x8)(both[n] - (high[n] << 8) - 128 * roundings[n].sum));
        sums[n][1] = to_float((i32x8)high[n]);
    }
}

/* Two products of int16 fill an int32, so the sums are floats. */
INLINE void int16_panel(const i16x16 *weights, const int16_t *inputs, size_t stride, int length, int count,
                        f32x8 sums[][2]) {
    UNROLL for (int n = 0; n < count; n++) sums[n][0] = sums[n][1] = splat(0);
    for (int i = 0; i < length; i += 2, weights += 2) {
        prefetch(weights, AHEAD);
        UNROLL for (int n = 0; n < count; n++) {
            i16x16 pair = pair_of(inputs + n * stride + i);
            UNROLL for (int j = 0; j < 2; j++) sums[n][j] += to_float((i32x8)dot_pairs(weights[j], pair));
        }
    }
}

#else /* the same sums, a cache line at a time */

INLINE void split(__m512 sums, f32x8 halves[2]) {
    halves[0] = _mm512_castps512_ps256(sums), halves[1] = _mm512_extractf32x8_ps(sums, 1);
}

INLINE void int8_panel(const i16x16 *weights, const int16_t *inputs, size_t stride, int length,
                       const Rounding *roundings, int count, f32x8 sums[][2]) {
    enum { LINES = INPUT_STEP * PANEL / CACHE_LINE };
    const int chains = count == 1 ? 4 : 2; /* of sums, since each addition waits for its multiplication */
    __m512i both[BATCH][LINES] = {0}, high[BATCH][LINES] = {0};
    for (int i = 0; i < length; i += INPUT_STEP) {
        UNROLL for (int j = 0; j < LINES; j++, weights += 2) {
            prefetch(weights, AHEAD);
            __m512i packed = _mm512_load_si512(weights), upper = _mm512_srai_epi16(packed, 8);
            UNROLL for (int n = 0; n < count; n++) {
                __m512i pairs = _mm512_set1_epi64(LOAD(int64_t, inputs + n * stride + i + 4 * j));
                both[n][j % chains] = _mm512_dpwssd_epi32(both[n][j % chains], packed, pairs);
                high[n][j % chains] = _mm512_dpwssd_epi32(high[n][j % chains], upper, pairs);
            }
        }
    }
    __m512i even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    __m512i odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
    UNROLL for (int n = 0; n < count; n++) {
        __m512i low = both[n][0], upper = high[n][0];
        UNROLL for (int j = 1; j < chains; j++) low = _mm512_add_epi32(low, both[n][j]),
                                                upper = _mm512_add_epi32(upper, high[n][j]);
        low = _mm512_sub_epi32(low, _mm512_slli_epi32(upper, 8));
        __m512i all =
            _mm512_add_epi32(_mm512_permutex2var_epi32(low, even, upper), _mm512_permutex2var_epi32(low, odd, upper));
        all = _mm512_mask_sub_epi32(all, 0xFF, all, _mm512_set1_epi32((int32_t)(128 * roundings[n].sum)));
        split(_mm512_cvtepi32_ps(all), sums[n]);
    }
}

INLINE void int16_panel(const i16x16 *weights, const int16_t *inputs, size_t stride, int length, int count,
                        f32x8 sums[][2]) {
    __m512 totals[BATCH] = {0};
    for (int i = 0; i < length; i += 2, weights += 2) {
        prefetch(weights, AHEAD);
        UNROLL for (int n = 0; n < count; n++) {
            __m512i pair = _mm512_set1_epi32(LOAD(int32_t, inputs + n * stride + i));
            totals[n] += _mm512_cvtepi32_ps(_mm512_madd_epi16(_mm512_load_si512(weights), pair));
        }
    }
    UNROLL for (int n = 0; n < count; n++) split(totals[n], sums[n]);
}

#endif
#endif
