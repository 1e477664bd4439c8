/* The derivatives of the activations. */
#pragma once

#include "kernels/elementwise.h"

INLINE Mask vec_between(Vec x, Clamp bounds) {
    return mask_and(vec_less(vec_splat(bounds.low), x), vec_less(x, vec_splat(bounds.high)));
}

/* Of x times the sigmoid of u, where `rise` is x times the derivative of u. */
INLINE Vec slope_of_gated(Vec u, Vec rise) {
    Vec gate = vec_over_logistic(vec_splat(1), u);
    return vec_fma(gate * (vec_splat(1) - gate), rise, gate);
}

INLINE Vec slope_of_gelu(Vec x) {
    Vec density =
        vec_exp_negative(vec_splat(-0.5F) * x * x) * vec_splat((float)(M_2_SQRTPI * M_SQRT1_2 / 2));
    Vec erf = vec_erf(x * vec_splat((float)M_SQRT1_2));
    return vec_fma(x, density, vec_fma(erf, vec_splat(0.5F), vec_splat(0.5F)));
}

INLINE Vec slope_of_gelu_tanh(Vec x) {
    Vec linear = vec_splat((float)(M_2_SQRTPI * M_SQRT2)) * x;
    Vec cubic = vec_splat(0.044715F) * x * x * linear;
    return slope_of_gated(linear + cubic, vec_fma(vec_splat(3), cubic, linear));
}

INLINE Vec slope_at(Activation activation, const float *xs, const float *ys, size_t lanes) {
    const Vec a = vec_splat(activation.a), b = vec_splat(activation.b);
    const Vec zero = vec_splat(0), one = vec_splat(1);
    const Clamp unit = {0, 1};
    Vec x = vec_load_first(xs, lanes), y = vec_load_first(ys, lanes);
    switch (activation.kind) {
    case ACTIVATION_CLAMP:
        return vec_keep(vec_between(x, (Clamp){activation.a, activation.b}), one);
    case ACTIVATION_LEAKY_RELU: return vec_select(vec_less(zero, x), one, a);
    case ACTIVATION_HARD_SIGMOID: return vec_keep(vec_between(y, unit), a);
    case ACTIVATION_HARD_SWISH:
        return vec_clamp(vec_fma(a, x, b), unit) +
               vec_keep(vec_between(vec_fma(a, x, b), unit), a * x);
    case ACTIVATION_ABS: return vec_keep(vec_less(zero, y), vec_with_sign(one, x));
    case ACTIVATION_NEGATE: return -one;
    case ACTIVATION_SQUARE: return x + x;
    case ACTIVATION_CUBE: return vec_splat(3) * x * x;
    case ACTIVATION_SIGMOID: return y * (one - y);
    case ACTIVATION_SILU: return slope_of_gated(x, x);
    case ACTIVATION_ROOT: return vec_splat(0.5F) / y;
    case ACTIVATION_RECIPROCAL: return -y * y;
    case ACTIVATION_EXP: return y;
    case ACTIVATION_TANH: return one - y * y;
    case ACTIVATION_ERF: return vec_splat((float)M_2_SQRTPI) * vec_exp_negative(-x * x);
    case ACTIVATION_GELU: return slope_of_gelu(x);
    case ACTIVATION_GELU_TANH: return slope_of_gelu_tanh(x);
    case ACTIVATION_ELU: return vec_select(vec_less(zero, x), b, vec_fma(a, b, y));
    default: return one;
    }
}

static void activation_gradients(Activation activation, const float *x, const float *y,
                                 const float *of_y, float *of_x, bool adds, size_t count) {
    FOR_EACH_VECTOR(at, lanes, count, {
        Vec term = vec_load_first(of_y + at, lanes) * slope_at(activation, x + at, y + at, lanes);
        vec_store_first(of_x + at, adds ? term + vec_load_first(of_x + at, lanes) : term, lanes);
    });
}
