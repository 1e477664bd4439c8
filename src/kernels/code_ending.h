/* From sums to outputs: see Ending. */
#pragma once

#include "kernels/code_vector.h"
#include "kernels/functions.h"

/* An Ending, with the division by the output's step folded into whatever comes last. */
typedef struct {
    Ending ending;
    float sum_factor, rounded_factor, residual_factor, activated_factor;
    Clamp range; /* in the output's steps, if it has any */
    uint8_t lowest_code;
    bool is_simple; /* it only scales, clamps and makes codes */
} Finish;

/* For the channels of up to four vectors. */
typedef struct {
    Vec scales[QUAD], biases[QUAD];
} Factors;

static Finish finish_plan(const Ending *ending) {
    Activation activation = ending->activation;
    Coding coding = ending->output_coding;
    bool makes_codes = !coding_is_floats(coding), rounds = ending->rounding.step != 0;
    bool is_linear = activation.kind <= ACTIVATION_CLAMP;
    float inverse = makes_codes ? 1 / coding.step : 1, early = is_linear ? inverse : 1;
    Finish finish = {
        *ending,
        .sum_factor = rounds ? 1 / ending->rounding.step : early,
        .rounded_factor = ending->rounding.step * early,
        .residual_factor =
            coding_is_floats(ending->residual_coding) ? early : ending->residual_coding.step * early,
        .activated_factor = inverse,
        .range = {-INFINITY, INFINITY},
        .is_simple = is_linear && makes_codes && !rounds && !ending->residual};
    if (activation.kind == ACTIVATION_CLAMP)
        finish.range =
            (Clamp){MIN(activation.a, activation.b) * inverse, activation.b * inverse};
    if (makes_codes) {
        Clamp codes = {(float)-coding.zero, (float)(UINT8_MAX - coding.zero)};
        finish.range.high = CLAMP(finish.range.high, codes.low, codes.high);
        Vec low = vec_clamp(vec_splat(finish.range.low), codes);
        finish.lowest_code = (uint8_t)(vec_round(low)[0] + coding.zero);
    }
    return finish;
}

INLINE void factors_load(Factors *factors, const Finish *finish, size_t channel, const int vectors) {
    Vec factor = vec_splat(finish->sum_factor);
    UNROLLED
    for (int v = 0; v < vectors; v++) {
        factors->scales[v] = vec_load(finish->ending.scales + channel + (size_t)v * LANES) * factor;
        factors->biases[v] = vec_load(finish->ending.biases + channel + (size_t)v * LANES) * factor;
    }
}

INLINE void factors_splat(Factors *factors, const Finish *finish, size_t channel) {
    UNROLLED
    for (int v = 0; v < QUAD; v++) {
        factors->scales[v] = vec_splat(finish->ending.scales[channel] * finish->sum_factor);
        factors->biases[v] = vec_splat(finish->ending.biases[channel] * finish->sum_factor);
    }
}

INLINE Bytes finish_codes(const Finish *finish, const Vec *x, const int vectors) {
    Ints steps[QUAD];
    UNROLLED
    for (int v = 0; v < QUAD; v++)
        steps[v] = v < vectors ? vec_round(vec_min(vec_splat(finish->range.high), x[v])) : steps[v % vectors];
    return bytes_max(bytes_pack(steps, finish->ending.output_coding.zero),
                     bytes_splat(finish->lowest_code));
}

INLINE void finish_scale(Vec *x, const Factors *factors, const Ints *sums, const int vectors) {
    UNROLLED
    for (int v = 0; v < vectors; v++)
        x[v] = vec_fma(vec_of_ints(sums[v]), factors->scales[v], factors->biases[v]);
}

INLINE size_t lanes_left(size_t count, int vector) {
    return count - MIN(count, (size_t)vector * LANES);
}

INLINE void finish_residual(const Finish *finish, Vec *x, size_t at, size_t count,
                            const bool is_mixed, const int vectors) {
    const Ending *ending = &finish->ending;
    const uint8_t *codes = (const uint8_t *)ending->residual + at;
    Vec factor = vec_splat(finish->residual_factor);
    if (!is_mixed && coding_is_floats(ending->residual_coding)) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            x[v] = vec_fma(vec_load_first((const float *)ending->residual + at + (size_t)v * LANES,
                                          lanes_left(count, v)),
                           factor, x[v]);
        return;
    }
    Bytes loaded = bytes_load_first(codes, count, vectors), wide[QUAD];
    bytes_interleave((Bytes[QUAD]){is_mixed ? loaded : bytes_mix(loaded)}, wide);
    UNROLLED
    for (int v = 0; v < vectors; v++)
        x[v] = vec_fma(vec_of_ints((Ints)wide[v] - ending->residual_coding.zero), factor, x[v]);
}

