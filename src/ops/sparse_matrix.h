/* Weights kept as their non-zeros.
 *
 * The columns are divided into slices whose inputs fit L1, and the rows into bands. Within a band
 * and a slice the rows are sorted by length. So those that run together need little padding, and
 * the CPU predicts where they end. */
#pragma once

#include "ops/weights.h"

Census weights_census(const Weights *weights);

typedef struct {
    size_t rows, block_rows, band_rows, entries;
    size_t channels, positions, slice_channels;
    size_t tile;         /* floats from one column's inputs to the next, and from one row's sums */
    bool reads_in_place; /* the inputs then have a stride of their own */
} SparseMatrix;

/* For the kernel on tiles. It has no slices if one channel's positions are too many for it. */
SparseMatrix sparse_matrix_plan(const Weights *weights, Census census, size_t block_rows);

static inline size_t sparse_slice_count(const SparseMatrix *matrix) {
    return divide_up(matrix->channels, matrix->slice_channels);
}

static inline size_t sparse_band_count(const SparseMatrix *matrix) {
    return divide_up(matrix->rows, matrix->band_rows);
}

static inline Range sparse_band_rows(const SparseMatrix *matrix, Range bands) {
    return (Range){bands.begin * matrix->band_rows,
                   MIN(bands.end * matrix->band_rows, matrix->rows)};
}

/* Into how many parts the bands go, for a product of that many tiles. */
size_t sparse_band_blocks(const SparseMatrix *matrix, const Machine *machine, size_t tiles);

/* Of one part: a slice's inputs, and then the sums. */
size_t sparse_scratch_floats(const SparseMatrix *matrix, size_t band_blocks);
static inline size_t sparse_input_floats(const SparseMatrix *matrix) {
    return matrix->slice_channels * matrix->positions * matrix->tile;
}

/* Cycles for each vector, in tiles of that many. */
double sparse_vector_cost(const SparseMatrix *matrix, double tile_vectors);

Packing sparse_matrix_packing(const SparseMatrix *matrix,
                              void (*pack)(const Layer *, const void *const *, void *));
void sparse_matrix_pack(const SparseMatrix *matrix, const Weights *weights, void *packed);

/* The job for one band of one slice, which leaves its results in the band's `sums`. The caller adds
 * the input. */
SparseJob sparse_matrix_job(const SparseMatrix *matrix, const Run *run, size_t slice, size_t band,
                            float *sums);

/* Says why the layer is sparse or dense, given the estimates of both. */
void explain_sparsity(Layer *layer, double sparse_cycles, double dense_cycles);

/* A fully connected layer, one row of inputs at a time. The cost is in cycles for each. */
double sparse_column_cost(Census census, size_t outputs);
SparseMatrix sparse_column_plan(const Weights *weights, Census census);
void sparse_column_run(const Run *run, const SparseMatrix *matrix, size_t input_rows);
