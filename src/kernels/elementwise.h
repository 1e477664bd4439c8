/* Activations and arithmetic on runs of floats. The output may be one of the inputs. */
#pragma once

#include "kernels/functions.h"

/* Whole vectors, then the rest: the compiler drops the test on the count from the first loop. */
#define FOR_EACH_VECTOR(at, lanes, count, statement)                                               \
    do {                                                                                           \
        size_t at = 0;                                                                             \
        for (const size_t lanes = LANES; (at) + LANES <= (count); (at) += LANES) {                 \
            statement;                                                                             \
        }                                                                                          \
        const size_t lanes = (count) - (at);                                                       \
        if ((lanes) > 0) {                                                                         \
            statement;                                                                             \
        }                                                                                          \
    } while (0)

INLINE Vec vec_activate(Vec x, Activation activation, const ActivationKind kind) {
    Vec a = vec_splat(activation.a), b = vec_splat(activation.b);
    switch (kind) {
    case ACTIVATION_CLAMP: return vec_clamp(x, (Clamp){activation.a, activation.b});
    case ACTIVATION_LEAKY_RELU: return vec_select(vec_less(x, vec_splat(0)), a * x, x);
    case ACTIVATION_HARD_SIGMOID: return vec_clamp(vec_fma(a, x, b), (Clamp){0, 1});
    case ACTIVATION_HARD_SWISH: return x * vec_clamp(vec_fma(a, x, b), (Clamp){0, 1});
    case ACTIVATION_SIGMOID: return vec_over_logistic(vec_splat(1), x);
    case ACTIVATION_SILU: return vec_over_logistic(x, x);
    case ACTIVATION_ABS: return vec_abs(x);
    case ACTIVATION_NEGATE: return -x;
    case ACTIVATION_SQUARE: return x * x;
    case ACTIVATION_CUBE: return x * x * x;
    case ACTIVATION_ROOT: return vec_sqrt(x);
    case ACTIVATION_RECIPROCAL: return vec_splat(1) / x;
    case ACTIVATION_EXP: return vec_exp(x);
    case ACTIVATION_TANH: return vec_tanh(x);
    case ACTIVATION_ERF: return vec_erf(x);
    case ACTIVATION_GELU: return vec_gelu(x);
    case ACTIVATION_GELU_TANH: return vec_gelu_tanh(x);
    case ACTIVATION_ELU:
        return b * vec_select(vec_less(x, vec_splat(0)), a * vec_expm1_negative(x), x);
    case ACTIVATION_ROUND: return vec_round(x);
    case ACTIVATION_FLOOR: return vec_floor(x);
    case ACTIVATION_CEILING: return -vec_floor(-x);
    case ACTIVATION_LOG: return vec_log(x);
    case ACTIVATION_SOFTPLUS: return vec_softplus(x);
    case ACTIVATION_SINE: return vec_sine(x, false);
    case ACTIVATION_COSINE: return vec_sine(x, true);
    case ACTIVATION_MISH: return vec_mish(x);
    default: return x;
    }
}

INLINE void activate_as(Activation activation, const float *input, float *output, size_t stride,
                        size_t rows, size_t count, const ActivationKind kind) {
    for (size_t row = 0; row < rows; row++, input += stride, output += stride)
        FOR_EACH_VECTOR(at, lanes, count, {
            Vec x = vec_load_first(input + at, lanes);
            vec_store_first(output + at, vec_activate(x, activation, kind), lanes);
        });
}

#define ACTIVATE_AS(kind)                                                                          \
    case kind: activate_as(a, input, output, stride, rows, count, kind); break

[[gnu::noinline]] static void activate_matrix(Activation a, const float *input, float *output,
                                              size_t stride, size_t rows, size_t count) {
    switch (a.kind) {
        ACTIVATE_AS(ACTIVATION_NONE);
        ACTIVATE_AS(ACTIVATION_CLAMP);
        ACTIVATE_AS(ACTIVATION_LEAKY_RELU);
        ACTIVATE_AS(ACTIVATION_HARD_SIGMOID);
        ACTIVATE_AS(ACTIVATION_HARD_SWISH);
        ACTIVATE_AS(ACTIVATION_ABS);
        ACTIVATE_AS(ACTIVATION_NEGATE);
        ACTIVATE_AS(ACTIVATION_SQUARE);
        ACTIVATE_AS(ACTIVATION_CUBE);
        ACTIVATE_AS(ACTIVATION_ROUND);
        ACTIVATE_AS(ACTIVATION_FLOOR);
        ACTIVATE_AS(ACTIVATION_CEILING);
        ACTIVATE_AS(ACTIVATION_SIGMOID);
        ACTIVATE_AS(ACTIVATION_SILU);
        ACTIVATE_AS(ACTIVATION_ROOT);
        ACTIVATE_AS(ACTIVATION_RECIPROCAL);
        ACTIVATE_AS(ACTIVATION_EXP);
        ACTIVATE_AS(ACTIVATION_TANH);
        ACTIVATE_AS(ACTIVATION_ERF);
        ACTIVATE_AS(ACTIVATION_GELU);
        ACTIVATE_AS(ACTIVATION_GELU_TANH);
        ACTIVATE_AS(ACTIVATION_ELU);
        ACTIVATE_AS(ACTIVATION_LOG);
        ACTIVATE_AS(ACTIVATION_SOFTPLUS);
        ACTIVATE_AS(ACTIVATION_SINE);
        ACTIVATE_AS(ACTIVATION_COSINE);
        ACTIVATE_AS(ACTIVATION_MISH);
    }
}

