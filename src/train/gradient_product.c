/* The gradient of Gemm and MatMul, Y = alpha A B + beta C: two more products on the same kernel. */
#include "ops/dense_product.h"
#include "ops/matmul.h"
#include "train/gradient.h"

enum { A, B, C };

/* The sizes are those after any transposition. */
typedef struct {
    const float *data;
    size_t rows, columns;
    bool is_transposed;
} Factor;

static Factor transposed(Factor factor) {
    return (Factor){factor.data, factor.columns, factor.rows, !factor.is_transposed};
}

/* sink (+)= alpha x left x right. */
static void multiply(const Step *step, Sink sink, Factor left, Factor right) {
    const Layer *layer = step->layer;
    size_t rows = left.rows, depth = left.columns, columns = right.columns;
    DenseProduct product = dense_product_plan(layer->machine, rows, depth, columns, 1);
    float *packed = step->space->shared_scratch;
    float *upright = packed + dense_product_packed_floats(layer->machine, &product);
    Weights weights = {.layer = layer,
                       .data = right.data,
                       .outputs = columns,
                       .channels = depth,
                       .positions = 1,
                       .output_stride = right.is_transposed ? depth : 1,
                       .channel_stride = right.is_transposed ? 1 : columns,
                       .factor = ((const Product *)step->state)->alpha};
    dense_product_pack(&product, &weights, packed);
    if (left.is_transposed)
        step->kernels->transpose(left.data, rows, depth, rows, upright, depth);
    GemmJob job = gemm_job_for_matrix(left.is_transposed ? upright : left.data, depth);
    job.output = sink.data;
    job.residual = sink.adds ? sink.data : nullptr;
    job.output_stride = columns;
    dense_product_run(&step->run, &product, packed, &job);
}

static void reserve_product(const Step *step, size_t rows, size_t depth, size_t columns) {
    DenseProduct product = dense_product_plan(step->layer->machine, rows, depth, columns, 1);
    step_reserve(step, dense_product_packed_floats(step->layer->machine, &product) + rows * depth,
                 0);
}

static bool prepare_product(Step *step, Pool *, Error *error) {
    Product *p = step->state;
    if (!product_infer(p, step->layer, B, layer_input(step->layer, C), error))
        return false;
    reserve_product(step, p->transposes_a ? p->depth : p->rows, p->columns,
                    p->transposes_a ? p->rows : p->depth);
    reserve_product(step, p->transposes_b ? p->columns : p->depth, p->rows,
                    p->transposes_b ? p->depth : p->columns);
    return true;
}

/* One of the stack's matrices, as input A or B holds it. */
static Factor factor_at(const Step *step, size_t input, size_t index) {
    const Product *p = step->state;
    Factor factor = input == A ? (Factor){nullptr, p->rows, p->depth, p->transposes_a}
                               : (Factor){nullptr, p->depth, p->columns, p->transposes_b};
    size_t own = broadcast_index(input == A ? &p->a_stack : &p->b_stack, &p->stack, index);
    factor.data = step_input(step, input) + own * factor.rows * factor.columns;
    return factor;
}

static void backward_factor(const Step *step, size_t input) {
    const Product *p = step->state;
    Sink sink = step->of_inputs[input];
    size_t count = shape_count(&p->stack);
    if (shape_count(input == A ? &p->a_stack : &p->b_stack) < count)
        sink = sink_cleared(sink, step->inputs[input]->count);
    for (size_t i = 0; sink.data && i < count; i++) {
        Factor own = factor_at(step, input, i), other = transposed(factor_at(step, !input, i));
        Factor of_y = {step->of_output + i * p->rows * p->columns, p->rows, p->columns, false};
        Factor left = input == A ? of_y : other, right = input == A ? other : of_y;
        Sink part = {sink.data + (own.data - step_input(step, input)), sink.adds};
        if (own.is_transposed)
            multiply(step, part, transposed(right), transposed(left));
        else
            multiply(step, part, left, right);
    }
}

static void backward_c(const Step *step) {
    const Product *p = step->state;
    const Shape *c = &step->layer->inputs[C]->shape, *y = &step->layer->outputs->shape;
    float *sums = sink_cleared(step->of_inputs[C], step->inputs[C]->count).data;
    size_t columns = y->rank ? (size_t)y->dims[y->rank - 1] : 1;
    size_t across = y->rank ? (size_t)broadcast_stride(c, y->rank, y->rank - 1) : 0;
    for (size_t first = 0; p->beta != 0 && first < step->output->count; first += columns) {
        float *row = sums + (shape_count(c) == columns * across ? 0 : broadcast_index(c, y, first));
        for (size_t column = 0; column < columns; column++)
            row[column * across] += p->beta * step->of_output[first + column];
    }
}

static void backward_product(const Step *step) {
    backward_factor(step, A);
    backward_factor(step, B);
    if (step_sink(step, C).data)
        backward_c(step);
}

const Gradient gradient_of_product = {.inputs = 7,
                                      .state_size = sizeof(Product),
                                      .prepare = prepare_product,
                                      .backward = backward_product};
