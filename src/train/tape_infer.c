/* The shapes of a part for a batch, which the file may not have been exported for. */
#include "engine/layer.h"
#include "ops/arguments.h"
#include "train/tape.h"

static bool shape_input(Tape *tape, const BackpropSetup *setup, Error *error) {
    Tensor *input = &tape->tensors[setup->input];
    ElementType declared = tape->graph->values[setup->input].tensor.type;
    *input = (Tensor){CLEAVE_FLOAT32, setup->example};
    input->shape.dims[0] = (int64_t)setup->batch;
    if ((declared != CLEAVE_FLOAT32 && declared != CLEAVE_UNDEFINED) || input->shape.rank < 1 ||
        !shape_is_known(&input->shape))
        return UNSUPPORTED(error, "training needs a float32 input whose sizes are declared");
    return shape_check(&input->shape, error) &&
           (shape_count(&input->shape) > 0 || INVALID(error, "the input has no elements"));
}

/* A file exported for one example has that 1 in its Reshapes. Their first axis takes the batch. */
static bool fit_reshape(Tape *tape, Tensor *sizes, size_t batch, Error *error) {
    if (!sizes->data || sizes->type != CLEAVE_INT64 || shape_count(&sizes->shape) == 0)
        return true;
    int64_t *fitted = pool_copy(tape->pool, sizes->data, tensor_bytes(sizes), error);
    if (!fitted)
        return false;
    bool has_open_axis = false;
    for (size_t axis = 0; axis < shape_count(&sizes->shape); axis++)
        has_open_axis |= fitted[axis] == -1;
    if (!has_open_axis)
        fitted[0] = -1;
    else if (fitted[0] == 1)
        fitted[0] = (int64_t)batch;
    sizes->data = fitted;
    return true;
}

static bool infer_layer(Tape *tape, Layer *layer, const Node *node, size_t batch, Error *error) {
    int data = id_list_at(node->inputs, 0), sizes = id_list_at(node->inputs, 1);
    bool reshapes = text_equal(node->type, "Reshape") && data != NONE && sizes != NONE &&
                    !tape->tensors[data].data;
    Tensor given = reshapes ? tape->tensors[sizes] : (Tensor){};
    bool ok = (!reshapes || fit_reshape(tape, &tape->tensors[sizes], batch, error)) &&
              layer_infer(layer, tape->graph, node, tape->tensors, nullptr, &tape->space.machine,
                          tape->pool, error);
    if (reshapes) /* other nodes may read the same sizes */
        tape->tensors[sizes] = given;
    return ok;
}

/* Floats that are rearranged are not computed here, because they may be a weight being trained. */
static bool is_known(const Layer *layer) {
    bool known = operator_can_fold(layer->op);
    for (size_t i = 0; i < layer->input_count; i++)
        known &= !layer->inputs[i] || layer->inputs[i]->data || layer->op->reads_shapes_only ||
                 input_is_in(layer->op->type_inputs, i);
    return known && gradient_find(layer) != &gradient_of_transpose;
}

static bool compute_known(Tape *tape, Layer *layer, Error *error) {
    IdList outputs = layer->node->outputs;
    for (size_t i = 0; i < outputs.count; i++) {
        Tensor *output = &layer->outputs[i];
        output->data = layer->is_view && i == 0
                           ? layer->inputs[0]->data
                           : pool_aligned(tape->pool, tensor_bytes(output), 1, error);
        if (!output->data)
            return false;
        if (outputs.ids[i] != NONE)
            tape->tensors[outputs.ids[i]] = *output;
    }
    return layer->is_view || layer_run_alone(layer, nullptr, 0, error);
}

static bool infer_node(Tape *tape, int n, size_t batch, Error *error) {
    const Node *node = &tape->graph->nodes[n];
    const Operator *op = operator_find(node);
    Layer *layer = &tape->layers[n];
    bool can_infer = op && !op->is_eager && !op->is_dynamic;
    if (can_infer && !infer_layer(tape, layer, node, batch, error))
        return false;
    if (can_infer && is_known(layer))
        return compute_known(tape, layer, error);
    if (!can_infer || (!layer_is_view_in_training(layer) && !gradient_find(layer)))
        return UNSUPPORTED(error, "Cleave cannot train %s", node_text(tape->graph, node).text);
    return (id_list_at(node->outputs, 0) != NONE && shape_count(&layer->outputs->shape) > 0) ||
           INVALID(error, "%s has no elements to train", node_text(tape->graph, node).text);
}

static bool check_setup(const Graph *graph, const BackpropSetup *setup, Error *error) {
    bool are_values = (size_t)setup->input < graph->value_count && setup->outputs.count > 0;
    for (size_t i = 0; i < setup->outputs.count; i++)
        are_values &= (size_t)setup->outputs.ids[i] < graph->value_count;
    return (are_values && !graph->values[setup->input].is_weight) ||
           INVALID(error, "training needs an input and an output among the graph's values");
}

bool tape_infer(Tape *tape, const BackpropSetup *setup, Error *error) {
    const Graph *graph = tape->graph;
    IdList input, outputs;
    tape->tensors = POOL_NEW(tape->pool, Tensor, graph->value_count, error);
    tape->layers = POOL_NEW(tape->pool, Layer, graph->node_count, error);
    if (!tape->tensors || !tape->layers || !check_setup(graph, setup, error) ||
        !id_list_copy(&input, (IdList){&(int){setup->input}, 1}, tape->pool, error) ||
        !id_list_copy(&outputs, setup->outputs, tape->pool, error) ||
        !part_trace(&tape->part, graph, input, outputs, tape->pool, error) ||
        !shape_input(tape, setup, error))
        return false;
    for (size_t i = 0; i < tape->part.weights.count; i++) {
        int id = tape->part.weights.ids[i];
        tape->tensors[id] = graph->values[id].tensor;
        if (!tape->tensors[id].data)
            return INVALID(error, "the weight '%s' is not loaded", graph->values[id].name);
    }
    for (size_t i = 0; i < tape->part.nodes.count; i++)
        if (!infer_node(tape, tape->part.nodes.ids[i], setup->batch, error))
            return false;
    return true;
}
