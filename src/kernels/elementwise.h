/* Activations and arithmetic on runs of floats. The output may be one of the inputs. */
#pragma once

#include "kernels/vector.h"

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

INLINE Vec vec_sigmoid(Vec x) {
    Vec small = vec_exp_negative(vec_min(-x, x)), one = vec_splat(1);
    return vec_select(vec_less(x, vec_splat(0)), small, one) / (one + small);
}

INLINE Vec vec_activate(Vec x, Activation activation, const ActivationKind kind) {
    Vec a = vec_splat(activation.a), b = vec_splat(activation.b);
    switch (kind) {
    case ACTIVATION_CLAMP: return vec_clamp(x, (Clamp){activation.a, activation.b});
    case ACTIVATION_LEAKY_RELU: return vec_select(vec_less(x, vec_splat(0)), a * x, x);
    case ACTIVATION_HARD_SIGMOID: return vec_clamp(vec_fma(a, x, b), (Clamp){0, 1});
    case ACTIVATION_HARD_SWISH: return x * vec_clamp(vec_fma(a, x, b), (Clamp){0, 1});
    case ACTIVATION_SIGMOID: return vec_sigmoid(x);
    case ACTIVATION_SILU: return x * vec_sigmoid(x);
    default: return x;
    }
}

INLINE void activate_as(Activation activation, const float *input, float *output, size_t count,
                        const ActivationKind kind) {
    FOR_EACH_VECTOR(
        at, lanes, count,
        vec_store_first(output + at,
                        vec_activate(vec_load_first(input + at, lanes), activation, kind), lanes));
}

static void activate(Activation a, const float *input, float *output, size_t count) {
    switch (a.kind) {
    case ACTIVATION_NONE: activate_as(a, input, output, count, ACTIVATION_NONE); break;
    case ACTIVATION_CLAMP: activate_as(a, input, output, count, ACTIVATION_CLAMP); break;
    case ACTIVATION_LEAKY_RELU: activate_as(a, input, output, count, ACTIVATION_LEAKY_RELU); break;
    case ACTIVATION_HARD_SIGMOID:
        activate_as(a, input, output, count, ACTIVATION_HARD_SIGMOID);
        break;
    case ACTIVATION_HARD_SWISH: activate_as(a, input, output, count, ACTIVATION_HARD_SWISH); break;
    case ACTIVATION_SIGMOID: activate_as(a, input, output, count, ACTIVATION_SIGMOID); break;
    case ACTIVATION_SILU: activate_as(a, input, output, count, ACTIVATION_SILU); break;
    }
}

INLINE Vec operand_at(Operand operand, size_t at, size_t lanes) {
    return operand.step ? vec_load_first(operand.data + at, lanes) : vec_splat(*operand.data);
}

INLINE Vec vec_arithmetic(Vec a, Vec b, const Arithmetic kind) {
    switch (kind) {
    case ARITHMETIC_ADD: return a + b;
    case ARITHMETIC_SUB: return a - b;
    case ARITHMETIC_MUL: return a * b;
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
