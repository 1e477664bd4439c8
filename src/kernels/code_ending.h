/* From sums to outputs: see Ending. */
#pragma once

#include "kernels/code_vector.h"
#include "kernels/functions.h"

/* An Ending, with the division by the output's step folded into whatever comes last. */
typedef struct {
    Ending ending;
    float sum_factor, rounded_factor, residual_factor, activated_factor;
    Activation ramp; /* of a hard swish, times the last factor */
    Clamp range;     /* in the output's steps, if it has any */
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
    Finish finish = {*ending,
                     .sum_factor = rounds ? 1 / ending->rounding.step : early,
                     .rounded_factor = ending->rounding.step * early,
                     .residual_factor = coding_is_floats(ending->residual_coding)
                                            ? early
                                            : ending->residual_coding.step * early,
                     .activated_factor = inverse,
                     .ramp = {.a = activation.a * inverse, activation.b * inverse},
                     .range = {-INFINITY, INFINITY},
                     .is_simple = is_linear && makes_codes && !rounds && !ending->residual};
    if (activation.kind == ACTIVATION_CLAMP)
        finish.range = (Clamp){MIN(activation.a, activation.b) * inverse, activation.b * inverse};
    if (makes_codes) {
        Clamp codes = {(float)-coding.zero, (float)(UINT8_MAX - coding.zero)};
        finish.range.high = CLAMP(finish.range.high, codes.low, codes.high);
        Vec low = vec_clamp(vec_splat(finish.range.low), codes);
        finish.lowest_code = (uint8_t)(ints_nearest(low)[0] + coding.zero);
    }
    return finish;
}

INLINE void factors_load(Factors *factors, const Finish *finish, size_t channel,
                         const int vectors) {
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
        steps[v] = v < vectors ? ints_nearest(vec_min(vec_splat(finish->range.high), x[v]))
                               : steps[v % vectors];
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
    Vec factor = vec_splat(finish->residual_factor);
    if (!is_mixed && coding_is_floats(ending->residual_coding)) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            x[v] = vec_fma(vec_load_first((const float *)ending->residual + at + (size_t)v * LANES,
                                          lanes_left(count, v)),
                           factor, x[v]);
        return;
    }
    Bytes loaded = bytes_load_first((const uint8_t *)ending->residual + at, count, vectors),
          wide[QUAD];
    bytes_interleave((Bytes[QUAD]){is_mixed ? loaded : bytes_mix(loaded)}, wide);
    UNROLLED
    for (int v = 0; v < vectors; v++)
        x[v] = vec_fma(vec_of_ints((Ints)wide[v] - ending->residual_coding.zero), factor, x[v]);
}

/* What comes between scaling and clamping, for `count` outputs from `at` on. Mixed numbers are in
 * the order of bytes_interleave. */
INLINE void finish_middle(const Finish *finish, Vec *x, size_t at, size_t count,
                          const bool is_mixed, const int vectors) {
    const Ending *ending = &finish->ending;
    if (ending->rounding.step != 0) {
        Vec rounder = vec_splat(0x1.8p23F);
        UNROLLED
        for (int v = 0; v < vectors; v++)
            x[v] = (vec_clamp(x[v], ending->rounding.steps) + rounder - rounder) *
                   vec_splat(finish->rounded_factor);
    }
    if (ending->residual)
        finish_residual(finish, x, at, count, is_mixed, vectors);
    if (ending->activation.kind == ACTIVATION_HARD_SWISH) {
        Vec a = vec_splat(finish->ramp.a), b = vec_splat(finish->ramp.b);
        UNROLLED
        for (int v = 0; v < vectors; v++)
            x[v] *= vec_clamp(vec_fma(a, x[v], b), (Clamp){0, finish->activated_factor});
    } else if (ending->activation.kind == ACTIVATION_SILU) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            x[v] = vec_over_logistic(x[v] * vec_splat(finish->activated_factor), x[v]);
    }
}

INLINE void finish_floats(const Finish *finish, const Vec *x, size_t at, size_t count,
                          const int vectors) {
    UNROLLED
    for (int v = 0; v < vectors; v++)
        vec_store_first((float *)finish->ending.output + at + (size_t)v * LANES,
                        vec_clamp(x[v], finish->range), lanes_left(count, v));
}

