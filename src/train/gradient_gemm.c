/* The gradient of Gemm, Y = alpha A B + beta C: two more products on the same kernel. */
#include "ops/arguments.h"
#include "ops/dense_product.h"
#include "train/gradient.h"

enum { A, B, C };

/* The sizes are those after any transposition. */
typedef struct {
    const float *data;
    size_t rows, columns;
    bool is_transposed;
} Matrix;

static Matrix transposed(Matrix matrix) {
    return (Matrix){matrix.data, matrix.columns, matrix.rows, !matrix.is_transposed};
}

static Matrix input_matrix(const Run *run, size_t input, const char *transposition) {
    const int64_t *dims = run->layer->inputs[input]->shape.dims;
    Matrix stored = {run->inputs[input], (size_t)dims[0], (size_t)dims[1], false};
    return node_int(run->layer->node, transposition, 0) ? transposed(stored) : stored;
}

/* sum += alpha x left x right. */
static bool add_product(float *sum, Matrix left, Matrix right, const Backward *backward,
                        Error *error) {
    const Layer *layer = backward->forward->layer;
    size_t rows = left.rows, depth = left.columns, columns = right.columns;
    DenseProduct product = dense_product_plan(layer->machine, rows, depth, columns, 1);
    size_t packed_floats = dense_product_packed_floats(layer->machine, &product);
    size_t floats = packed_floats + (left.is_transposed ? rows * depth : 0);
    if (!buffer_resize(backward->scratch, multiply_sizes(floats, sizeof(float)), error))
        return false;
    float *packed = (float *)backward->scratch->data, *upright = packed + packed_floats;
    Weights weights = {.layer = layer,
                       .data = right.data,
                       .outputs = columns,
                       .channels = depth,
                       .positions = 1,
                       .output_stride = right.is_transposed ? depth : 1,
                       .channel_stride = right.is_transposed ? 1 : columns,
                       .factor = node_float(layer->node, "alpha", 1)};
    dense_product_pack(&product, &weights, packed);
    if (left.is_transposed)
        layer->machine->kernels->transpose(left.data, rows, depth, rows, upright, depth);
    GemmJob job = gemm_job_for_matrix(left.is_transposed ? upright : left.data, depth);
    job.residual = job.output = sum;
    job.output_stride = columns;
    dense_product_run(backward->forward, &product, packed, &job);
    return true;
}

/* left x right is the gradient of `factor`, which may be stored the other way round. */
static bool add_to_factor(float *sum, Matrix factor, Matrix left, Matrix right,
                          const Backward *backward, Error *error) {
    if (!sum)
        return true;
    return factor.is_transposed
               ? add_product(sum, transposed(right), transposed(left), backward, error)
               : add_product(sum, left, right, backward, error);
}

static void add_to_c(float *sum, Matrix of_y, const Layer *layer) {
    float beta = node_float(layer->node, "beta", 1);
    const Shape *c = &layer->inputs[C]->shape;
    size_t down = (size_t)broadcast_stride(c, 2, 0), across = (size_t)broadcast_stride(c, 2, 1);
    for (size_t row = 0; row < of_y.rows; row++)
        for (size_t column = 0; column < of_y.columns; column++)
            sum[row * down + column * across] += beta * of_y.data[row * of_y.columns + column];
}

bool gradient_of_gemm(const Backward *backward, Error *error) {
    const Run *run = backward->forward;
    const Layer *layer = run->layer;
    if (layer->inputs[A]->shape.rank != 2)
        return UNSUPPORTED(error, "A must be a matrix, not %s",
                           shape_text(&layer->inputs[A]->shape).text);
    Matrix a = input_matrix(run, A, "transA"), b = input_matrix(run, B, "transB");
    Matrix of_y = {backward->of_output, a.rows, b.columns, false};
    if (layer_input(layer, C) && backward->of_inputs[C])
        add_to_c(backward->of_inputs[C], of_y, layer);
    return add_to_factor(backward->of_inputs[A], a, of_y, transposed(b), backward, error) &&
           add_to_factor(backward->of_inputs[B], b, transposed(a), of_y, backward, error);
}
