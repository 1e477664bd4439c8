/* Gemm and MatMul on float32. */
#include "ops/matmul.h"
#include "ops/dense_product.h"
#include "ops/padding.h"
#include "ops/sparse_rows.h"
#include "ops/walk.h"

enum { A, B, C };

typedef struct {
    Product product;
    bool c_is_bias; /* otherwise C differs from row to row */
    Census census;
    DenseProduct dense;
    SparseMatrix sparse;
    SparseRows tiles;
    bool uses_tiles;
} State;

static Weights matrix_weights(const Layer *layer, const float *b, const float *c) {
    const State *state = layer->state;
    return (Weights){.layer = layer,
                     .data = b,
                     .outputs = state->product.columns,
                     .channels = state->product.depth,
                     .positions = 1,
                     .output_stride = state->product.transposes_b ? state->product.depth : 1,
                     .channel_stride = state->product.transposes_b ? 1 : state->product.columns,
                     .factor = state->product.alpha,
                     .bias = state->c_is_bias ? c : nullptr,
                     .bias_step = state->c_is_bias && shape_count(&layer->inputs[C]->shape) > 1,
                     .bias_factor = state->product.beta};
}

static bool adds_matrix(const State *state) {
    return state->product.beta != 0 && !state->c_is_bias;
}

static bool infer_product(Layer *layer, Error *error) {
    State *state = layer->state;
    const Tensor *c = layer_input(layer, C);
    if (!expect_floats(layer, error) || !product_infer(&state->product, layer, B, c, error))
        return false;
    const Product *product = &state->product;
    state->c_is_bias = c && product->beta != 0 &&
                       shape_span(&c->shape, 0, c->shape.rank - 1) == 1 &&
                       layer->inputs[B]->shape.rank >= 2;
    bool has_columns = layer->inputs[B]->shape.rank >= 2;
    layer->fuses = has_columns && !adds_matrix(state) ? FUSES_ALL : FUSES_ACTIVATION;
    layer->channel_axis = layer->outputs->shape.rank - 1;
    return true;
}

static size_t packed_matrices_floats(const Layer *layer) {
    const State *state = layer->state;
    return shape_count(&state->product.b_stack) *
           dense_product_packed_floats(layer->machine, &state->dense);
}

/* A C that is not a bias follows the packed matrices, times beta. */
static void pack_dense(const Layer *layer, const void *const *inputs, void *packed) {
    const State *state = layer->state;
    const float *c = state->product.beta != 0 ? inputs[C] : nullptr;
    size_t floats = dense_product_packed_floats(layer->machine, &state->dense);
    for (size_t i = 0; i < shape_count(&state->product.b_stack); i++) {
        Weights weights = matrix_weights(
            layer, (const float *)inputs[B] + i * state->product.depth * state->product.columns, c);
        dense_product_pack(&state->dense, &weights, (float *)packed + i * floats);
    }
    for (size_t i = 0; c && adds_matrix(state) && i < shape_count(&layer->inputs[C]->shape); i++)
        ((float *)packed)[packed_matrices_floats(layer) + i] = state->product.beta * c[i];
}

static void pack_sparse(const Layer *layer, const void *const *inputs, void *packed) {
    const State *state = layer->state;
    Weights weights = matrix_weights(layer, inputs[B], state->c_is_bias ? inputs[C] : nullptr);
    sparse_matrix_pack(&state->sparse, &weights, packed);
}

static double one_by_one_cost(const State *state) {
    return (double)state->product.rows * sparse_column_cost(state->census, state->product.columns);
}

static bool copies_a(const State *state) {
    return state->product.transposes_a || state->dense.is_bfloat;
}

