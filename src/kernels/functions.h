/* The smooth functions of activations, on vectors, each to a few parts in 10^7. */
#pragma once

#include "kernels/vector.h"

INLINE Vec vec_abs(Vec x) { return (Vec)((VecBits)x & 0x7FFFFFFFU); }

INLINE Vec vec_with_sign(Vec size, Vec of) {
    return (Vec)((VecBits)size | ((VecBits)of & 0x80000000U));
}

/* `factor` times the sigmoid of x. It follows most convolutions of some networks, so it has a
 * shorter way to e^-x than vec_exp_in_range: as 2^n times a minimax fit of 2^r, for r up to a half.
 */
INLINE Vec vec_over_logistic(Vec factor, Vec x) {
    static const float FIT[] = {0.00132647273F, 0.00967151299F, 0.0555073358F,
                                0.240222424F,   0.693147004F,   1};
    Vec bounded = vec_clamp(x, (Clamp){-89, 87}), to_bits = vec_splat(-(float)M_LOG2E);
    Vec shifted = vec_fma(bounded, to_bits, vec_splat(EXPONENT_ROUNDER));
    Vec r = vec_fma(bounded, to_bits, vec_splat(EXPONENT_ROUNDER) - shifted);
    return factor /
           vec_fma(vec_polynomial(r, FIT, COUNT_OF(FIT)), vec_power_of_two(shifted), vec_splat(1));
}

/* Half of any exponent that matters is in the range of vec_exp_negative's arithmetic. */
INLINE Vec vec_exp(Vec x) {
    Vec root = vec_exp_negative(vec_min(vec_splat(100), x) * vec_splat(0.5F));
    return root * root;
}

/* Near zero the difference would cancel, so Taylor's series takes over: here and in vec_erf. */
INLINE Vec vec_tanh(Vec x) {
    static const float TAYLOR[] = {62.F / 2835, -17.F / 315, 2.F / 15, -1.F / 3, 1};
    Vec size = vec_abs(x), small = vec_exp_negative(vec_splat(-2) * size), one = vec_splat(1);
    return vec_select(vec_less(size, vec_splat(0.3F)),
                      x * vec_polynomial(x * x, TAYLOR, COUNT_OF(TAYLOR)),
                      vec_with_sign((one - small) / (one + small), x));
}

/* 1 - erf(x) for x >= 0. The polynomial is a weighted minimax fit of its logarithm up to 4, with
 * an error of 7e-8 in the result, and keeps falling after that. */
INLINE Vec vec_erfc(Vec x) {
    static const float FIT[] = {-1.3201492e-05F, 0.000157963861F, -0.00055023678F, -0.00129884689F,
                                0.0202143826F,   -0.103184957F,   -0.63654749F,    -1.1283833F};
    return vec_exp_negative(x * vec_polynomial(x, FIT, COUNT_OF(FIT)));
}

INLINE Vec vec_erf(Vec x) {
    static const float TAYLOR[] = {1.F / 216, -1.F / 42, 1.F / 10, -1.F / 3, 1};
    Vec size = vec_abs(x);
    return vec_select(vec_less(size, vec_splat(0.35F)),
                      x * vec_splat((float)M_2_SQRTPI) *
                          vec_polynomial(x * x, TAYLOR, COUNT_OF(TAYLOR)),
                      vec_with_sign(vec_splat(1) - vec_erfc(size), x));
}

INLINE Vec vec_gelu(Vec x) {
    Vec tail = vec_splat(0.5F) * vec_erfc(vec_abs(x) * vec_splat((float)M_SQRT1_2));
    return x * vec_select(vec_less(x, vec_splat(0)), tail, vec_splat(1) - tail);
}

/* (1 + tanh(y)) / 2 is the sigmoid of 2 y. */
INLINE Vec vec_gelu_tanh(Vec x) {
    return vec_over_logistic(x, vec_splat((float)(M_2_SQRTPI * M_SQRT2)) *
                                    vec_fma(vec_splat(0.044715F) * x, x * x, x));
}

/* e^x - 1 for x <= 0, without cancelling. */
INLINE Vec vec_expm1_negative(Vec x) {
    Vec half = vec_tanh(x * vec_splat(0.5F));
    return (half + half) / (vec_splat(1) - half);
}

