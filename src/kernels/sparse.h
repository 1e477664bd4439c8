/* Sparse matrix product: broadcast weights times vectors of pixels. */
#pragma once

#include "kernels/vector.h"

enum { SPARSE_VECTORS = 13, BLOCK_VECTORS = REGISTERS * 3 / 16, MOST_SPARSE_SUMS = 24 };

INLINE void sparse_start(Vec *sums, const SparseJob *job, size_t row, size_t offset,
                         const int vectors) {
    if (!job->bias) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[v] = vec_load(job->output + offset + (size_t)v * LANES);
    } else if (job->residual) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[v] =
                vec_splat(job->bias[row]) + vec_load(job->residual + offset + (size_t)v * LANES);
    } else {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[v] = vec_splat(job->bias[row]);
    }
}

INLINE void sparse_tile(const SparseJob *shared, size_t first, const int rows, const int vectors) {
    const SparseJob job = *shared; /* a copy that the stores cannot alias */
    const uint16_t *column = job.columns;
    const float *value = job.values, *input = job.input + first;
    const bool clamps = job.clamp.low > -INFINITY || job.clamp.high < INFINITY;
    for (const SparseRow *row = job.rows; row < job.rows + job.row_count; row++) {
        size_t offset = row->index * job.output_stride + first;
        Vec sums[MOST_SPARSE_SUMS];
        UNROLLED
        for (int r = 0; r < rows; r++)
            sparse_start(sums + (size_t)r * vectors, &job, (size_t)row->index + r,
                         offset + r * job.output_stride, vectors);
        for (const uint16_t *end = column + row->count; column < end; column++, value += rows) {
            const float *pixels = input + *column * job.input_stride;
            UNROLLED
            for (int i = 0; i < rows * vectors; i++)
                sums[i] = vec_fma(vec_splat(value[i / vectors]),
                                  vec_load(pixels + (size_t)(i % vectors) * LANES), sums[i]);
        }
        if (clamps) {
            UNROLLED
            for (int i = 0; i < rows * vectors; i++)
                sums[i] = vec_clamp(sums[i], job.clamp);
        }
        UNROLLED
        for (int i = 0; i < rows * vectors; i++)
            vec_store(job.output + offset + i / vectors * job.output_stride +
                          (size_t)(i % vectors) * LANES,
                      sums[i]);
    }
}

static void sparse_single_rows(const SparseJob *job, size_t first, size_t vectors) {
    switch (vectors) {
    case 1: sparse_tile(job, first, 1, 1); break;
    case 2: sparse_tile(job, first, 1, 2); break;
    case 3: sparse_tile(job, first, 1, 3); break;
    case 4: sparse_tile(job, first, 1, 4); break;
    case 5: sparse_tile(job, first, 1, 5); break;
    case 6: sparse_tile(job, first, 1, 6); break;
    case 7: sparse_tile(job, first, 1, 7); break;
    case 8: sparse_tile(job, first, 1, 8); break;
    case 9: sparse_tile(job, first, 1, 9); break;
    case 10: sparse_tile(job, first, 1, 10); break;
    case 11: sparse_tile(job, first, 1, 11); break;
    case 12: sparse_tile(job, first, 1, 12); break;
    default: sparse_tile(job, first, 1, SPARSE_VECTORS);
    }
}

static void sparse_blocks(const SparseJob *job, size_t first, size_t vectors) {
    if (vectors == BLOCK_VECTORS)
        sparse_tile(job, first, SPARSE_BLOCK_ROWS, BLOCK_VECTORS);
    else if (BLOCK_VECTORS > 5 && vectors == 5)
        sparse_tile(job, first, SPARSE_BLOCK_ROWS, 5);
    else if (BLOCK_VECTORS > 4 && vectors == 4)
        sparse_tile(job, first, SPARSE_BLOCK_ROWS, 4);
    else if (BLOCK_VECTORS > 3 && vectors == 3)
        sparse_tile(job, first, SPARSE_BLOCK_ROWS, 3);
    else if (vectors == 2)
        sparse_tile(job, first, SPARSE_BLOCK_ROWS, 2);
    else
        sparse_tile(job, first, SPARSE_BLOCK_ROWS, 1);
}

static void sparse(const SparseJob *job) {
    bool blocks = job->block_rows > 1;
    size_t tiles = divide_up(job->vectors, blocks ? BLOCK_VECTORS : SPARSE_VECTORS);
    for (size_t t = 0; t < tiles; t++) {
        Range share = even_share(job->vectors, tiles, t);
        (blocks ? sparse_blocks : sparse_single_rows)(job, share.begin * LANES,
                                                      share.end - share.begin);
    }
}

static void sparse_column(const SparseJob *job) {
    const uint16_t *column = job->columns;
    const float *value = job->values, *input = job->input;
    for (const SparseRow *row = job->rows; row < job->rows + job->row_count; row++) {
        size_t at = row->index * job->output_stride, k = 0;
        float sums[4] = {job->bias ? job->bias[row->index] : job->output[at],
                         job->bias && job->residual ? job->residual[at] : 0};
        for (; k + 4 <= row->count; k += 4) {
            UNROLLED
            for (size_t i = 0; i < 4; i++)
                sums[i] += value[k + i] * input[column[k + i]];
        }
        for (; k < row->count; k++)
            sums[0] += value[k] * input[column[k]];
        job->output[at] =
            vec_clamp(vec_splat(sums[0] + sums[1] + sums[2] + sums[3]), job->clamp)[0];
        column += row->count;
        value += row->count;
    }
}
