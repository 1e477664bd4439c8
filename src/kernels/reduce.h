/* Sums, means, softmax and normalisation. */
#pragma once

#include "kernels/elementwise.h"

static float sum(const float *input, size_t count) {
    /* Halving keeps the rounding error of a long sum small. */
    if (count > 1024)
        return sum(input, count / 2) + sum(input + count / 2, count - count / 2);
    Vec total = vec_splat(0);
    FOR_EACH_VECTOR(at, lanes, count, total += vec_load_first(input + at, lanes));
    return vec_sum(total);
}

static void column_means(const float *input, size_t stride, size_t rows, size_t columns,
                         float *output) {
    enum { ROWS_AT_ONCE = 64 }; /* for the cache and for the rounding error */
    memset(output, 0, columns * sizeof(float));
    for (size_t first = 0; first < rows; first += ROWS_AT_ONCE)
        FOR_EACH_VECTOR(at, lanes, columns, {
            Vec total = vec_splat(0);
            for (size_t row = first; row < MIN(first + ROWS_AT_ONCE, rows); row++)
                total += vec_load_first(input + row * stride + at, lanes);
            vec_store_first(output + at, vec_load_first(output + at, lanes) + total, lanes);
        });
    float divisor = (float)rows;
    arithmetic(ARITHMETIC_DIV, (Operand){output, 1}, (Operand){&divisor, 0},
               (Clamp){-INFINITY, INFINITY}, output, columns);
}

INLINE Mask first_lanes(size_t count) {
    return vec_less(vec_load(COUNTING), vec_splat((float)count));
}

enum { AT_ONCE = 4 * LANES }; /* one vector's steps wait on each other */

INLINE float peak_of(const float *input, size_t count) {
    Vec lowest = vec_splat(-INFINITY), peaks[4] = {lowest, lowest, lowest, lowest};
    size_t whole = count - count % AT_ONCE;
    for (size_t at = 0; at < whole; at += AT_ONCE) {
        UNROLLED
        for (size_t i = 0; i < 4; i++)
            peaks[i] = vec_max(peaks[i], vec_load(input + at + i * LANES));
    }
    FOR_EACH_VECTOR(at, lanes, count - whole, {
        Vec v = vec_load_first(input + whole + at, lanes);
        peaks[0] = vec_max(peaks[0], vec_select(first_lanes(lanes), v, lowest));
    });
    return vec_peak(vec_max(vec_max(peaks[0], peaks[1]), vec_max(peaks[2], peaks[3])));
}

INLINE Vec peak_of_columns(const float *input, size_t stride, size_t rows, size_t lanes) {
    Vec peak = vec_splat(-INFINITY);
    for (size_t row = 0; row < rows; row++)
        peak = vec_max(peak, vec_load_first(input + row * stride, lanes));
    return peak;
}

static float exponentiate(const float *input, float factor, float *output, size_t count) {
    size_t whole = count - count % AT_ONCE;
    float peak = peak_of(input, count);
    Vec shift = vec_splat(peak == -INFINITY ? 0 : peak), total = vec_splat(0);
    for (size_t at = 0; at < whole; at += AT_ONCE) {
        Vec v[4];
        UNROLLED
        for (size_t i = 0; i < 4; i++)
            v[i] = vec_exp_negative((vec_load(input + at + i * LANES) - shift) * vec_splat(factor));
        UNROLLED
        for (size_t i = 0; i < 4; i++)
            vec_store(output + at + i * LANES, v[i]);
        total += (v[0] + v[1]) + (v[2] + v[3]);
    }
    FOR_EACH_VECTOR(at, lanes, count - whole, {
        Vec v = vec_load_first(input + whole + at, lanes);
        v = vec_exp_negative((v - shift) * vec_splat(factor));
        vec_store_first(output + whole + at, v, lanes);
        total += lanes < LANES ? vec_keep(first_lanes(lanes), v) : v;
    });
    return count > 4096 ? sum(output, count) : vec_sum(total);
}

static void softmax(const float *input, float *output, size_t count) {
    Vec scale = vec_splat(1 / exponentiate(input, 1, output, count));
    FOR_EACH_VECTOR(
        at, lanes, count,
        vec_store_first(output + at, vec_load_first(output + at, lanes) * scale, lanes));
}

/* The peaks' own terms are counted apart, so that they do not swallow the others. */
typedef struct {
    Vec peaks, others;
} Terms;

INLINE void add_terms(Terms *terms, Vec below_peak) {
    Mask is_other = vec_less(below_peak, vec_splat(0));
    terms->others += vec_keep(is_other, vec_exp_negative(below_peak));
    terms->peaks += vec_select(is_other, vec_splat(0), below_peak + vec_splat(1)); /* or NaN */
}

