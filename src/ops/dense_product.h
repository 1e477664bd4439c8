/* A dense product with packed weights, divided for the caches and the threads. Convolution over
 * pixels, Gemm and MatMul all come down to it. */
#pragma once

#include "ops/weights.h"

/* Each group multiplies its own slice of the rows by its own weights. */
typedef struct {
    size_t rows, depth, groups;
    size_t columns; /* of one group */
    size_t row_blocks, panels, panel_blocks;
    size_t joined; /* of the weights' groups in each of these, with zeros between them */
    bool prefetches;
    bool is_bfloat; /* the depth then counts pairs of bfloat16 numbers, as the job does */
} DenseProduct;

DenseProduct dense_product_plan(const Machine *machine, size_t rows, size_t depth, size_t columns,
                                size_t groups);

/* In bfloat16, if the model asks for that and the weights allow it. */
DenseProduct dense_product_plan_for(const Weights *weights, size_t rows, size_t groups);

double dense_product_cost(const Machine *machine, const DenseProduct *product);

/* Each group packs as its bias and then its panels (see GemmJob), by position and then channel. */
size_t dense_product_packed_floats(const Machine *machine, const DenseProduct *product);
void dense_product_pack(const DenseProduct *product, const Weights *weights, float *packed);

/* `job` describes the rows, the residual and the output of the first group. */
void dense_product_run(const Run *run, const DenseProduct *product, const float *packed,
                       const GemmJob *job);

/* A job whose rows are those of a plain matrix. */
static inline GemmJob gemm_job_for_matrix(const float *matrix, size_t depth) {
    return (GemmJob){.input = matrix,
                     .line_rows = SIZE_MAX,
                     .row_stride = depth,
                     .runs_down.count = 1,
                     .runs_across.count = 1,
                     .run_length = depth};
}
