/* Sparse matrix product: broadcast weights times vectors of pixels. */
#pragma once

#include "kernels/vector.h"

/* A wider tile needs fewer loads for each product, but fewer of its input rows fit L1, so its sums
 * are loaded and stored more often. Several rows at once make up the sums that hide the latency. */
enum {
    SPARSE_VECTORS = REGISTERS == 16 ? 4
                     : LANES == 4    ? 7
                                     : 5,
    BLOCK_VECTORS = REGISTERS * 3 / 16,
    MOST_SPARSE_SUMS = 24
};

/* What is constant in one compiled copy of the loops. */
typedef struct {
    int rows, vectors;
    bool has_stride;
} SparseKind;

INLINE void sparse_start(Vec *sums, const SparseJob *job, const size_t *rows, const SparseKind s) {
    if (job->bias) {
        UNROLLED
        for (int i = 0; i < s.rows * s.vectors; i++)
            sums[i] = vec_splat(job->bias[rows[i / s.vectors]]);
    } else {
        UNROLLED
        for (int i = 0; i < s.rows * s.vectors; i++)
            sums[i] = vec_load(job->sums + rows[i / s.vectors] * job->sums_stride +
                               (size_t)(i % s.vectors) * LANES);
    }
}

/* All loads come before any store, since a group may name a row twice. */
INLINE void sparse_finish(Vec *sums, const SparseJob *job, const size_t *rows, const SparseKind s) {
    size_t offsets[SPARSE_BLOCK_ROWS];
    UNROLLED
    for (int r = 0; r < s.rows; r++)
        offsets[r] = rows[r] * job->output_stride;
    if (job->residual) {
        UNROLLED
        for (int i = 0; i < s.rows * s.vectors; i++)
            sums[i] +=
                vec_load(job->residual + offsets[i / s.vectors] + (size_t)(i % s.vectors) * LANES);
    }
    vec_clamp_all(sums, s.rows * s.vectors, &job->clamp);
    float *output = job->output;
    UNROLLED
    for (int i = 0; i < s.rows * s.vectors; i++)
        vec_store(output + offsets[i / s.vectors] + (size_t)(i % s.vectors) * LANES, sums[i]);
    if (!job->prefetches)
        return;
    UNROLLED
    for (int r = 0; r < s.rows; r++) {
        prefetch_tile(output + offsets[r] + (size_t)s.vectors * LANES, s.vectors);
        if (job->residual)
            prefetch_tile(job->residual + offsets[r] + (size_t)s.vectors * LANES, s.vectors);
    }
}

INLINE void sparse_step(Vec *sums, const float *input, size_t stride, const uint16_t *offsets,
                        const float *values, const SparseKind s) {
    const float *pixels = nullptr;
    UNROLLED
    for (int r = 0; r < s.rows; r++) {
        if (r == 0 || s.rows != SPARSE_BLOCK_ROWS) {
            pixels = input + offsets[r] * stride;
            READ_AFRESH(
                pixels); /* on some CPUs, an indexed operand costs an operation of its own */
        }
        UNROLLED
        for (int v = 0; v < s.vectors; v++)
            sums[r * s.vectors + v] =
                vec_fma(vec_splat(values[r]), vec_load(pixels + (size_t)v * LANES),
                        sums[r * s.vectors + v]);
    }
}

INLINE void group_rows(size_t *rows, const SparseGroup *group, const SparseKind s) {
    UNROLLED
    for (int r = 0; r < s.rows; r++)
        rows[r] = s.rows == SPARSE_BLOCK_ROWS ? group->rows[0] + (size_t)r : group->rows[r];
}

/* A group is over too soon to repay the addresses that the compiler would work out ahead. */
INLINE void sparse_tile(const SparseJob *job, const SparseKind s) {
    const uint16_t *offset = job->offsets;
    const float *value = job->values, *input = job->input;
    for (const SparseGroup *group = job->groups, *last = group + job->group_count; group < last;
         group++) {
        size_t rows[SPARSE_BLOCK_ROWS];
        Vec sums[MOST_SPARSE_SUMS];
        READ_AFRESH(job);
        group_rows(rows, group, s);
        sparse_start(sums, job, rows, s);
        const int columns = s.rows == SPARSE_BLOCK_ROWS ? 1 : s.rows;
        for (const uint16_t *end = offset + (size_t)group->count * columns; offset < end;
             offset += columns, value += s.rows)
            sparse_step(sums, input, s.has_stride ? job->input_stride : 1, offset, value, s);
        sparse_finish(sums, job, rows, s);
    }
}

INLINE void sparse_rows(const SparseJob *job, const int rows, const int most) {
    UNROLLED
    for (int vectors = most; vectors > 0; vectors--) {
        if (job->vectors == (size_t)vectors && job->input_stride)
            sparse_tile(job, (SparseKind){rows, vectors, true});
        else if (job->vectors == (size_t)vectors)
            sparse_tile(job, (SparseKind){rows, vectors, false});
    }
}

static void sparse(const SparseJob *job) {
    if (job->block_rows > 1)
        sparse_rows(job, SPARSE_BLOCK_ROWS, BLOCK_VECTORS);
    else
        sparse_rows(job, SPARSE_GROUP_ROWS, SPARSE_VECTORS);
}

static void sparse_column(const SparseJob *job) {
    enum { ROWS = SPARSE_GROUP_ROWS };
    const uint16_t *offset = job->offsets;
    const float *value = job->values, *input = job->input;
    for (const SparseGroup *group = job->groups; group < job->groups + job->group_count; group++) {
        float sums[2][ROWS] = {};
        UNROLLED
        for (int r = 0; r < ROWS; r++) {
            size_t row = group->rows[r];
            sums[0][r] = job->bias ? job->bias[row] : job->sums[row * job->sums_stride];
            sums[1][r] = job->residual ? job->residual[row * job->output_stride] : 0;
        }
        for (size_t k = 0; k < group->count; k++, offset += ROWS, value += ROWS) {
            UNROLLED
            for (int r = 0; r < ROWS; r++) { /* the two take turns, which halves the latency */
                float older = sums[0][r];
                sums[0][r] = sums[1][r];
                sums[1][r] = older + value[r] * input[offset[r]];
            }
        }
        UNROLLED
        for (int r = 0; r < ROWS; r++)
            job->output[group->rows[r] * job->output_stride] =
                vec_clamp(vec_splat(sums[0][r] + sums[1][r]), job->clamp)[0];
    }
}
