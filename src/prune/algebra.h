/* Large matrix products and inverses, on the engine's kernels and threads. */
#pragma once

#include "ops/panels.h"

typedef struct {
    const Kernels *kernels;
    Workers *workers;
    float *panels; /* for each thread */
} Algebra;

bool algebra_start(Algebra *algebra, const Kernels *kernels, Workers *workers, Pool *pool,
                   Error *error);

/* output (+)= left x right. Strides count floats from row to row. */
typedef struct {
    const float *left;
    size_t left_stride;
    Matrix right;
    size_t rows, depth, columns;
    float *output;
    size_t output_stride;
    bool adds;
    bool is_lower; /* only what lies on or below the diagonal is needed */
} Multiplication;

void algebra_multiply(const Algebra *algebra, Multiplication product);

/* Copies the lower triangle of a square matrix onto the upper. */
void algebra_mirror(float *matrix, size_t size);

/* Inverts a positive definite matrix in place. `scratch` is as large. */
void algebra_invert(const Algebra *algebra, float *matrix, float *scratch, size_t size);
