/* Matrix products on one thread, for operators that divide their work themselves. */
#pragma once

#include "ops/running.h"

typedef struct {
    const float *data;
    size_t row_stride, column_stride;
} Matrix;

/* The right-hand matrix of depth x columns, as the panels of GemmJob. */
static inline size_t panels_floats(const Kernels *kernels, size_t depth, size_t columns) {
    return multiply_sizes(depth, round_up(columns, kernels->lanes));
}

/* One of the matrix's strides is 1. */
void panels_pack(const Kernels *kernels, Matrix matrix, size_t depth, size_t columns,
                 float *panels);

/* Where one weight goes, for packing into zeroed panels one by one. */
size_t panels_index(const Kernels *kernels, size_t depth, size_t columns, size_t row,
                    size_t column);

/* output (+)= input x panels */
typedef struct {
    const float *input;
    size_t rows, input_stride;
    const float *panels;
    size_t depth, columns;
    float *output;
    size_t output_stride;
    bool adds;
} PanelProduct;

void panels_multiply(const Kernels *kernels, const PanelProduct *product);

/* For whole numbers up to 255 in size, which floats multiply and add exactly for a while. `sums`
 * is rows x columns, and wraps as int32 does. The product's output is scratch. */
void panels_multiply_exactly(const Kernels *kernels, const PanelProduct *product, uint32_t *sums);
