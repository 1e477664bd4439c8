/* Convolutions and matrix products of codes: the choice of method, and what the methods share. */
#include "ops/coded.h"
#include "ops/sparse_matrix.h"

enum { DYNAMIC_ZERO = 1, DYNAMIC_FACTORS };

Census byte_weights_census(const ByteWeights *weights) {
    size_t depth = weights->channels * weights->positions, count = weights->outputs * depth;
    const uint8_t *bytes = weights->data, zero = weights->flip;
    Census census = {.is_taken = true};
    uint8_t highest = 0; /* once the narrow ones start at 0 */
    for (size_t i = 0; i < count; i++) {
        census.nonzeros += bytes[i] != zero;
        highest = MAX(highest, (uint8_t)(bytes[i] + zero + LARGEST_NARROW_WEIGHT));
    }
    census.is_narrow = highest <= 2 * LARGEST_NARROW_WEIGHT;
    if (weights->outputs % SPARSE_BLOCK_ROWS || weights->output_stride != depth)
        return census;
    for (const uint8_t *row = bytes; row < bytes + count; row += SPARSE_BLOCK_ROWS * depth) {
        uint32_t blocks = 0;
        for (size_t k = 0; k < depth; k++) {
            uint8_t any = 0;
            for (size_t r = 0; r < SPARSE_BLOCK_ROWS; r++)
                any |= row[r * depth + k] ^ zero;
            blocks += any != 0;
        }
        census.blocks += blocks;
    }
    return census;
}

size_t coded_starts_bytes(const Coded *coded) {
    return round_up((coded->weights.outputs + MOST_CODE_LANES) * sizeof(int32_t), CACHE_LINE);
}

void *coded_pack_starts(const Coded *coded, void *packed) {
    const ByteWeights weights = coded->weights;
    size_t depth = weights.channels * weights.positions;
    int32_t *restrict starts = memset(packed, 0, coded_starts_bytes(coded));
    if (weights.output_stride == 1) {
        for (size_t k = 0; k < depth; k++)
            for (size_t output = 0; output < weights.outputs; output++)
                starts[output] +=
                    (int8_t)(weights.data[k * weights.outputs + output] ^ weights.flip);
    } else {
        for (size_t output = 0; output < weights.outputs; output++)
            for (size_t k = 0; k < depth; k++)
                starts[output] += (int8_t)(weights.data[output * depth + k] ^ weights.flip);
    }
    for (size_t output = 0; output < weights.outputs; output++)
        starts[output] *= coded->kernels->input_shift - coded->input.zero;
    return (char *)packed + coded_starts_bytes(coded);
}

static size_t element_bytes(Coding coding) { return coding_is_floats(coding) ? sizeof(float) : 1; }

Ending coded_ending(const Run *run, size_t first) {
    Ending ending = ((const Coded *)run->layer->state)->ending;
    Activation activation = run->layer->epilogue.activation;
    if (run->packed)
        ending.starts = run->packed;
    if (ending_takes(activation.kind))
        ending.activation = activation;
    if (run->residual)
        ending.residual =
            (const char *)run->residual + first * element_bytes(ending.residual_coding);
    ending.output = (char *)run->outputs[0] + first * element_bytes(ending.output_coding);
    return ending;
}

static const CodedMethod *method_for(const Layer *layer, Layout layout) {
    if (layout == LAYOUT_PLANES)
        return &coded_sparse;
    return isinf(coded_depthwise.cost(layer)) ? &coded_dense : &coded_depthwise;
}

static double cost_conv(const Layer *layer, Layout layout) {
    return method_for(layer, layout)->cost(layer);
}

static double cost_matmul(const Layer *layer, Layout layout) {
    return layout == LAYOUT_PLAIN ? coded_dense.cost(layer) : INFINITY;
}

static void narrow_conv(Layer *layer, Range rows) {
    layer->macs *= (double)range_size(rows) / ((const Sliding *)layer->state)->window.y.output;
    sliding_narrow(layer, rows);
}

static void prepare_product(Layer *layer) {
    Coded *coded = layer->state;
    coded->method = method_for(layer, layer->layout);
    coded->method->prepare(layer);
    layer->choice.kernel = coded->method->name;
    layer->choice.is_sparse = coded->method == &coded_sparse;
    explain_sparsity(layer, coded_sparse.cost(layer), cost_conv(layer, LAYOUT_PIXELS));
}

static bool run_product(const Run *run, Error *) {
    ((const Coded *)run->layer->state)->method->run(run);
    return true;
}

/* With this zero, the packed starts are the sums of the weights. */
static void prepare_dynamic(Layer *layer) {
    Coded *coded = layer->state;
    coded->input.zero = coded->kernels->input_shift - 1;
    prepare_product(layer);
    layer->shared_floats = 2 * (coded->weights.outputs + MOST_CODE_LANES);
}

static bool run_dynamic(const Run *run, Error *) {
    const Coded *coded = run->layer->state;
    size_t columns = coded->weights.outputs;
    const float *factors = run->inputs[DYNAMIC_FACTORS];
    size_t step = shape_count(&run->layer->inputs[DYNAMIC_FACTORS]->shape) > 1;
    int32_t offset = coded->kernels->input_shift - *(const uint8_t *)run->inputs[DYNAMIC_ZERO];
    float *scales = run->shared_scratch;
    int32_t *starts = (int32_t *)(scales + columns + MOST_CODE_LANES);
    for (size_t c = 0; c < columns; c++) {
        scales[c] = factors[c * step];
        starts[c] = ((const int32_t *)run->packed)[c] * offset;
    }
    Ending ending = coded_ending(run, 0);
    ending.scales = scales, ending.starts = starts;
    coded_multiply(run, run->inputs[0], &ending);
    return true;
}

const Operator op_coded_conv = {
    .state_size = sizeof(Coded),
    .needs_layout = true,
    .cost = cost_conv,
    .input_rows = sliding_input_rows,
    .narrow = narrow_conv,
    .prepare = prepare_product,
    .run = run_product,
};
const Operator op_coded_matmul = {.state_size = sizeof(Coded),
                                  .cost = cost_matmul,
                                  .prepare = prepare_product,
                                  .run = run_product};
const Operator op_dynamic_matmul = {.state_size = sizeof(Coded),
                                    .cost = cost_matmul,
                                    .prepare = prepare_dynamic,
                                    .run = run_dynamic};