/* tanh(log(1 + e)) is e (e + 2) / (e (e + 2) + 2), which is 1 for any x above 20. */
INLINE Vec vec_mish(Vec x) {
    Vec e = vec_exp_negative(vec_min(vec_splat(20), x)), product = e * (e + vec_splat(2));
    return x * product / (product + vec_splat(2));
}

/* To even. A float from 2^23 on has no fraction, so adding that drops one. */
INLINE Vec vec_round(Vec x) {
    Vec size = vec_abs(x), whole = vec_splat(0x1p23F);
    return vec_select(vec_less(size, whole), vec_with_sign(size + whole - whole, x), x);
}

INLINE Vec vec_floor(Vec x) {
    Vec nearest = vec_round(x);
    return nearest - vec_keep(vec_less(x, nearest), vec_splat(1));
}

/* Where a vector formula does not hold, the C library answers, one lane at a time. */
INLINE Vec vec_or_library(Mask holds, Vec result, float (*function)(float), Vec x) {
    unsigned others = ~mask_bits(holds) & ((1U << LANES) - 1);
    if (__builtin_expect(!others, 1))
        return result;
    float lanes[LANES];
    vec_store(lanes, vec_select(holds, result, x));
    for (; others; others &= others - 1)
        lanes[__builtin_ctz(others)] = function(lanes[__builtin_ctz(others)]);
    return vec_load(lanes);
}

/* log(1 + x) for x from -0.3 to 1, as twice the inverse hyperbolic tangent of x / (x + 2). */
INLINE Vec vec_log1p_small(Vec x) {
    static const float TAYLOR[] = {2.F / 13, 2.F / 11, 2.F / 9, 2.F / 7, 2.F / 5, 2.F / 3, 2};
    Vec s = x / (x + vec_splat(2));
    return s * vec_polynomial(s * s, TAYLOR, COUNT_OF(TAYLOR));
}

/* x is 2^n times a number from the root of a half to the root of two. */
INLINE Vec vec_log(Vec x) {
    const VecBits root = (VecBits)vec_splat((float)M_SQRT1_2), one = (VecBits)vec_splat(1);
    VecBits moved = (VecBits)x + (one - root);
    Vec n = (Vec)((moved >> 23) | (VecBits)vec_splat(0x1.8p23F)) - vec_splat(EXPONENT_ROUNDER);
    Vec rest = (Vec)((moved & 0x7FFFFFU) + root) - vec_splat(1);
    Mask is_normal = mask_and(vec_less(vec_splat(0x1p-126F), x), vec_less(x, vec_splat(INFINITY)));
    return vec_or_library(is_normal, vec_fma(n, vec_splat((float)M_LN2), vec_log1p_small(rest)),
                          logf, x);
}

INLINE Vec vec_softplus(Vec x) {
    return vec_max(vec_splat(0), x) + vec_log1p_small(vec_exp_negative(-vec_abs(x)));
}

/* The sine of what is left after the nearest multiple of pi, or for a cosine an odd one of its
 * half. Pi is in four pieces, of which the first three multiply exactly. */
INLINE Vec vec_sine(Vec x, const bool is_cosine) {
    static const float PI[] = {0x1.92p1F, 0x1.fbp-11F, 0x1.51p-21F, 1.2154201e-10F};
    static const float TAYLOR[] = {
        1.F / 6227020800.F, -1.F / 39916800, 1.F / 362880, -1.F / 5040, 1.F / 120, -1.F / 6, 1};
    Vec phase = vec_splat(is_cosine ? 0.5F : 0), rounder = vec_splat(0x1.8p23F), r = x;
    Vec shifted = vec_fma(x, vec_splat((float)M_1_PI), phase) + rounder;
    UNROLLED
    for (size_t i = 0; i < COUNT_OF(PI); i++)
        r = vec_fma(shifted - rounder - phase, vec_splat(-PI[i]), r);
    r = (Vec)((VecBits)r ^ ((VecBits)shifted << 31));
    return vec_or_library(vec_less(vec_abs(x), vec_splat(0x1p15F)),
                          r * vec_polynomial(r * r, TAYLOR, COUNT_OF(TAYLOR)),
                          is_cosine ? cosf : sinf, x);
}