static void activate(Activation activation, const float *input, float *output, size_t count) {
    activate_matrix(activation, input, output, 0, 1, count);
}

static void activate_rows(Activation activation, float *values, size_t stride, size_t rows,
                          size_t columns) {
    bool is_solid = columns == stride;
    activate_matrix(activation, values, values, stride, is_solid ? 1 : rows,
                    is_solid ? rows * columns : columns);
}

INLINE Vec operand_at(Operand operand, size_t at, size_t lanes) {
    return operand.step ? vec_load_first(operand.data + at, lanes) : vec_splat(*operand.data);
}

/* `result`, unless `a` is NaN: nothing else is neither below infinity nor above zero. */
INLINE Vec vec_pass_nan(Vec a, Vec result) {
    return vec_select(vec_less(a, vec_splat(INFINITY)), result,
                      vec_select(vec_less(vec_splat(0), a), result, a));
}

INLINE Vec vec_arithmetic(Vec a, Vec b, const Arithmetic kind) {
    switch (kind) {
    case ARITHMETIC_ADD: return a + b;
    case ARITHMETIC_SUB: return a - b;
    case ARITHMETIC_MUL: return a * b;
    case ARITHMETIC_MIN: return vec_pass_nan(a, vec_min(a, b));
    case ARITHMETIC_MAX: return vec_pass_nan(a, vec_max(a, b));
    case ARITHMETIC_PRELU: return vec_select(vec_less(a, vec_splat(0)), a * b, a);
    default: return a / b;
    }
}

INLINE void arithmetic_as(Operand a, Operand b, Clamp clamp, float *output, size_t count,
                          const Arithmetic kind) {
    FOR_EACH_VECTOR(at, lanes, count,
                    vec_store_first(output + at,
                                    vec_clamp(vec_arithmetic(operand_at(a, at, lanes),
                                                             operand_at(b, at, lanes), kind),
                                              clamp),
                                    lanes));
}

static void arithmetic(Arithmetic kind, Operand a, Operand b, Clamp clamp, float *output,
                       size_t count) {
    switch (kind) {
    case ARITHMETIC_ADD: arithmetic_as(a, b, clamp, output, count, ARITHMETIC_ADD); break;
    case ARITHMETIC_SUB: arithmetic_as(a, b, clamp, output, count, ARITHMETIC_SUB); break;
    case ARITHMETIC_MUL: arithmetic_as(a, b, clamp, output, count, ARITHMETIC_MUL); break;
    case ARITHMETIC_DIV: arithmetic_as(a, b, clamp, output, count, ARITHMETIC_DIV); break;
    case ARITHMETIC_MIN: arithmetic_as(a, b, clamp, output, count, ARITHMETIC_MIN); break;
    case ARITHMETIC_MAX: arithmetic_as(a, b, clamp, output, count, ARITHMETIC_MAX); break;
    case ARITHMETIC_PRELU: arithmetic_as(a, b, clamp, output, count, ARITHMETIC_PRELU); break;
    }
}

static void scale_shift(const float *input, Operand scale, Operand shift, Clamp clamp,
                        float *output, size_t count) {
    FOR_EACH_VECTOR(at, lanes, count,
                    vec_store_first(output + at,
                                    vec_clamp(vec_fma(vec_load_first(input + at, lanes),
                                                      operand_at(scale, at, lanes),
                                                      operand_at(shift, at, lanes)),
                                              clamp),
                                    lanes));
}

static void blend(const float *input, const Tap *taps, size_t tap_count, float *output,
                  size_t count) {
    FOR_EACH_VECTOR(at, lanes, count, {
        Vec total = vec_splat(0);
        for (const Tap *tap = taps; tap < taps + tap_count; tap++)
            total = vec_fma(vec_splat(tap->weight), vec_load_first(input + tap->offset + at, lanes),
                            total);
        vec_store_first(output + at, total, lanes);
    });
}
