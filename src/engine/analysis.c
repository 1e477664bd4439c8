#include "engine/analysis.h"

#include "engine/unfilled.h"

/* An input that is no larger is taken for sizes, if shapes are computed from it. From a larger one
 * they would be computed anew for each request, so they wait for the next stage. */
enum { MOST_SHAPING_ELEMENTS = 2 * MAX_RANK };

typedef enum { SHAPES_NOTHING, SHAPES_THROUGH_OTHERS, SHAPES_DIRECTLY } Shaping;

static Shaping *find_shaping_values(const Graph *graph, const Part *part, Pool *pool,
                                    Error *error) {
    Shaping *shaping = POOL_NEW(pool, Shaping, graph->value_count, error);
    for (size_t n = part->nodes.count; shaping && n-- > 0;) {
        const Node *node = &graph->nodes[part->nodes.ids[n]];
        const Operator *op = operator_find(node);
        bool passes_on = false;
        for (size_t i = 0; i < node->outputs.count; i++)
            passes_on |= node->outputs.ids[i] != NONE && shaping[node->outputs.ids[i]];
        passes_on &= !op->reads_shapes_only && operator_can_fold(op);
        for (size_t i = 0; !op->is_dynamic && i < node->inputs.count; i++) {
            int id = node->inputs.ids[i];
            if (id != NONE && input_is_in(op->shape_inputs, i))
                shaping[id] = SHAPES_DIRECTLY;
            else if (id != NONE && passes_on && !input_is_in(op->type_inputs, i) && !shaping[id])
                shaping[id] = SHAPES_THROUGH_OTHERS;
        }
    }
    return shaping;
}

static void hold_wide(Tensor *tensor) {
    if (type_is_narrow(tensor->type)) {
        tensor->narrow_type = tensor->type;
        tensor->type = CLEAVE_FLOAT32;
    }
}

static bool hold_source(Analysis *analysis, int id, Pool *known, Error *error) {
    const Tensor *source = &analysis->tensors[id];
    Tensor *held = &analysis->held[id];
    *held = *source;
    hold_wide(held);
    if (!held->narrow_type || !source->data)
        return true;
    if ((held->data = pool_aligned(known, tensor_bytes(held), 1, error)))
        analysis->here.kernels->widen(source->data, source->type == CLEAVE_BFLOAT16, held->data,
                                      shape_count(&held->shape));
    return held->data != nullptr;
}

static bool bind_sources(Analysis *analysis, const Tensor *values, Pool *pool, Pool *known,
                         Error *error) {
    const Part *part = analysis->part;
    const Shaping *shaping = find_shaping_values(analysis->graph, part, pool, error);
    if (!shaping)
        return false;
    for (size_t i = 0; i < part->inputs.count; i++) {
        int id = part->inputs.ids[i];
        Tensor *input = &analysis->tensors[id];
        *input = (Tensor){values[id].type, values[id].shape};
        bool is_small = shape_count(&input->shape) <= MOST_SHAPING_ELEMENTS;
        bool is_bound =
            values[id].data && (shaping[id] == SHAPES_DIRECTLY || (shaping[id] && is_small));
        if ((is_bound &&
             !(input->data = pool_copy(pool, values[id].data, tensor_bytes(input), error))) ||
            !hold_source(analysis, id, known, error))
            return false;
    }
    for (size_t i = 0; i < part->weights.count; i++) {
        int id = part->weights.ids[i];
        analysis->tensors[id] = analysis->graph->values[id].tensor;
        analysis->is_constant[id] = true;
        if (!hold_source(analysis, id, known, error))
            return false;
    }
    return true;
}

/* Unless the operator says otherwise, its floats are of the kind that it first reads. */
static void hold_outputs(Layer *layer) {
    const Tensor *model = nullptr;
    for (size_t i = layer->input_count; !layer->op->sets_types && i-- > 0;)
        if (layer->inputs[i] && layer->inputs[i]->type == CLEAVE_FLOAT32)
            model = layer->inputs[i];
    for (size_t i = 0; i < layer->node->outputs.count; i++) {
        Tensor *output = &layer->outputs[i];
        if (model && output->type == CLEAVE_FLOAT32)
            output->narrow_type = model->narrow_type;
        hold_wide(output);
    }
}

static bool fold_if_known(Analysis *analysis, Layer *layer, Pool *known, Error *error) {
    bool is_known = operator_can_fold(layer->op), is_constant = true;
    for (size_t i = 0; i < layer->input_count; i++) {
        is_known &= !layer->inputs[i] || layer->inputs[i]->data || layer->op->reads_shapes_only ||
                    input_is_in(layer->op->type_inputs, i);
        is_constant &= !layer->inputs[i] || input_is_in(layer->op->type_inputs, i) ||
                       analysis->is_constant[layer->node->inputs.ids[i]];
    }
    IdList outputs = layer->node->outputs;
    for (size_t i = 0; i < outputs.count; i++) {
        Tensor *output = &layer->outputs[i];
        if (is_known && !(output->data = pool_aligned(known, tensor_bytes(output), 1, error)))
            return false;
        if (outputs.ids[i] != NONE) {
            analysis->held[outputs.ids[i]] = *output;
            analysis->tensors[outputs.ids[i]] = (Tensor){declared_type(output), output->shape};
            analysis->is_constant[outputs.ids[i]] = is_known && is_constant;
        }
    }
    layer->machine = is_known ? &analysis->here : layer->machine;
    return !is_known || unfilled_takes(analysis, layer) ||
           layer_run_alone(layer, nullptr, known->limit, error) ||
           FAIL_IN(error, "%s", node_text(analysis->graph, layer->node).text);
}

