#include "engine/unfilled.h"

#include "ops/coded.h"
#include "ops/quantize.h"
#include "ops/table.h"

enum { BYTES, SCALE, ZERO, WEIGHTS = 1 };

static uint8_t flip_of(const Tensor *bytes) { return bytes->type == CLEAVE_UINT8 ? 128 : 0; }

/* Its zeros can then be counted in the bytes. */
bool unfilled_takes(const Analysis *analysis, const Layer *layer) {
    if (layer->op != &op_dequantize_linear)
        return false;
    const Tensor *bytes = layer->inputs[BYTES], *scale = layer->inputs[SCALE],
                 *zero = layer_input(layer, ZERO);
    bool takes = type_size(bytes->type) == 1 && bytes->shape.rank >= 2 && tensor_bytes(bytes) > 0;
    for (size_t i = 0; takes && i < shape_count(&scale->shape); i++)
        takes = isfinite(parameter_of(scale, i)) &&
                (zero ? parameter_of(zero, i) : 0) == flip_of(bytes);
    return analysis->is_unfilled[layer->node->outputs.ids[0]] = takes;
}

static Layer *source_of(const Analysis *analysis, int value) {
    return &analysis->layers[analysis->graph->values[value].producer];
}

static bool fill(const Analysis *analysis, int value, Error *error) {
    if (value == NONE || !analysis->is_unfilled[value])
        return true;
    analysis->is_unfilled[value] = false;
    return layer_run_alone(source_of(analysis, value), nullptr, 0, error);
}

bool unfilled_before_node(const Analysis *analysis, int n, Error *error) {
    const Node *node = &analysis->graph->nodes[n];
    const Operator *op = operator_find(node);
    int x = id_list_at(node->inputs, 0), weights = id_list_at(node->inputs, WEIGHTS);
    bool waits = (op == &op_conv || op == &op_gemm || op == &op_mat_mul) && x != NONE &&
                 !analysis->held[x].data && weights != NONE && analysis->is_unfilled[weights];
    if (waits && op == &op_conv && !analysis->censuses[n].is_taken) {
        const Tensor *bytes = source_of(analysis, weights)->inputs[BYTES];
        size_t depth = shape_span(&bytes->shape, 1, bytes->shape.rank);
        analysis->censuses[n] = byte_weights_census(&(ByteWeights){
            bytes->data, flip_of(bytes), (size_t)bytes->shape.dims[0], depth, 1, depth, 1});
    }
    for (size_t i = 0; i < node->inputs.count; i++)
        if ((!waits || i != WEIGHTS) && !fill(analysis, node->inputs.ids[i], error))
            return false;
    return true;
}

bool unfilled_finish(const Analysis *analysis, Error *error) {
    const Part *part = analysis->part;
    bool ok = true;
    for (size_t i = 0; ok && i < part->nodes.count; i++) {
        const Layer *layer = &analysis->layers[part->nodes.ids[i]];
        if (layer->op != &op_coded_conv && layer->op != &op_coded_matmul)
            for (size_t k = 0; ok && k < layer->node->inputs.count; k++)
                ok = fill(analysis, layer->node->inputs.ids[k], error);
    }
    for (size_t i = 0; ok && i < part->outputs.count; i++)
        ok = fill(analysis, part->outputs.ids[i], error);
    return ok;
}
