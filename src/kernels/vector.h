/* The vector operations that kernels are written in: one instruction set's header, and what can be
 * built from it.
 *
 * A kernel's register tile is an INLINE function whose `const int` parameters are constants at
 * every call, so that its UNROLLED loops vanish and its arrays become registers. */
#pragma once

#include <math.h>
#include <string.h>

#include "kernels/kernels.h"

#if defined(__SANITIZE_ADDRESS__) /* Instrumenting every unrolled copy takes minutes. */
#define INLINE static inline
#define UNROLLED
#else
#define INLINE [[gnu::always_inline]] static inline
#define UNROLLED _Pragma("GCC unroll 32")
#endif

#include SIMD_HEADER

typedef float UnalignedVec __attribute__((vector_size(sizeof(Vec)), aligned(4)));
typedef uint32_t VecBits __attribute__((vector_size(sizeof(Vec))));

INLINE Vec vec_load(const float *from) { return *(const UnalignedVec *)from; }
INLINE void vec_store(float *to, Vec v) { *(UnalignedVec *)to = v; }

/* For a pointer to what a loop reads. Else the compiler holds all of it in registers, and spills.
 */
#define READ_AFRESH(pointer) __asm__("" : "+r"(pointer))

#ifdef REGISTER_CONSTRAINT
#define KEEP_IN_REGISTER(v) __asm__("" : REGISTER_CONSTRAINT(v))
#else
#define KEEP_IN_REGISTER(v) (void)(v)
#endif

/* For a vector that is used several times. On x86 the compiler would load it anew for each use. */
INLINE Vec vec_load_once(const float *from) {
    Vec v = vec_load(from);
    KEEP_IN_REGISTER(v);
    return v;
}

#ifndef HAS_PARTIAL_VECTORS
[[gnu::noinline]] static void copy_lanes(float *to, const float *from, size_t count) {
    memcpy(to, from, count * sizeof(float));
}

INLINE Vec vec_load_partial(const float *from, size_t count) {
    float lanes[LANES] = {};
    copy_lanes(lanes, from, count);
    return vec_load(lanes);
}

INLINE void vec_store_partial(float *to, Vec v, size_t count) {
    float lanes[LANES];
    vec_store(lanes, v);
    copy_lanes(to, lanes, count);
}
#endif

/* At most `count` lanes; the others load as zero. */
INLINE Vec vec_load_first(const float *from, size_t count) {
    return __builtin_expect(count >= LANES, 1) ? vec_load(from) : vec_load_partial(from, count);
}

INLINE void vec_store_first(float *to, Vec v, size_t count) {
    if (__builtin_expect(count >= LANES, 1))
        vec_store(to, v);
    else
        vec_store_partial(to, v, count);
}

static const float COUNTING[32] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                   16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};

/* The lanes whose whole number is in [0, limit). */
INLINE Mask vec_within(Vec v, int limit) {
    return mask_and(vec_less(vec_splat(-1), v), vec_less(v, vec_splat((float)limit)));
}

INLINE Vec vec_load_evens_mixed(const float *from) {
    return vec_evens_mixed(vec_load(from), vec_load(from + LANES));
}

/* Lane i is from[i * stride] where the mask is set, which it is somewhere, and anything elsewhere.
 * This is the load that needs PLANE_MARGIN. */
INLINE Vec vec_load_strided(const float *from, int stride, Mask mask) {
    if (stride == 1)
        return vec_load(from);
    if (stride == 2)
        return vec_unmix(vec_load_evens_mixed(from));
    float lanes[LANES] = {};
    for (unsigned bits = mask_bits(mask); bits; bits &= bits - 1)
        lanes[__builtin_ctz(bits)] = from[(ptrdiff_t)__builtin_ctz(bits) * stride];
    return vec_load(lanes);
}

/* NaN stays NaN. */
INLINE Vec vec_clamp(Vec v, Clamp clamp) {
    return vec_min(vec_splat(clamp.high), vec_max(vec_splat(clamp.low), v));
}

/* Minima and maxima compete with products for the CPU, so a tile skips those that do nothing. */
INLINE void vec_clamp_all(Vec *v, const int count, const Clamp *clamp) {
    if (clamp->low > -INFINITY) {
        UNROLLED
        for (int i = 0; i < count; i++)
            v[i] = vec_max(vec_splat(clamp->low), v[i]);
    }
    if (clamp->high < INFINITY) {
        UNROLLED
        for (int i = 0; i < count; i++)
            v[i] = vec_min(vec_splat(clamp->high), v[i]);
    }
}

/* Planes are too many streams for the CPU's own prefetcher. A first line that the tile shares with
 * the one before is taken to be there. */
INLINE void prefetch_tile(const float *tile, const size_t vectors) {
    for (size_t at = 0; at < vectors * sizeof(Vec); at += CACHE_LINE)
        __builtin_prefetch((const char *)tile + vectors * sizeof(Vec) - 1 - at, 0, 2);
}

INLINE float vec_sum(Vec v) {
    for (int width = LANES; width > 1; width /= 2)
        v = vec_unmix(vec_evens_mixed(v, v) + vec_odds_mixed(v, v));
    return v[0];
}

INLINE float vec_peak(Vec v) {
    for (int width = LANES; width > 1; width /= 2)
        v = vec_unmix(vec_max(vec_evens_mixed(v, v), vec_odds_mixed(v, v)));
    return v[0];
}

/* The coefficients start with that of the highest power. */
INLINE Vec vec_polynomial(Vec x, const float *coefficients, const size_t count) {
    Vec total = vec_splat(coefficients[0]);
    UNROLLED
    for (size_t i = 1; i < count; i++)
        total = vec_fma(total, x, vec_splat(coefficients[i]));
    return total;
}

/* Adding 1.5 * 2^23 leaves the nearest whole number in the low bits; 127 is the exponent's bias. */
static const float EXPONENT_ROUNDER = 0x1.8p23F + 127;

/* Of a number that has had EXPONENT_ROUNDER added. */
INLINE Vec vec_power_of_two(Vec shifted) { return (Vec)((VecBits)shifted << 23); }

/* e^x, to about one part in 10^7, for x from -87 to 88.3. From there to 89 it is infinity. */
INLINE Vec vec_exp_in_range(Vec x) {
    Vec rounder = vec_splat(EXPONENT_ROUNDER);
    Vec shifted = vec_fma(x, vec_splat(1.44269504F), rounder);
    Vec n = shifted - rounder;
    /* ln 2 in two pieces, of which the first multiplies exactly. */
    Vec r = vec_fma(n, vec_splat(2.12194440e-4F), vec_fma(n, vec_splat(-0.693359375F), x));
    static const float TAYLOR[] = {1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 0.5F, 1, 1};
    Vec series = vec_polynomial(r, TAYLOR, COUNT_OF(TAYLOR));
    return series * vec_power_of_two(shifted);
}

/* Zero where the result would be denormal. */
INLINE Vec vec_exp_negative(Vec x) {
    return vec_select(vec_less(x, vec_splat(-87)), vec_splat(0), vec_exp_in_range(x));
}
