/* Vectors of eight lanes, in the vector extensions of Clang and GCC.
 *
 * They fill one register of AVX2, and two of SSE2, NEON or WebAssembly. The few operations that C cannot spell have an
 * intrinsic for each set, and a plain loop that defines them. Every set gives the same bits, so nothing here fuses a
 * multiplication with an addition, or estimates a reciprocal.
 */
#ifndef LMK_VECTOR_H
#define LMK_VECTOR_H

#include <stdint.h>
#include <string.h>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#elif defined(__wasm_simd128__)
#include <wasm_simd128.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define SHUFFLE __builtin_shufflevector
#define CONVERT __builtin_convertvector

enum { LANES = 8, SHORT_LANES = 16 }; /* of 32 bits, and of 16 */

typedef float f32x8 __attribute__((vector_size(32)));
typedef int32_t i32x8 __attribute__((vector_size(32)));
typedef uint32_t u32x8 __attribute__((vector_size(32)));
typedef int16_t i16x16 __attribute__((vector_size(32)));
typedef uint16_t u16x16 __attribute__((vector_size(32)));
typedef uint8_t u8x32 __attribute__((vector_size(32)));
typedef float f32x4 __attribute__((vector_size(16)));
typedef float f32x2 __attribute__((vector_size(8)));
typedef int32_t i32x4 __attribute__((vector_size(16)));
typedef uint32_t u32x4 __attribute__((vector_size(16)));
typedef int16_t i16x8 __attribute__((vector_size(16)));
typedef uint8_t u8x16 __attribute__((vector_size(16)));
typedef uint8_t u8x8 __attribute__((vector_size(8)));

/* From and to any address, aligned or not. */
#define LOAD(type, address)                                                                                            \
    __extension__({                                                                                                    \
        type loaded_;                                                                                                  \
        memcpy(&loaded_, address, sizeof loaded_);                                                                     \
        loaded_;                                                                                                       \
    })
#define STORE(address, vector)                                                                                         \
    do {                                                                                                               \
        __typeof__(vector) stored_ = (vector);                                                                         \
        memcpy(address, &stored_, sizeof stored_);                                                                     \
    } while (0)

#define LOW(vector) SHUFFLE((i32x8)(vector), (i32x8)(vector), 0, 1, 2, 3)
#define HIGH(vector) SHUFFLE((i32x8)(vector), (i32x8)(vector), 4, 5, 6, 7)
#define JOIN(type, low, high) ((type)SHUFFLE((i32x4)(low), (i32x4)(high), 0, 1, 2, 3, 4, 5, 6, 7))
/* An intrinsic of 128 bits, on each half of two vectors. */
#define BY_HALVES(result, intrinsic, type, a, b)                                                                       \
    JOIN(result, intrinsic((type)LOW(a), (type)LOW(b)), intrinsic((type)HIGH(a), (type)HIGH(b)))

INLINE f32x8 load(const float *address) { return LOAD(f32x8, address); }
INLINE void store(float *address, f32x8 vector) { STORE(address, vector); }
/* Start bringing a byte into the cache. Any offset is safe. */
INLINE void prefetch(const void *start, size_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)start + offset));
}

INLINE f32x8 splat(float x) { return (f32x8){x, x, x, x, x, x, x, x}; }
INLINE i32x8 splat_int(int32_t x) {
#if defined(__wasm_simd128__)
    /* V8 would build a constant anew at each use, and keeps a variable in a register */
    if (__builtin_constant_p(x)) __asm__("" : "+r"(x));
#endif
    return (i32x8){x, x, x, x, x, x, x, x};
}
INLINE i16x16 splat_pair(int first, int second) {
    return (i16x16)splat_int((int32_t)((uint16_t)first | (uint32_t)second << 16));
}
INLINE f32x8 lane_numbers(void) { return (f32x8){0, 1, 2, 3, 4, 5, 6, 7}; }
INLINE f32x8 to_float(i32x8 x) { return CONVERT(x, f32x8); }
INLINE i32x8 truncated(f32x8 x) { return CONVERT(x, i32x8); }
INLINE f32x8 absolute(f32x8 x) { return (f32x8)((i32x8)x & INT32_MAX); }
INLINE f32x8 choose(i32x8 mask, f32x8 yes, f32x8 no) { return (f32x8)((mask & (i32x8)yes) | (~mask & (i32x8)no)); }