static void log_softmax(const float *input, float *output, size_t count) {
    Vec peak = vec_splat(peak_of(input, count));
    Terms terms = {vec_splat(0), vec_splat(0)};
    FOR_EACH_VECTOR(
        at, lanes, count,
        add_terms(&terms, vec_select(first_lanes(lanes), vec_load_first(input + at, lanes) - peak,
                                     vec_splat(-INFINITY))));
    Vec shift = vec_splat(log1pf(vec_sum(terms.peaks) - 1 + vec_sum(terms.others)));
    FOR_EACH_VECTOR(
        at, lanes, count,
        vec_store_first(output + at, vec_load_first(input + at, lanes) - peak - shift, lanes));
}

static void log_softmax_columns(const float *input, size_t stride, size_t rows, size_t columns,
                                float *output) {
    FOR_EACH_VECTOR(at, lanes, columns, {
        size_t end = at + rows * stride;
        Vec peak = peak_of_columns(input + at, stride, rows, lanes);
        Terms terms = {};
        for (size_t i = at; i < end; i += stride)
            add_terms(&terms, vec_load_first(input + i, lanes) - peak);
        Vec shift = terms.peaks - vec_splat(1) + terms.others;
        for (size_t lane = 0; lane < lanes; lane++)
            shift[lane] = log1pf(shift[lane]);
        for (size_t i = at; i < end; i += stride)
            vec_store_first(output + i, vec_load_first(input + i, lanes) - peak - shift, lanes);
    });
}

static void softmax_columns(const float *input, size_t stride, size_t rows, size_t columns,
                            float *output) {
    FOR_EACH_VECTOR(at, lanes, columns, {
        size_t end = at + rows * stride;
        Vec peak = peak_of_columns(input + at, stride, rows, lanes);
        Vec total = vec_splat(0);
        for (size_t i = at; i < end; i += stride) {
            Vec v = vec_exp_negative(vec_load_first(input + i, lanes) - peak);
            vec_store_first(output + i, v, lanes);
            total += v;
        }
        Vec scale = vec_splat(1) / total;
        for (size_t i = at; i < end; i += stride)
            vec_store_first(output + i, vec_load_first(output + i, lanes) * scale, lanes);
    });
}

static void find_peak_rows(const float *input, size_t stride, size_t rows, size_t columns,
                           float sign, float *output) {
    FOR_EACH_VECTOR(at, lanes, columns, {
        Vec peak = vec_splat(-INFINITY);
        Vec place = vec_splat(0);
        Vec zero_if_finite = vec_splat(0);
        for (size_t row = 0; row < rows; row++) {
            Vec v = vec_load_first(input + row * stride + at, lanes) * vec_splat(sign);
            place = vec_select(vec_less(peak, v), vec_splat((float)row), place);
            peak = vec_max(peak, v);
            zero_if_finite += v * vec_splat(0);
        }
        vec_store_first(output + at, place + zero_if_finite, lanes);
    });
}

static size_t find_peak(const float *input, float sign, size_t count) {
    Vec peaks = vec_splat(-INFINITY), zero_if_finite = vec_splat(0);
    FOR_EACH_VECTOR(at, lanes, count, {
        Vec v = vec_load_first(input + at, lanes) * vec_splat(sign);
        peaks = vec_max(peaks, lanes < LANES ? vec_select(first_lanes(lanes), v, peaks) : v);
        zero_if_finite += v * vec_splat(0);
    });
    const unsigned all = (1U << LANES) - 1;
    if (mask_bits(vec_less(zero_if_finite, vec_splat(1))) != all)
        return SIZE_MAX;
    /* Backward and without a branch, which would be mispredicted once for every run. */
    Vec peak = vec_splat(vec_peak(peaks));
    size_t place = 0;
    for (size_t end = round_up(count, LANES); end > 0; end -= LANES) {
        size_t at = end - LANES;
        Vec v = vec_load_first(input + at, count - at) * vec_splat(sign);
        unsigned peaking = ~mask_bits(vec_less(v, peak)) & all;
        size_t first = at + (size_t)__builtin_ctz(peaking | 1U << LANES);
        place = peaking ? first : place;
    }
    return place;
}

static float squared_distance(const float *input, float centre, size_t count) {
    if (count > 1024)
        return squared_distance(input, centre, count / 2) +
               squared_distance(input + count / 2, centre, count - count / 2);
    Vec total = vec_splat(0);
    FOR_EACH_VECTOR(at, lanes, count, {
        Vec v = vec_load_first(input + at, lanes) - vec_splat(centre);
        v = lanes < LANES ? vec_keep(first_lanes(lanes), v) : v;
        total = vec_fma(v, v, total);
    });
    return vec_sum(total);
}

static void standardize(const float *input, float centre, float factor, Operand scale,
                        Operand shift, float *output, size_t count) {
    FOR_EACH_VECTOR(at, lanes, count, {
        Vec v = (vec_load_first(input + at, lanes) - vec_splat(centre)) * vec_splat(factor);
        vec_store_first(output + at,
                        vec_fma(v, operand_at(scale, at, lanes), operand_at(shift, at, lanes)),
                        lanes);
    });
}