static void prepare_product(Layer *layer) {
    State *state = layer->state;
    Weights weights = matrix_weights(layer, layer->inputs[B]->data, nullptr);
    state->dense = state->product.transposes_a
                       ? dense_product_plan(layer->machine, state->product.rows,
                                            state->product.depth, state->product.columns, 1)
                       : dense_product_plan_for(&weights, state->product.rows, 1);
    double dense_cycles = dense_product_cost(layer->machine, &state->dense),
           sparse_cycles = INFINITY;
    if (layer->has_constant_weights && shape_count(&state->product.b_stack) == 1 &&
        state->product.depth > 0) {
        state->census = weights_census(&weights);
        layer->weight_count = state->product.depth * state->product.columns;
        layer->zero_count = layer->weight_count - state->census.nonzeros;
        state->tiles = sparse_rows_plan(&weights, state->census, state->product.rows);
        if (!state->product.transposes_a && !adds_matrix(state))
            sparse_cycles =
                fmin(sparse_rows_cost(layer->machine, &state->tiles), one_by_one_cost(state));
    }
    layer->choice.is_sparse = sparse_cycles < dense_cycles;
    explain_sparsity(layer, sparse_cycles, dense_cycles);
    if (layer->choice.is_sparse) {
        state->uses_tiles = sparse_cycles < one_by_one_cost(state);
        state->sparse =
            state->uses_tiles ? state->tiles.matrix : sparse_column_plan(&weights, state->census);
        layer->thread_floats =
            state->uses_tiles ? sparse_scratch_floats(&state->sparse, state->tiles.band_blocks) : 0;
        layer->choice.kernel = state->uses_tiles ? "sparse rows" : "sparse fully connected";
        layer->packing = sparse_matrix_packing(&state->sparse, pack_sparse);
        return;
    }
    size_t c_floats = adds_matrix(state) ? shape_count(&layer->inputs[C]->shape) : 0;
    layer->choice.kernel = state->dense.is_bfloat ? "bf16 gemm" : "dense gemm";
    layer->packing =
        (Packing){pack_dense, (packed_matrices_floats(layer) + c_floats) * sizeof(float),
                  state->dense.is_bfloat};
    layer->shared_floats = copies_a(state) ? state->product.rows * state->dense.depth : 0;
}

static void spread_c(const Run *run) {
    const Shape *output = &run->layer->outputs->shape, *c = &run->layer->inputs[C]->shape;
    Walk walk = walk_broadcast(output, (const Shape *[]){output, c, nullptr});
    walk_copy_all(run, &walk, run->outputs[0],
                  (const float *)run->packed + packed_matrices_floats(run->layer), sizeof(float));
}

static bool run_product(const Run *run, Error *) {
    const Layer *layer = run->layer;
    const State *state = layer->state;
    if (layer->choice.is_sparse) {
        if (state->uses_tiles)
            sparse_rows_run(run, &state->tiles);
        else
            sparse_column_run(run, &state->sparse, state->product.rows);
        return true;
    }
    if (adds_matrix(state))
        spread_c(run);
    const float *residual = adds_matrix(state) ? run->outputs[0] : run->residual;
    size_t rows = state->product.rows, depth = state->product.depth;
    for (size_t i = 0; i < shape_count(&state->product.stack); i++) {
        const float *a =
            (const float *)run->inputs[A] +
            broadcast_index(&state->product.a_stack, &state->product.stack, i) * rows * depth;
        if (state->product.transposes_a)
            layer->machine->kernels->transpose(a, rows, depth, rows, run->shared_scratch, depth);
        else if (state->dense.is_bfloat)
            round_to_scratch(run, a, rows * depth);
        size_t offset = i * rows * state->product.columns;
        GemmJob job =
            gemm_job_for_matrix(copies_a(state) ? run->shared_scratch : a, state->dense.depth);
        job.output = (float *)run->outputs[0] + offset;
        job.output_stride = state->product.columns;
        job.residual = residual ? residual + offset : nullptr;
        const float *packed = (const float *)run->packed +
                              broadcast_index(&state->product.b_stack, &state->product.stack, i) *
                                  dense_product_packed_floats(layer->machine, &state->dense);
        dense_product_run(run, &state->dense, packed, &job);
    }
    return true;
}

#define PRODUCT                                                                                    \
    .required_inputs = 2, .state_size = sizeof(State), .packed_inputs = 1 << B | 1 << C,           \
    .general = &op_general_product, .infer = infer_product, .prepare = prepare_product,            \
    .run = run_product

const Operator op_gemm = {PRODUCT, .optional_inputs = 1};
const Operator op_mat_mul = {PRODUCT};