/* `count` outputs from `at` on. Mixed sums are in the order of bytes_interleave. */
INLINE void finish_sums(const Finish *finish, const Factors *factors, const Ints *sums, size_t at,
                        size_t count, const bool is_mixed, const int vectors) {
    const Ending *ending = &finish->ending;
    const Activation activation = ending->activation;
    Vec x[QUAD], factor = vec_splat(finish->activated_factor);
    finish_scale(x, factors, sums, vectors);
    if (ending->rounding.step != 0) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            x[v] = vec_of_ints(vec_round(vec_clamp(x[v], ending->rounding.steps))) *
                   vec_splat(finish->rounded_factor);
    }
    if (ending->residual)
        finish_residual(finish, x, at, count, is_mixed, vectors);
    if (activation.kind == ACTIVATION_HARD_SWISH) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            x[v] *= factor * vec_clamp(vec_fma(vec_splat(activation.a), x[v], vec_splat(activation.b)),
                                       (Clamp){0, 1});
    } else if (activation.kind == ACTIVATION_SILU) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            x[v] = vec_over_logistic(x[v] * factor, x[v]);
    }
    if (!is_mixed && coding_is_floats(ending->output_coding)) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            vec_store_first((float *)ending->output + at + (size_t)v * LANES,
                            vec_clamp(x[v], finish->range), lanes_left(count, v));
        return;
    }
    Bytes codes = finish_codes(finish, x, vectors);
    bytes_store_first((uint8_t *)ending->output + at, is_mixed ? codes : bytes_unmix(codes), count,
                      vectors);
}

/* Where a tile's rows go. */
typedef struct {
    size_t at, stride, rows, columns;
} Destination;

INLINE void finish_rows_of(const Finish *shared, const Factors *factors, Ints (*sums)[QUAD],
                           Destination to, const int vectors) {
    const Finish finish = *shared; /* a copy that the stores cannot alias */
    for (size_t r = 0; r < to.rows; r++, to.at += to.stride)
        finish_sums(&finish, factors, sums[r], to.at, to.columns, false, vectors);
}

/* One copy for all tiles. */
static __attribute__((noinline)) void finish_rows(const Finish *finish, const Factors *factors,
                                                  Ints (*sums)[QUAD], const Destination *to) {
    WITH_VECTORS(divide_up(to->columns, LANES), finish_rows_of, finish, factors, sums, *to);
}

/* The tile may have more rows than are wanted. */
INLINE void finish_tile(const Finish *finish, const Factors *factors, Ints sums[DOT_ROWS][QUAD],
                        Destination to, const int rows, const int vectors) {
    if (!finish->is_simple) {
        Ints spilled[DOT_ROWS][QUAD];
        UNROLLED
        for (int i = 0; i < rows * vectors; i++)
            spilled[i / vectors][i % vectors] = sums[i / vectors][i % vectors];
        finish_rows(finish, factors, spilled, &(Destination){to.at, to.stride, to.rows, to.columns});
        return;
    }
    Bytes codes[DOT_ROWS];
    UNROLLED
    for (int r = 0; r < rows; r++) {
        Vec x[QUAD];
        finish_scale(x, factors, sums[r], vectors);
        codes[r] = bytes_unmix(finish_codes(finish, x, vectors));
    }
    uint8_t *output = (uint8_t *)finish->ending.output + to.at;
    UNROLLED
    for (int r = 0; r < rows; r++, output += to.stride)
        if ((size_t)r < to.rows)
            bytes_store_first(output, codes[r], to.columns, vectors);
}

INLINE void sums_start(Ints sums[DOT_ROWS][QUAD], const int32_t *starts, const int rows,
                       const int vectors) {
    UNROLLED
    for (int i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] = (Ints)bytes_load(starts + (size_t)(i % vectors) * LANES);
}

INLINE void weights_load(DotWeights *weights, const int8_t *from, const int vectors) {
    UNROLLED
    for (int v = 0; v < vectors; v++)
        weights[v] = dot_weights(bytes_load(from + (size_t)v * BYTE_LANES));
}
