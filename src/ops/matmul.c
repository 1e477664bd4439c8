/* Gemm and MatMul. */
#include "ops/arguments.h"
#include "ops/dense_product.h"
#include "ops/sparse_matrix.h"
#include "ops/walk.h"

enum { A, B, C };

/* A stack of products of rows x depth by depth x columns. */
typedef struct {
    size_t rows, depth, columns;
    Shape stack, a_stack, b_stack;
    bool transposes_a, transposes_b;
    bool c_is_bias; /* otherwise C differs from row to row */
    float alpha, beta;
    Census census;
    DenseProduct dense;
    SparseMatrix sparse;
} State;

static Weights matrix_weights(const Layer *layer, const float *b, const float *c) {
    const State *state = layer->state;
    return (Weights){.layer = layer,
                     .data = b,
                     .outputs = state->columns,
                     .channels = state->depth,
                     .positions = 1,
                     .output_stride = state->transposes_b ? state->depth : 1,
                     .channel_stride = state->transposes_b ? 1 : state->columns,
                     .factor = state->alpha,
                     .bias = state->c_is_bias ? c : NULL,
                     .bias_step = state->c_is_bias && shape_count(&layer->inputs[C]->shape) > 1,
                     .bias_factor = state->beta};
}

static Shape leading_axes(const Shape *shape) {
    Shape leading = *shape;
    leading.rank = MAX(shape->rank - 2, 0);
    return leading;
}

static bool infer_product(Layer *layer, Error *error) {
    State *state = layer->state;
    const Shape *a = &layer->inputs[A]->shape, *b = &layer->inputs[B]->shape;
    if (!expect_floats(layer, error))
        return false;
    bool a_is_matrix = a->rank >= 2, b_is_matrix = b->rank >= 2;
    state->transposes_a &= a_is_matrix;
    int a_depth_axis = a->rank - (state->transposes_a ? 2 : 1);
    int b_depth_axis = b->rank - (b_is_matrix && !state->transposes_b ? 2 : 1);
    if (a->rank == 0 || b->rank == 0 || a->dims[a_depth_axis] != b->dims[b_depth_axis])
        return INVALID(error, "cannot multiply %s by %s", shape_text(a).text, shape_text(b).text);
    state->depth = (size_t)a->dims[a_depth_axis];
    state->a_stack = leading_axes(a);
    state->b_stack = leading_axes(b);
    state->rows = a_is_matrix ? (size_t)a->dims[a->rank - (state->transposes_a ? 1 : 2)] : 1;
    state->columns = b_is_matrix ? (size_t)b->dims[b->rank - (state->transposes_b ? 2 : 1)] : 1;
    if (!broadcast_shapes(&state->stack, &state->a_stack, &state->b_stack, error))
        return false;

    Shape shape = state->stack;
    if (a_is_matrix)
        shape.dims[shape.rank++] = (int64_t)state->rows;
    if (b_is_matrix)
        shape.dims[shape.rank++] = (int64_t)state->columns;
    if (!shape_check(&shape, error))
        return false;
    /* One B for the whole stack makes it one tall product. */
    if (shape_count(&state->b_stack) == 1 && !state->transposes_a) {
        state->rows *= shape_count(&state->stack);
        state->stack = state->a_stack = state->b_stack = (Shape){0};
    }
    layer->macs = (double)shape_count(&shape) * (double)state->depth;
    layer->fuses = b_is_matrix ? FUSES_ALL : FUSES_ACTIVATION;
    layer->channel_axis = shape.rank - 1;
    return set_output_shape(layer, &shape);
}

static bool infer_mat_mul(Layer *layer, Error *error) {
    ((State *)layer->state)->alpha = 1;
    return infer_product(layer, error);
}

static bool infer_gemm(Layer *layer, Error *error) {
    State *state = layer->state;
    state->transposes_a = node_int(layer->node, "transA", 0);
    state->transposes_b = node_int(layer->node, "transB", 0);
    state->alpha = node_float(layer->node, "alpha", 1);
    const Tensor *c = layer_input(layer, C);
    state->beta = c ? node_float(layer->node, "beta", 1) : 0;
    if (layer->inputs[B]->shape.rank != 2)
        return INVALID(error, "B must be a matrix, not %s",
                       shape_text(&layer->inputs[B]->shape).text);
    if (!infer_product(layer, error))
        return false;
    if (!c || state->beta == 0)
        return true;
    const Shape *output = &layer->outputs->shape;
    Shape both;
    if (!broadcast_shapes(&both, output, &c->shape, error) || !shape_equal(&both, output))
        return INVALID(error, "cannot add C of shape %s to a product of shape %s",
                       shape_text(&c->shape).text, shape_text(output).text);
    state->c_is_bias = shape_span(&c->shape, 0, c->shape.rank - 1) == 1;
    if (!state->c_is_bias)
        layer->fuses = FUSES_ACTIVATION;
    return true;
}

static bool adds_matrix(const State *state) { return state->beta != 0 && !state->c_is_bias; }

static size_t packed_matrices_floats(const Layer *layer) {
    const State *state = layer->state;
    return shape_count(&state->b_stack) *
           dense_product_packed_floats(layer->machine, &state->dense);
}

