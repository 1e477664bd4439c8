/* Finds the convolutions and matrix products that can run on codes: float ones between
 * DequantizeLinear nodes, the QLinear ones, and MatMulInteger with the scaling after it. */
#include "engine/coding.h"
#include "ops/matmul.h"
#include "ops/quantized_inputs.h"
#include "ops/table.h"

enum { WEIGHTS = 1, BIAS };

/* A layer's weights as the file has them. A scale or zero point is single, or is for each index of
 * `axis`, where NONE stands for that of the output channels. */
typedef struct {
    const Tensor *bytes, *scale, *zero;
    int axis;
    bool is_constant;
} Stored;

static bool is_conv(const Layer *layer) {
    return layer->op == &op_conv || layer->op == &op_qlinear_conv;
}

static bool is_float_product(const Layer *layer) {
    return layer->op == &op_conv || layer->op == &op_gemm || layer->op == &op_mat_mul;
}

static bool are_constant(const Analysis *analysis, const Layer *layer, size_t first, size_t end) {
    for (size_t i = first; i < end; i++)
        if (layer_input(layer, i) && !analysis->is_constant[layer->node->inputs.ids[i]])
            return false;
    return true;
}

static Stored find_weights(const Analysis *analysis, const Layer *layer) {
    if (layer->op == &op_qlinear_conv || layer->op == &op_qlinear_mat_mul ||
        layer->op == &op_mat_mul_integer) {
        const QuantizedInputs *at = layer->variant;
        return (Stored){layer->inputs[at->weights], layer_input(layer, at->weight_scale),
                        layer_input(layer, at->weight_zero), NONE,
                        layer->has_constant_weights &&
                            (at->weight_scale == NO_INPUT ||
                             are_constant(analysis, layer, 1, layer->input_count))};
    }
    int n = is_float_product(layer)
                ? analysis->graph->values[layer->node->inputs.ids[WEIGHTS]].producer
                : NONE;
    if (n == NONE || analysis->layers[n].op != &op_dequantize_linear ||
        !layer->has_constant_weights)
        return (Stored){};
    const Layer *source = &analysis->layers[n];
    int rank = source->outputs->shape.rank;
    int64_t axis = node_int(source->node, "axis", 1);
    return (Stored){source->inputs[0], source->inputs[1], layer_input(source, 2),
                    node_int(source->node, "block_size", 0) > 0
                        ? rank
                        : (int)CLAMP(axis < 0 ? axis + rank : axis, 0, rank),
                    true};
}

bool layer_has_byte_weights(const Analysis *analysis, const Layer *layer) {
    return find_weights(analysis, layer).is_constant;
}

static const char *describe_conv(Coded *state, const Layer *layer, const Shape *weights) {
    Volume volume;
    Shape shape;
    Error unused;
    if (weights->rank > 4 || !volume_infer(&volume, &shape, &layer->inputs[0]->shape, layer,
                                           weights->dims + 2, (size_t)weights->rank - 2, &unused))
        return "in float, as it has three axes";
    size_t channels = (size_t)weights->dims[1];
    state->sliding = (Sliding){{volume.axes[1], volume.axes[2]}};
    state->groups = (size_t)layer->inputs[0]->shape.dims[1] / channels;
    state->weights = (ByteWeights){.outputs = (size_t)weights->dims[0],
                                   channels,
                                   volume.positions,
                                   channels * volume.positions,
                                   volume.positions};
    return nullptr;
}

static const char *describe_matrix(Coded *state, const Layer *layer, const Shape *weights) {
    const Product *product = layer->state;
    const Tensor *c =
        is_float_product(layer) && product->beta != 0 ? layer_input(layer, BIAS) : nullptr;
    if (weights->rank != 2 || product->transposes_a ||
        (c && shape_span(&c->shape, 0, c->shape.rank - 1) != 1))
        return "in float, as it is no plain fully connected layer";
    int rows = (int)(shape_count(&layer->outputs->shape) / product->columns);
    state->sliding = (Sliding){{{1, 1, 1, 1, 1, 0}, {rows, rows, 1, 1, 1, 0}}};
    state->groups = 1;
    state->weights = (ByteWeights){.outputs = product->columns,
                                   product->depth,
                                   1,
                                   product->transposes_b ? product->depth : 1,
                                   product->transposes_b ? 1 : product->columns};
    return nullptr;
}

