/* A sparse fully connected layer on many rows, as in a transformer. A tile of rows is turned so
 * that each lane has one, which makes it the product that conv_planes.c has. */
#pragma once

#include "ops/sparse_matrix.h"

typedef struct {
    SparseMatrix matrix;
    size_t rows, tiles, band_blocks;
} SparseRows;

SparseRows sparse_rows_plan(const Weights *weights, Census census, size_t rows);

/* In cycles. */
double sparse_rows_cost(const Machine *machine, const SparseRows *plan);

void sparse_rows_run(const Run *run, const SparseRows *plan);
