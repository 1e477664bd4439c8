/* MatMulInteger and QLinearMatMul, exactly, on the float32 kernel. */
#include "ops/matmul.h"
#include "ops/panels.h"
#include "ops/quantized_inputs.h"

enum { TILE_ROWS = 24 };

static bool infer_quantized_product(Layer *layer, Error *error) {
    Product *p = layer->state;
    if (!product_infer(p, layer, ((const QuantizedInputs *)layer->variant)->weights, nullptr,
                       error))
        return false;
    if (p->transposes_a || p->transposes_b)
        return INVALID(error, "cannot transpose its inputs");
    return quantized_infer(layer, p->rows, p->columns, error);
}

static size_t matrix_floats(const Layer *layer) {
    const Product *p = layer->state;
    return panels_floats(layer->machine->kernels, p->depth, p->columns);
}

static void pack_weights(const Layer *layer, const void *const *inputs, void *packed) {
    const Product *p = layer->state;
    const Kernels *kernels = layer->machine->kernels;
    size_t weights = ((const QuantizedInputs *)layer->variant)->weights;
    const uint8_t *bytes = inputs[weights];
    Tensor zeros = quantized_weight_zeros(layer, inputs);
    bool is_signed = layer->inputs[weights]->type == CLEAVE_INT8;
    memset(packed, 0, layer->packing.bytes);
    for (size_t matrix = 0; matrix < shape_count(&p->b_stack); matrix++)
        for (size_t c = 0; c < p->columns; c++) {
            float zero = (float)parameter_of(&zeros, c);
            float *to = (float *)packed + matrix * matrix_floats(layer) +
                        panels_index(kernels, p->depth, p->columns, 0, c);
            size_t step = panels_index(kernels, p->depth, p->columns, 1, c) -
                          panels_index(kernels, p->depth, p->columns, 0, c);
            for (size_t k = 0; k < p->depth; k++) {
                uint8_t byte = bytes[(matrix * p->depth + k) * p->columns + c];
                to[k * step] = (float)(is_signed ? (int8_t)byte : byte) - zero;
            }
        }
}

static void prepare_quantized_product(Layer *layer) {
    const Product *p = layer->state;
    layer->packing = (Packing){
        pack_weights,
        multiply_sizes(shape_count(&p->b_stack) * sizeof(float), matrix_floats(layer)), 0};
    layer->thread_floats = TILE_ROWS * (p->depth + 2 * p->columns);
    layer->shared_floats = p->columns;
}

static void multiply_tiles(const Run *run, Range tiles, float *scratch) {
    const Product *p = run->layer->state;
    const Kernels *kernels = run->layer->machine->kernels;
    Tensor a = run_input(run, 0),
           zeros = run_input(run, ((const QuantizedInputs *)run->layer->variant)->x_zero);
    float *partial = scratch + TILE_ROWS * p->depth;
    uint32_t *sums = (uint32_t *)(partial + TILE_ROWS * p->columns);
    size_t each = divide_up(p->rows, TILE_ROWS);
    for (size_t tile = tiles.begin; tile < tiles.end; tile++) {
        size_t matrix = tile / each, first = tile % each * TILE_ROWS,
               rows = MIN(p->rows - first, (size_t)TILE_ROWS);
        size_t in_a = broadcast_index(&p->a_stack, &p->stack, matrix) * p->rows + first;
        for (size_t r = 0; r < rows; r++)
            kernels->dequantize(
                (const uint8_t *)a.data + (in_a + r) * p->depth,
                (ByteScale){1, (int32_t)parameter_of(&zeros, first + r), a.type == CLEAVE_INT8},
                scratch + r * p->depth, p->depth);
        const float *panels =
            (const float *)run->packed +
            broadcast_index(&p->b_stack, &p->stack, matrix) * matrix_floats(run->layer);
        panels_multiply_exactly(kernels,
                                &(PanelProduct){scratch, rows, p->depth, panels, p->depth,
                                                p->columns, partial, p->columns},
                                sums);
        for (size_t r = 0; r < rows; r++)
            quantized_store(run, sums + r * p->columns, first + r, (Range){0, p->columns},
                            (matrix * p->rows + first + r) * p->columns, 1, run->shared_scratch);
    }
}

static bool run_quantized_product(const Run *run, Error *) {
    const Product *p = run->layer->state;
    quantized_factors(run, run->shared_scratch, p->columns);
    run_in_parallel(run, multiply_tiles, shape_count(&p->stack) * divide_up(p->rows, TILE_ROWS),
                    p->depth * p->columns);
    return true;
}

#define PRODUCT                                                                                    \
    .state_size = sizeof(Product), .infer = infer_quantized_product,                               \
    .prepare = prepare_quantized_product, .run = run_quantized_product

const Operator op_mat_mul_integer = {PRODUCT, INTEGER_FORM};
const Operator op_qlinear_mat_mul = {PRODUCT, QLINEAR_FORM};
