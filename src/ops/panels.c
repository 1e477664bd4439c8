#include "ops/panels.h"

#include "ops/dense_product.h"

static size_t panel_width(const Kernels *kernels, size_t columns, size_t first) {
    return round_up(MIN(columns - first, kernels->gemm_columns), kernels->lanes);
}

void panels_pack(const Kernels *kernels, Matrix matrix, size_t depth, size_t columns,
                 float *panels) {
    for (size_t first = 0; depth > 0 && first < columns; first += kernels->gemm_columns) {
        size_t width = panel_width(kernels, columns, first), count = MIN(columns - first, width);
        const float *from = matrix.data + first * matrix.column_stride;
        float *panel = panels + first * depth;
        if (count < width)
            memset(panel, 0, depth * width * sizeof(float));
        if (matrix.column_stride != 1)
            kernels->transpose(from, matrix.column_stride, count, depth, panel, width);
        for (size_t k = 0; matrix.column_stride == 1 && k < depth; k++)
            memcpy(panel + k * width, from + k * matrix.row_stride, count * sizeof(float));
    }
}

size_t panels_index(const Kernels *kernels, size_t depth, size_t columns, size_t row,
                    size_t column) {
    size_t first = column - column % kernels->gemm_columns;
    return first * depth + row * panel_width(kernels, columns, first) + column - first;
}

static void multiply_part(const Kernels *kernels, const PanelProduct *product, Range depth) {
    GemmJob job = gemm_job_for_matrix(product->input + depth.begin, range_size(depth));
    job.rows.end = product->rows;
    job.row_stride = product->input_stride;
    job.output_stride = product->output_stride;
    job.clamp = NO_CLAMP;
    for (size_t first = 0; product->rows > 0 && first < product->columns; first += job.columns) {
        job.columns = MIN(product->columns - first, kernels->gemm_columns);
        job.panel = product->panels + first * product->depth +
                    depth.begin * panel_width(kernels, product->columns, first);
        job.output = product->output + first;
        job.residual = product->adds ? job.output : nullptr;
        kernels->gemm(&job);
    }
}

void panels_multiply(const Kernels *kernels, const PanelProduct *product) {
    multiply_part(kernels, product, (Range){0, product->depth});
}

void panels_multiply_exactly(const Kernels *kernels, const PanelProduct *product, uint32_t *sums) {
    enum { EXACT_DEPTH = (1 << 24) / (255 * 255) };
    size_t columns = product->columns;
    memset(sums, 0, product->rows * columns * sizeof *sums);
    for (size_t k = 0; k < product->depth; k += EXACT_DEPTH) {
        multiply_part(kernels, product, (Range){k, MIN(k + EXACT_DEPTH, product->depth)});
        for (size_t row = 0; row < product->rows; row++)
            for (size_t c = 0; c < columns; c++)
                sums[row * columns + c] +=
                    (uint32_t)(int32_t)product->output[row * product->output_stride + c];
    }
}
