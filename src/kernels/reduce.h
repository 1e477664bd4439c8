/* Sums, means and softmax. */
#pragma once

#include "kernels/elementwise.h"

static float sum(const float *input, size_t count) {
    /* Halving keeps the rounding error of a long sum small. */
    if (count > 1024)
        return sum(input, count / 2) + sum(input + count / 2, count - count / 2);
    Vec total = vec_splat(0);
    size_t at = 0;
    for (; at + LANES <= count; at += LANES)
        total += vec_load(input + at);
    float result = vec_sum(total);
    for (; at < count; at++)
        result += input[at];
    return result;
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

static void softmax(const float *input, float *output, size_t count) {
    Vec peaks = vec_splat(-INFINITY);
    size_t whole = count - count % LANES;
    for (size_t at = 0; at < whole; at += LANES)
        peaks = vec_max(peaks, vec_load(input + at));
    float peak = -INFINITY;
    for (int lane = 0; lane < LANES; lane++)
        peak = MAX(peak, peaks[lane]);
    for (size_t at = whole; at < count; at++)
        peak = MAX(peak, input[at]);
    FOR_EACH_VECTOR(
        at, lanes, count,
        vec_store_first(output + at,
                        vec_exp_negative(vec_load_first(input + at, lanes) - vec_splat(peak)),
                        lanes));
    float scale = 1 / sum(output, count);
    arithmetic(ARITHMETIC_MUL, (Operand){output, 1}, (Operand){&scale, 0},
               (Clamp){-INFINITY, INFINITY}, output, count);
}