/* A C that is not a bias follows the packed matrices, times beta. */
static void pack_dense(const Layer *layer, const void *const *inputs, void *packed) {
    const State *state = layer->state;
    const float *c = state->beta != 0 ? inputs[C] : NULL;
    size_t floats = dense_product_packed_floats(layer->machine, &state->dense);
    for (size_t i = 0; i < shape_count(&state->b_stack); i++) {
        Weights weights =
            matrix_weights(layer, (const float *)inputs[B] + i * state->depth * state->columns, c);
        dense_product_pack(&state->dense, &weights, (float *)packed + i * floats);
    }
    for (size_t i = 0; c && adds_matrix(state) && i < shape_count(&layer->inputs[C]->shape); i++)
        ((float *)packed)[packed_matrices_floats(layer) + i] = state->beta * c[i];
}

static void pack_sparse(const Layer *layer, const void *const *inputs, void *packed) {
    const State *state = layer->state;
    Weights weights = matrix_weights(layer, inputs[B], state->c_is_bias ? inputs[C] : NULL);
    sparse_matrix_pack(&state->sparse, &weights, packed);
}

static void prepare_product(Layer *layer) {
    State *state = layer->state;
    state->dense = dense_product_plan(layer->machine, state->rows, state->depth, state->columns, 1);
    double dense_cycles = dense_product_cost(layer->machine, &state->dense),
           sparse_cycles = INFINITY;
    Weights weights = matrix_weights(layer, layer->inputs[B]->data, NULL);
    if (layer->has_constant_weights && shape_count(&state->b_stack) == 1 && state->depth > 0) {
        state->census = weights_census(&weights);
        layer->weight_count = state->depth * state->columns;
        layer->zero_count = layer->weight_count - state->census.nonzeros;
        if (!state->transposes_a && !adds_matrix(state))
            sparse_cycles = (double)state->rows * sparse_column_cost(state->census, state->columns);
    }
    layer->choice.is_sparse = sparse_cycles < dense_cycles;
    explain_sparsity(layer, sparse_cycles, dense_cycles);
    if (layer->choice.is_sparse) {
        state->sparse = sparse_column_plan(&weights, state->census);
        layer->choice.kernel = "sparse fully connected";
        layer->packing = sparse_matrix_packing(&state->sparse, pack_sparse);
        return;
    }
    size_t c_floats = adds_matrix(state) ? shape_count(&layer->inputs[C]->shape) : 0;
    layer->choice.kernel = "dense gemm";
    layer->packing =
        (Packing){pack_dense, (packed_matrices_floats(layer) + c_floats) * sizeof(float), 0};
    layer->shared_floats = state->transposes_a ? state->rows * state->depth : 0;
}

static void spread_c(const Run *run) {
    const Shape *output = &run->layer->outputs->shape, *c = &run->layer->inputs[C]->shape;
    Walk walk = {0};
    for (int axis = 0; axis < output->rank; axis++)
        walk_add_axis(&walk, (size_t)output->dims[axis],
                      (Offsets){{broadcast_stride(output, output->rank, axis),
                                 broadcast_stride(c, output->rank, axis)}});
    walk_copy(&walk, (Range){0, walk_run_count(&walk)}, run->outputs[0],
              (const float *)run->packed + packed_matrices_floats(run->layer), sizeof(float));
}

/* Which of an operand's matrices goes with matrix `index` of the broadcast stack. */
static size_t matrix_index(const Shape *stack, const Shape *operand, size_t index) {
    size_t found = 0;
    for (int axis = stack->rank - 1; axis >= 0; axis--) {
        size_t size = (size_t)stack->dims[axis];
        found += index % size * (size_t)broadcast_stride(operand, stack->rank, axis);
        index /= size;
    }
    return found;
}

static bool run_product(const Run *run, Error *error) {
    (void)error;
    const Layer *layer = run->layer;
    const State *state = layer->state;
    if (layer->choice.is_sparse) {
        sparse_column_run(run, &state->sparse, state->rows);
        return true;
    }
    if (adds_matrix(state))
        spread_c(run);
    const float *residual = adds_matrix(state) ? run->outputs[0] : run->residual;
    size_t rows = state->rows, depth = state->depth;
    for (size_t i = 0; i < shape_count(&state->stack); i++) {
        const float *a = (const float *)run->inputs[A] +
                         matrix_index(&state->stack, &state->a_stack, i) * rows * depth;
        if (state->transposes_a)
            layer->machine->kernels->transpose(a, rows, depth, rows, run->shared_scratch, depth);
        size_t offset = i * rows * state->columns;
        GemmJob job = gemm_job_for_matrix(state->transposes_a ? run->shared_scratch : a, depth);
        job.output = (float *)run->outputs[0] + offset;
        job.output_stride = state->columns;
        job.residual = residual ? residual + offset : NULL;
        const float *packed = (const float *)run->packed +
                              matrix_index(&state->stack, &state->b_stack, i) *
                                  dense_product_packed_floats(layer->machine, &state->dense);
        dense_product_run(run, &state->dense, packed, &job);
    }
    return true;
}

#define PRODUCT                                                                                    \
    .required_inputs = 2, .state_size = sizeof(State), .packed_inputs = 1 << B | 1 << C,           \
    .prepare = prepare_product, .run = run_product

const Operator op_gemm = {PRODUCT, .optional_inputs = 1, .infer = infer_gemm};
const Operator op_mat_mul = {PRODUCT, .infer = infer_mat_mul};