/* Gives why the layer cannot run on codes, or else null and its sizes and weights. */
static const char *describe(Coded *state, const Layer *layer, const Stored *stored) {
    const Tensor *bytes = stored->bytes;
    if (!bytes || (bytes->type != CLEAVE_INT8 && bytes->type != CLEAVE_UINT8) ||
        tensor_bytes(bytes) == 0 || layer_is_empty(layer))
        return "in float, as its weights are not bytes";
    const char *obstacle =
        (is_conv(layer) ? describe_conv : describe_matrix)(state, layer, &bytes->shape);
    if (obstacle)
        return obstacle;
    ByteWeights *weights = &state->weights;
    weights->data = bytes->data;
    weights->flip = bytes->type == CLEAVE_UINT8 ? 128 : 0;
    int axis = !is_conv(layer) && !((const Product *)layer->state)->transposes_b;
    if (stored->axis != NONE && stored->axis != axis && shape_count(&stored->scale->shape) > 1)
        return "in float, as its weights' scales are not by output channel";
    for (size_t c = 0; c < weights->outputs; c++) {
        if ((stored->zero ? parameter_of(stored->zero, c) : 0) != weights->flip)
            return "in float, as its weights are not symmetric about zero";
        if (stored->scale && !isnormal((float)parameter_of(stored->scale, c)))
            return "in float, as a scale of its weights is no ordinary number";
    }
    return weights->channels * weights->positions > MOST_CODED_DEPTH
               ? "in float, as its sums could overflow"
               : nullptr;
}

static void count_weights(Coder *coder, Coded *state, Layer *layer) {
    if (!layer->census->is_taken)
        *layer->census = byte_weights_census(&state->weights);
    state->census = *layer->census;
    layer->weight_count =
        state->weights.outputs * state->weights.channels * state->weights.positions;
    layer->zero_count = layer->weight_count - state->census.nonzeros;
    layer->choice.note =
        code_kernels_for(coder->analysis->machine->kernels, state->census.is_narrow)->note;
}

static void fill_factors(Coder *coder, Coded *state, const Layer *layer, const Stored *stored) {
    size_t count = state->weights.outputs, padded = count + MOST_CODE_LANES;
    float *scales = coder_array(coder, 2 * padded, sizeof *scales);
    if (!scales)
        return;
    bool is_float = is_float_product(layer), is_gemm = layer->op == &op_gemm;
    float alpha = is_gemm ? ((const Product *)layer->state)->alpha : 1;
    float beta = is_gemm ? ((const Product *)layer->state)->beta : 1;
    const QuantizedInputs *at = is_float ? nullptr : layer->variant;
    const Tensor *bias = layer_input(layer, at ? at->bias : BIAS);
    for (size_t c = 0; c < count; c++) {
        float step = state->input.step * (float)parameter_of(stored->scale, c);
        float given =
            bias && beta != 0 ? (float)parameter_of(bias, c) * (is_float ? beta : step) : 0;
        scales[c] = step * alpha * epilogue_scale(layer, c);
        scales[padded + c] = epilogue_bias(layer, c, given);
    }
    state->ending.scales = scales, state->ending.biases = scales + padded;
}

static Coding qlinear_coding(const Coder *coder, const Layer *layer, const Tensor *bytes,
                             size_t scale) {
    return coding_of(coder, bytes->type, layer->node->inputs.ids[scale],
                     layer->node->inputs.ids[scale + 1]);
}

bool coder_try_product(Coder *coder, const Step *step) {
    Layer *layer = step->layer;
    Stored stored = find_weights(coder->analysis, layer);
    if (!stored.is_constant || !stored.scale)
        return false;
    const QuantizedInputs *at = is_float_product(layer) ? nullptr : layer->variant;
    int x = step->inputs.ids[0];
    Coded state = {.input = at ? qlinear_coding(coder, layer, layer->inputs[0], at->x_scale)
                               : coder->forms[x].coding};
    Coding output = at ? qlinear_coding(coder, layer, layer->outputs, at->y_scale)
                       : coder_wanted_coding(coder, step);
    if (coding_is_floats(state.input) || (at && coding_is_floats(output)))
        layer->choice.note = "in float, as it does not read bytes of one scale";
    else
        layer->choice.note = describe(&state, layer, &stored);
    if (layer->choice.note)
        return false;
    count_weights(coder, &state, layer);
    fill_factors(coder, &state, layer, &stored);
    state.ending.output_coding = output;
    int inputs[] = {coder_codes(coder, step, x), NONE};
    if (layer->epilogue.has_residual)
        inputs[1] = coder_residual(coder, step, &state, step->inputs.ids[layer->input_count]);
    const Step *reader = coder_only_reader(coder, step->outputs.ids[0]);
    if (!coding_is_floats(output))
        coder->forms[(at ? step : reader)->outputs.ids[0]].product =
            (int)(coder->steps.size / sizeof(Step));
    coder_add(coder, step, is_conv(layer) ? &op_coded_conv : &op_coded_matmul, &state,
              (IdList){inputs, 1 + layer->epilogue.has_residual},
              coder_result(coder, step, output));
    return true;
}

