/* The product that gives weights their gradients. Both factors have a row for each pixel, so it is
 * a sum of outer products, and neither is transposed. */
#pragma once

#include "kernels/training.h"
#include "kernels/vector.h"

enum { OUTER_VECTORS = REGISTERS / 8, OUTER_ROWS = 6, TALL_OUTER_ROWS = 8, SHORT_OUTER_ROWS = 4 };

INLINE void outer_tile(const OuterJob *job, size_t row, size_t column, const int rows,
                       const int vectors) {
    const size_t left_stride = job->left_stride, right_stride = job->right_stride;
    const size_t stride = job->output_stride;
    const float *left = job->left + row, *right = job->right + column;
    float *output = job->output + row * stride + column;
    Vec sums[TALL_OUTER_ROWS][OUTER_VECTORS];
    UNROLLED
    for (int i = 0; i < rows * vectors; i++) {
        sums[i / vectors][i % vectors] = vec_splat(0);
        __builtin_prefetch(output + i / vectors * stride + (size_t)(i % vectors) * LANES, 1);
    }
    for (size_t k = job->depth; k > 0; k--, left += left_stride, right += right_stride) {
        Vec factors[OUTER_VECTORS];
        UNROLLED
        for (int v = 0; v < vectors; v++)
            factors[v] = vec_load(right + (size_t)v * LANES);
        UNROLLED
        for (int r = 0; r < rows; r++) {
            Vec x = vec_splat(left[r]);
            UNROLLED
            for (int v = 0; v < vectors; v++)
                sums[r][v] = vec_fma(x, factors[v], sums[r][v]);
        }
    }
    const bool adds = job->adds;
    UNROLLED
    for (int r = 0; r < rows; r++, output += stride) {
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            float *to = output + (size_t)v * LANES;
            vec_store(to, adds ? sums[r][v] + vec_load(to) : sums[r][v]);
        }
    }
}

INLINE void outer_panel(const OuterJob *job, size_t column, const int vectors) {
    const int tall = 2 * vectors <= OUTER_VECTORS ? TALL_OUTER_ROWS : OUTER_ROWS;
    size_t row = 0;
    /* Two short tiles are better than a tall one and two single rows. */
    for (; row + tall <= job->rows && job->rows - row != (size_t)tall + 2; row += tall)
        outer_tile(job, row, column, tall, vectors);
    for (; row + SHORT_OUTER_ROWS <= job->rows; row += SHORT_OUTER_ROWS)
        outer_tile(job, row, column, SHORT_OUTER_ROWS, vectors);
    for (; row < job->rows; row++)
        outer_tile(job, row, column, 1, vectors);
}

static void outer_products(const OuterJob *job) {
    size_t total = job->columns / LANES, panels = divide_up(total, OUTER_VECTORS);
    for (size_t panel = 0; panel < panels; panel++) {
        Range share = even_share(total, panels, panel);
        size_t vectors = range_size(share), column = share.begin * LANES;
        if (vectors == OUTER_VECTORS)
            outer_panel(job, column, OUTER_VECTORS);
        else if (OUTER_VECTORS > 3 && vectors == 3)
            outer_panel(job, column, 3);
        else if (OUTER_VECTORS > 2 && vectors == 2)
            outer_panel(job, column, 2);
        else
            outer_panel(job, column, 1);
    }
}