/* All of it, for one row. */
INLINE void finish_sums(const Finish *finish, const Factors *factors, const Ints *sums, size_t at,
                        size_t count, const bool is_mixed, const int vectors) {
    Vec x[QUAD];
    finish_scale(x, factors, sums, vectors);
    if (!finish->is_simple) {
        finish_middle(finish, x, at, count, is_mixed, vectors);
        if (!is_mixed && coding_is_floats(finish->ending.output_coding)) {
            finish_floats(finish, x, at, count, vectors);
            return;
        }
    }
    Bytes codes = finish_codes(finish, x, vectors);
    bytes_store_first((uint8_t *)finish->ending.output + at, is_mixed ? codes : bytes_unmix(codes),
                      count, vectors);
}

/* Where a tile's rows go. */
typedef struct {
    size_t at, stride, rows, columns;
} Destination;

/* Codes are stored last. The output may be the residual, and a load waits for long on a partial
 * store that it overlaps. */
INLINE void finish_rows_of(const Finish *finish, const Factors *factors, Ints (*sums)[QUAD],
                           Destination to, const int vectors) {
    const bool makes_floats = coding_is_floats(finish->ending.output_coding);
    for (size_t r = 0; r < to.rows; r++) {
        Vec x[QUAD];
        READ_AFRESH(finish);
        finish_scale(x, factors, sums[r], vectors);
        finish_middle(finish, x, to.at + r * to.stride, to.columns, false, vectors);
        if (makes_floats)
            finish_floats(finish, x, to.at + r * to.stride, to.columns, vectors);
        else
            sums[r][0] = (Ints)bytes_unmix(finish_codes(finish, x, vectors));
    }
    uint8_t *output = (uint8_t *)finish->ending.output + to.at;
    for (size_t r = 0; !makes_floats && r < to.rows; r++)
        bytes_store_first(output + r * to.stride, (Bytes)sums[r][0], to.columns, vectors);
}

/* One copy for all tiles. */
[[gnu::noinline]] static void finish_rows(const Finish *finish, const Factors *factors,
                                          Ints (*sums)[QUAD], const Destination *to) {
    WITH_VECTORS(divide_up(to->columns, LANES), finish_rows_of, finish, factors, sums, *to);
}

/* The tile may have more rows than are wanted. */
INLINE void finish_tile(const Finish *finish, const Factors *factors, Ints sums[DOT_ROWS][QUAD],
                        const Destination *to, const int rows, const int vectors) {
    READ_AFRESH(finish);
    READ_AFRESH(factors);
    if (!finish->is_simple) {
        Ints spilled[DOT_ROWS][QUAD];
        UNROLLED
        for (int i = 0; i < rows * vectors; i++)
            spilled[i / vectors][i % vectors] = sums[i / vectors][i % vectors];
        finish_rows(finish, factors, spilled, to);
        return;
    }
    Bytes codes[DOT_ROWS];
    UNROLLED
    for (int r = 0; r < rows; r++) {
        Vec x[QUAD];
        finish_scale(x, factors, sums[r], vectors);
        codes[r] = bytes_unmix(finish_codes(finish, x, vectors));
    }
    const Destination place = *to;
    uint8_t *output = (uint8_t *)finish->ending.output + place.at;
    UNROLLED
    for (int r = 0; r < rows; r++, output += place.stride)
        if ((size_t)r < place.rows)
            bytes_store_first(output, codes[r], place.columns, vectors);
}

INLINE void sums_start(Ints (*sums)[QUAD], const int32_t *starts, const int rows,
                       const int vectors) {
    UNROLLED
    for (int i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] =
            *(const UnalignedInts *)(starts + (size_t)(i % vectors) * LANES);
}

INLINE void weights_load(DotWeights *weights, const int8_t *from, const int vectors) {
    UNROLLED
    for (int v = 0; v < vectors; v++)
        weights[v] = dot_weights(bytes_load(from + (size_t)v * BYTE_LANES));
}
