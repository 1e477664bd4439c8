/* Weights kept as their non-zeros.
 *
 * The columns are divided into slices whose inputs fit L1, and the rows into bands. Within a band
 * and a slice the rows are sorted by length, so that the CPU predicts where each one ends. */
#pragma once

#include "ops/weights.h"

enum { SPARSE_BAND_ROWS = 64, MAX_SLICE_COLUMNS = UINT16_MAX };

Census weights_census(const Weights *weights);

typedef struct {
    size_t rows, block_rows, entries;
    size_t channels, positions, slice_channels;
} SparseMatrix;

/* A slice gets at most `slice_columns` columns, or one channel's. */
SparseMatrix sparse_matrix_plan(const Weights *weights, Census census, size_t block_rows,
                                size_t slice_columns);

static inline size_t sparse_slice_count(const SparseMatrix *matrix) {
    return divide_up(matrix->channels, matrix->slice_channels);
}

static inline size_t sparse_band_count(const SparseMatrix *matrix) {
    return divide_up(matrix->rows, SPARSE_BAND_ROWS);
}

Packing sparse_matrix_packing(const SparseMatrix *matrix,
                              void (*pack)(const Layer *, const void *const *, void *));
void sparse_matrix_pack(const SparseMatrix *matrix, const Weights *weights, void *packed);

/* The job for one band of one slice. `output` and `residual` point to the matrix's first row. The
 * caller adds the input. */
SparseJob sparse_matrix_job(const SparseMatrix *matrix, const Run *run, size_t slice, size_t band,
                            float *output, const float *residual, size_t output_stride);

/* Says why the layer is sparse or dense, given the estimates of both. */
void explain_sparsity(Layer *layer, double sparse_cycles, double dense_cycles);

/* A fully connected layer, one row of inputs at a time. The cost is in cycles for each. */
double sparse_column_cost(Census census, size_t outputs);
SparseMatrix sparse_column_plan(const Weights *weights, Census census);
void sparse_column_run(const Run *run, const SparseMatrix *matrix, size_t input_rows);
