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