/* If the step that alone reads `step` is `op` with a number for each column or for all, gives it
 * and sets that other input. */
static const Step *then_by_columns(const Coder *coder, const Step *step, const Operator *op,
                                   int *other) {
    const Step *next = coder_only_reader(coder, step->outputs.ids[0]);
    if (!next || next->layer->op != op ||
        step->layer->epilogue.activation.kind != ACTIVATION_NONE ||
        !shape_equal(&next->layer->outputs->shape, &step->layer->outputs->shape))
        return nullptr;
    *other = next->inputs.ids[next->inputs.ids[0] == step->outputs.ids[0]];
    const Shape *shape = &coder->tensors[*other].shape;
    return shape_span(shape, 0, shape->rank - 1) == 1 ? next : nullptr;
}

static const Step *only_writer(const Coder *coder, int value) {
    const Form *form = &coder->forms[value];
    return form->writer == NONE || form->reader_count > 1 ? nullptr
                                                          : &coder->fused->steps[form->writer];
}

/* MatMulInteger, Cast, Mul and perhaps Add. The first two are put off, since the factors may only
 * be computed after them. */
static bool find_dynamic_chain(const Coder *coder, const Step *product, const Step **scaling,
                               int *factors) {
    const Layer *layer = product->layer;
    const Step *cast = coder_only_reader(coder, product->outputs.ids[0]);
    const Tensor *zero = layer_input(layer, 2);
    return layer->op == &op_mat_mul_integer && layer->inputs[0]->type == CLEAVE_UINT8 && zero &&
           shape_count(&zero->shape) == 1 && ((const Product *)layer->state)->depth % QUAD == 0 &&
           cast && cast->layer->op == &op_cast &&
           declared_type(cast->layer->outputs) == CLEAVE_FLOAT32 &&
           (*scaling = then_by_columns(coder, cast, &op_mul, factors));
}

static void add_dynamic_product(Coder *coder, const Step *product, const Step *scaling,
                                int factors) {
    Layer *layer = product->layer;
    Stored stored = find_weights(coder->analysis, layer);
    Coded state = {};
    (void)describe(&state, layer, &stored);
    count_weights(coder, &state, layer);
    int bias;
    const Step *last = then_by_columns(coder, scaling, &op_add, &bias);
    last = last && coder->analysis->is_constant[bias] ? last : scaling;
    float *biases = coder_array(coder, state.weights.outputs + MOST_CODE_LANES, sizeof *biases);
    for (size_t c = 0; biases && last != scaling && c < state.weights.outputs; c++)
        biases[c] = (float)parameter_of(&coder->tensors[bias], c);
    state.ending.biases = biases;
    layer->epilogue.activation = last->layer->epilogue.activation;
    coder->is_done[last - coder->fused->steps] = true;
    coder->hosts[scaling->node] = coder->hosts[last->node] = product->node;
    int inputs[] = {product->inputs.ids[0], product->inputs.ids[2], factors};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        coder_need(coder, inputs[i]);
    coder_add(coder, product, &op_dynamic_matmul, &state, (IdList){inputs, COUNT_OF(inputs)},
              last->outputs.ids[0]);
}

bool coder_try_dynamic_product(Coder *coder, const Step *step) {
    const Step *scaling;
    int factors;
    for (size_t i = 0; step->layer->op == &op_mul && i < 2; i++) {
        const Step *cast = only_writer(coder, step->inputs.ids[i]);
        if (!cast || cast->layer->op != &op_cast || !coder->is_done[cast - coder->fused->steps])
            continue;
        add_dynamic_product(coder, only_writer(coder, cast->inputs.ids[0]), step,
                            step->inputs.ids[!i]);
        return true;
    }
    Stored stored = find_weights(coder->analysis, step->layer);
    Coded state = {};
    if (!stored.is_constant || !find_dynamic_chain(coder, step, &scaling, &factors) ||
        (step->layer->choice.note = describe(&state, step->layer, &stored)))
        return false;
    /* Two products could be each other's factors. */
    const Step *other = only_writer(coder, factors);
    if (other && other->layer->op == &op_cast)
        return false;
    coder->is_done[coder->forms[step->outputs.ids[0]].reader] = true;
    return true;
}