static bool must_wait(const Analysis *analysis, const Node *node, const bool *is_left) {
    const Operator *op = operator_find(node);
    bool waits = op->is_dynamic || op->is_eager || id_list_any(node->inputs, is_left);
    for (size_t i = 0; i < node->inputs.count; i++) {
        int id = node->inputs.ids[i];
        waits |= id != NONE && input_is_in(op->shape_inputs, i) && !analysis->held[id].data &&
                 analysis->held[id].type != CLEAVE_UNDEFINED;
    }
    return waits;
}

static bool analyse_node(Analysis *analysis, int n, double *operations, Pool *pool, Pool *known,
                         Error *error) {
    Layer *layer = &analysis->layers[n];
    layer->census = &analysis->censuses[n];
    if (!unfilled_before_node(analysis, n, error) ||
        !layer_infer(layer, analysis->graph, &analysis->graph->nodes[n], analysis->held,
                     analysis->is_constant, analysis->machine, pool, error))
        return false;
    hold_outputs(layer);
    return layer_count_operations(layer, operations, analysis->most_operations, error) &&
           fold_if_known(analysis, layer, known, error);
}

/* A later stage computes again what follows from the weights alone, so that it can pack it. */
static void mark_needs(const Analysis *analysis, const Node *node, bool *is_needed) {
    const Operator *op = operator_find(node);
    size_t as_given = op->is_dynamic || op->is_eager ? node_own_inputs(node).count : 0;
    for (size_t i = 0; i < node->inputs.count; i++) {
        int id = node->inputs.ids[i];
        if (id != NONE && (i < as_given || !analysis->is_fixed[id]))
            is_needed[id] = true;
    }
}

/* Narrows the part to what can run now. A node passes on all of its outputs or none. */
static bool leave_the_rest(Analysis *analysis, const bool *is_left, bool *is_needed, Pool *pool,
                           Error *error) {
    const Graph *graph = analysis->graph;
    const Part *whole = analysis->part;
    Part *part = POOL_NEW(pool, Part, 1, error);
    IdList outputs, *passed = &analysis->passed_on;
    if (!part ||
        !id_list_create(&outputs, graph->value_count + whole->outputs.count, pool, error) ||
        !id_list_create(&analysis->left_outputs, whole->outputs.count, pool, error))
        return false;
    for (size_t i = 0; i < whole->nodes.count; i++) {
        IdList made = graph->nodes[whole->nodes.ids[i]].outputs;
        bool passes = id_list_any(made, is_needed) && !id_list_any(made, is_left);
        for (size_t k = 0; passes && k < made.count; k++)
            if (made.ids[k] != NONE && analysis->held[made.ids[k]].type != CLEAVE_UNDEFINED)
                id_list_tally(&outputs, made.ids[k]);
    }
    *passed = outputs;
    memset(is_needed, 0, graph->value_count);
    id_list_mark(*passed, is_needed);
    for (size_t i = 0; i < whole->outputs.count; i++) {
        int id = whole->outputs.ids[i];
        if (!is_needed[id])
            id_list_tally(is_left[id] ? &analysis->left_outputs : &outputs, id);
    }
    analysis->part = part;
    return part_trace(part, graph, whole->inputs, outputs, pool, error);
}

bool analysis_run(Analysis *analysis, const Tensor *values, Pool *pool, Pool *known, Error *error) {
    const Graph *graph = analysis->graph;
    const Part *part = analysis->part;
    analysis->tensors = POOL_NEW(pool, Tensor, graph->value_count, error);
    analysis->held = POOL_NEW(pool, Tensor, graph->value_count, error);
    analysis->is_constant = POOL_NEW(pool, bool, graph->value_count, error);
    analysis->is_unfilled = POOL_NEW(pool, bool, graph->value_count, error);
    analysis->layers = POOL_NEW(pool, Layer, graph->node_count, error);
    bool *is_left = POOL_NEW(pool, bool, graph->value_count, error);
    bool *is_needed = POOL_NEW(pool, bool, graph->value_count, error);
    Tensor *unknown = POOL_NEW(pool, Tensor, 1, error);
    if (!analysis->tensors || !analysis->held || !analysis->is_constant || !analysis->is_unfilled ||
        !analysis->layers || !is_left || !is_needed || !unknown ||
        !bind_sources(analysis, values, pool, known, error))
        return false;
    double operations = 0;
    for (size_t i = 0; i < part->nodes.count; i++) {
        int n = part->nodes.ids[i];
        const Node *node = &graph->nodes[n];
        if (must_wait(analysis, node, is_left)) {
            analysis->layers[n] = (Layer){operator_find(node), node, .outputs = unknown};
            id_list_mark(node->outputs, is_left);
            mark_needs(analysis, node, is_needed);
        } else if (!analyse_node(analysis, n, &operations, pool, known, error)) {
            return false;
        }
    }
    for (size_t i = 0; i < part->outputs.count; i++) {
        int id = part->outputs.ids[i];
        if (!is_left[id] && analysis->tensors[id].type == CLEAVE_UNDEFINED)
            return UNSUPPORTED(error, "Cleave does not compute the output '%s'",
                               graph->values[id].name);
    }
    return !id_list_any(part->outputs, is_left) ||
           leave_the_rest(analysis, is_left, is_needed, pool, error);
}