/* Adding this to a float of up to 22 bits rounds it, and leaves the whole number in the sum's lowest bits. */
static const float ROUNDER = 12582912.0f;

/* The same as `truncated` up to 22 bits, and quicker in WebAssembly, whose conversion must saturate. */
INLINE i32x8 truncated_small(f32x8 x) {
#if defined(__wasm_simd128__)
    return (i32x8)((u32x8)(__builtin_elementwise_trunc(x) + ROUNDER) - (u32x8)splat(ROUNDER));
#else
    return truncated(x);
#endif
}

/* The low half of each lane of `a`, followed by the high half of that of `b`. */
INLINE u32x8 blend_halves(u32x8 a, u32x8 b) {
    return (u32x8)SHUFFLE((u16x16)a, (u16x16)b, 0, 17, 2, 19, 4, 21, 6, 23, 8, 25, 10, 27, 12, 29, 14, 31);
}
INLINE u32x8 low_halves(u32x8 a, u32x8 b) { return blend_halves(a, b << 16); }
INLINE u32x8 high_halves(u32x8 a, u32x8 b) { return blend_halves(a >> 16, b); }

/* Within each half. */
INLINE u16x16 evens_first(u16x16 x) {
#if defined(__wasm_simd128__)
    v128_t picks = wasm_u8x16_make(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    __asm__("" : "+r"(picks)); /* V8 would build a shuffle's mask anew at each use */
    return JOIN(u16x16, wasm_i8x16_swizzle((v128_t)LOW(x), picks), wasm_i8x16_swizzle((v128_t)HIGH(x), picks));
#else
    return SHUFFLE(x, x, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
#endif
}

/* Keeps the compiler from regrouping a chain of additions into a tree, whose terms would not fit in the registers. */
INLINE u32x8 in_order(u32x8 sums) {
#if defined(__AVX2__)
    __asm__("" : "+x"(sums));
#endif
    return sums;
}

/* Has `x` computed before any later load. V8 would do all of a loop's loads first, and run out of registers. */
INLINE f32x8 computed_now(f32x8 x) {
#if defined(__wasm_simd128__)
    __attribute__((unused)) volatile f32x8 stored = x;
#endif
    return x;
}

/* Where `a` is NaN, these two give `b`, which must be a number. */
INLINE f32x8 maximum(f32x8 a, f32x8 b) {
#if defined(__AVX2__)
    return _mm256_max_ps(a, b);
#elif defined(__SSE2__)
    return BY_HALVES(f32x8, _mm_max_ps, __m128, a, b);
#elif defined(__aarch64__)
    return BY_HALVES(f32x8, vmaxnmq_f32, float32x4_t, a, b);
#elif defined(__wasm_simd128__)
    return BY_HALVES(f32x8, wasm_f32x4_pmax, v128_t, b, a);
#else
    return choose(a > b, a, b);
#endif
}

INLINE f32x8 minimum(f32x8 a, f32x8 b) {
#if defined(__AVX2__)
    return _mm256_min_ps(a, b);
#elif defined(__SSE2__)
    return BY_HALVES(f32x8, _mm_min_ps, __m128, a, b);
#elif defined(__aarch64__)
    return BY_HALVES(f32x8, vminnmq_f32, float32x4_t, a, b);
#elif defined(__wasm_simd128__)
    return BY_HALVES(f32x8, wasm_f32x4_pmin, v128_t, b, a);
#else
    return choose(a < b, a, b);
#endif
}

/* NaN becomes `low`. */
INLINE f32x8 clamp(f32x8 x, float low, float high) { return minimum(maximum(x, splat(low)), splat(high)); }

/* The same for one number. */
INLINE double within(double x, double low, double high) {
    x = x > low ? x : low;
    return x < high ? x : high;
}

INLINE i32x8 maximum_int(i32x8 a, i32x8 b) {
#if defined(__clang__)
    return __builtin_elementwise_max(a, b);
#else
    return ((a > b) & a) | ((a <= b) & b);
#endif
}

INLINE i32x8 minimum_int(i32x8 a, i32x8 b) {
#if defined(__clang__)
    return __builtin_elementwise_min(a, b);
#else
    return ((a < b) & a) | ((a >= b) & b);
#endif
}

INLINE i16x16 maximum_short(i16x16 a, i16x16 b) {
#if defined(__clang__)
    return __builtin_elementwise_max(a, b);
#else
    return ((a > b) & a) | ((a <= b) & b);
#endif
}

INLINE i16x16 minimum_short(i16x16 a, i16x16 b) {
#if defined(__clang__)
    return __builtin_elementwise_min(a, b);
#else
    return ((a < b) & a) | ((a >= b) & b);
#endif
}

/* A half is rounded up. */
INLINE u16x16 average(u16x16 a, u16x16 b) {
#if defined(__AVX2__)
    return (u16x16)_mm256_avg_epu16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    return BY_HALVES(u16x16, _mm_avg_epu16, __m128i, a, b);
#elif defined(__aarch64__)
    return BY_HALVES(u16x16, vrhaddq_u16, uint16x8_t, a, b);
#elif defined(__wasm_simd128__)
    return BY_HALVES(u16x16, wasm_u16x8_avgr, v128_t, a, b);
#else
    return (a | b) - ((a ^ b) >> 1);
#endif
}

INLINE f32x8 square_root(f32x8 x) {
#if defined(__clang__)
    return __builtin_elementwise_sqrt(x);
#else
    for (int lane = 0; lane < LANES; lane++) x[lane] = __builtin_sqrtf(x[lane]);
    return x;
#endif
}

INLINE float sum_of_lanes(f32x8 x) {
    f32x4 half = (f32x4)LOW(x) + (f32x4)HIGH(x);
    half += SHUFFLE(half, half, 2, 3, 0, 1);
    return half[0] + half[1];
}

INLINE float largest_lane(f32x8 x) {
    x = maximum(x, SHUFFLE(x, x, 4, 5, 6, 7, 0, 1, 2, 3));
    x = maximum(x, SHUFFLE(x, x, 2, 3, 0, 1, 6, 7, 4, 5));
    return maximum(x, SHUFFLE(x, x, 1, 0, 3, 2, 5, 4, 7, 6))[0];
}

/* A bit for each lane of a comparison's result, the first lane lowest. */
INLINE unsigned mask_bits(i32x8 mask) {
#if defined(__AVX2__)
    return (unsigned)_mm256_movemask_ps((__m256)mask);
#elif defined(__SSE2__)
    return (unsigned)(_mm_movemask_ps((__m128)LOW(mask)) | _mm_movemask_ps((__m128)HIGH(mask)) << 4);
#elif defined(__aarch64__)
    mask &= (i32x8){1, 2, 4, 8, 16, 32, 64, 128};
    return (unsigned)vaddvq_s32((int32x4_t)(LOW(mask) | HIGH(mask)));
#elif defined(__wasm_simd128__)
    return wasm_i32x4_bitmask((v128_t)LOW(mask)) | wasm_i32x4_bitmask((v128_t)HIGH(mask)) << 4;
#else
    unsigned bits = 0;
    for (int lane = 0; lane < LANES; lane++) bits |= (mask[lane] & 1u) << lane;
    return bits;
#endif
}

#if defined(__aarch64__)
INLINE int32x4_t neon_dot_pairs(int16x8_t a, int16x8_t b) {
    return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}
#endif

/* In each lane, the dot product of two pairs of int16. */
INLINE u32x8 dot_pairs(i16x16 a, i16x16 b) {
#if defined(__AVX2__)
    return (u32x8)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    return BY_HALVES(u32x8, _mm_madd_epi16, __m128i, a, b);
#elif defined(__aarch64__)
    return BY_HALVES(u32x8, neon_dot_pairs, int16x8_t, a, b);
#elif defined(__wasm_simd128__)
    return BY_HALVES(u32x8, wasm_i32x4_dot_i16x8, v128_t, a, b);
#else
    u32x8 sums;
    for (int lane = 0; lane < LANES; lane++)
        sums[lane] = (uint32_t)(a[2 * lane] * b[2 * lane]) + (uint32_t)(a[2 * lane + 1] * b[2 * lane + 1]);
    return sums;
#endif
}

/* It wraps around. */
INLINE u32x8 add_dot_pairs(u32x8 sums, i16x16 a, i16x16 b) {
#if defined(LMK_BUILD_AVX512_VNNI)
    return (u32x8)_mm256_dpwssd_epi32((__m256i)sums, (__m256i)a, (__m256i)b);
#else
    return sums + dot_pairs(a, b);
#endif
}

/* a * b / 2^15, rounded. They must not both be -2^15. */
INLINE i16x16 multiply_q15(i16x16 a, i16x16 b) {
#if defined(__AVX2__)
    return (i16x16)_mm256_mulhrs_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    u16x16 high = BY_HALVES(u16x16, _mm_mulhi_epi16, __m128i, a, b), low = (u16x16)a * (u16x16)b;
    return (i16x16)(high + high + average(low >> 14, (u16x16){0}));
#elif defined(__aarch64__)
    return BY_HALVES(i16x16, vqrdmulhq_s16, int16x8_t, a, b);
#elif defined(__wasm_simd128__)
    return BY_HALVES(i16x16, wasm_i16x8_q15mulr_sat, v128_t, a, b);
#else
    for (int lane = 0; lane < 2 * LANES; lane++) a[lane] = (int16_t)((a[lane] * b[lane] + (1 << 14)) >> 15);
    return a;
#endif
}

/* From `from` toward `to`, by a share of 2^15. Their difference must fit. */
INLINE i16x16 interpolate_q15(i16x16 from, i16x16 to, i16x16 share) {
    return (i16x16)((u16x16)from + (u16x16)multiply_q15((i16x16)((u16x16)to - (u16x16)from), share));
}

/* Within each half of the vectors: the four lanes of `a`, and then those of `b`. They must fit in 16 bits. */
INLINE i16x16 narrow_halves(i32x8 a, i32x8 b) {
#if defined(__AVX2__)
    return (i16x16)_mm256_packs_epi32((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    return BY_HALVES(i16x16, _mm_packs_epi32, __m128i, a, b);
#elif defined(__wasm_simd128__)
    return BY_HALVES(i16x16, wasm_i16x8_narrow_i32x4, v128_t, a, b);
#else
    return SHUFFLE((i16x16)a, (i16x16)b, 0, 2, 4, 6, 16, 18, 20, 22, 8, 10, 12, 14, 24, 26, 28, 30);
#endif
}

/* Within each half of the vectors: a 4 x 4 square, with its rows as columns. */
INLINE void transpose_halves(i32x8 rows[4]) {
    i32x8 a = SHUFFLE(rows[0], rows[1], 0, 8, 1, 9, 4, 12, 5, 13);
    i32x8 b = SHUFFLE(rows[0], rows[1], 2, 10, 3, 11, 6, 14, 7, 15);
    i32x8 c = SHUFFLE(rows[2], rows[3], 0, 8, 1, 9, 4, 12, 5, 13);
    i32x8 d = SHUFFLE(rows[2], rows[3], 2, 10, 3, 11, 6, 14, 7, 15);
    rows[0] = SHUFFLE(a, c, 0, 1, 8, 9, 4, 5, 12, 13);
    rows[1] = SHUFFLE(a, c, 2, 3, 10, 11, 6, 7, 14, 15);
    rows[2] = SHUFFLE(b, d, 0, 1, 8, 9, 4, 5, 12, 13);
    rows[3] = SHUFFLE(b, d, 2, 3, 10, 11, 6, 7, 14, 15);
}

INLINE i32x8 load_halves(const void *low, const void *high) { return JOIN(i32x8, LOAD(i32x4, low), LOAD(i32x4, high)); }
INLINE void store_halves(void *low, void *high, i32x8 vector) {
    STORE(low, LOW(vector));
    STORE(high, HIGH(vector));
}

#endif
