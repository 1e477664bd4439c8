#include "engine/analysis.h"

bool *analysis_find_shaping_values(const Graph *graph, const Part *part, Pool *pool, Error *error) {
    bool *shapes = POOL_NEW(pool, bool, graph->value_count, error);
    for (size_t n = part->nodes.count; shapes && n-- > 0;) {
        const Node *node = &graph->nodes[part->nodes.ids[n]];
        const Operator *op = operator_find(node);
        bool passes_on = !op->reads_shapes_only && id_list_any(node->outputs, shapes);
        for (size_t i = 0; i < node->inputs.count; i++)
            if (node->inputs.ids[i] != NONE && (passes_on || input_is_in(op->shape_inputs, i)))
                shapes[node->inputs.ids[i]] = true;
    }
    return shapes;
}

static bool bind_sources(Analysis *analysis, const Tensor *values, Pool *pool, Error *error) {
    const Part *part = analysis->part;
    const bool *shapes = analysis_find_shaping_values(analysis->graph, part, pool, error);
    if (!shapes)
        return false;
    for (size_t i = 0; i < part->inputs.count; i++) {
        int id = part->inputs.ids[i];
        Tensor *input = &analysis->tensors[id];
        *input = (Tensor){values[id].type, values[id].shape};
        if (shapes[id] && values[id].data &&
            !(input->data = pool_copy(pool, values[id].data, tensor_bytes(input), error)))
            return false;
    }
    for (size_t i = 0; i < part->weights.count; i++) {
        int id = part->weights.ids[i];
        analysis->tensors[id] = analysis->graph->values[id].tensor;
        analysis->is_constant[id] = true;
    }
    return true;
}

static bool fold_if_known(Analysis *analysis, Layer *layer, Pool *known, Error *error) {
    bool is_known = !layer->op->needs_layout, is_constant = true;
    for (size_t i = 0; i < layer->input_count; i++) {
        is_known &= !layer->inputs[i] || layer->inputs[i]->data || layer->op->reads_shapes_only;
        is_constant &= !layer->inputs[i] || analysis->is_constant[layer->node->inputs.ids[i]];
    }
    IdList outputs = layer->node->outputs;
    for (size_t i = 0; is_known && i < outputs.count; i++) {
        Tensor *output = &layer->outputs[i];
        if (!(output->data = pool_aligned(known, tensor_bytes(output), 1, error)))
            return false;
        if (outputs.ids[i] != NONE) {
            analysis->tensors[outputs.ids[i]] = *output;
            analysis->is_constant[outputs.ids[i]] = is_constant;
        }
    }
    return !is_known || layer_run_alone(layer, NULL, error) ||
           FAIL_IN(error, "%s", node_text(analysis->graph, layer->node).text);
}

/* Before anything is computed, because one layer cannot be interrupted. */
static bool count_operations(const Analysis *analysis, const Layer *layer, double *total,
                             Error *error) {
    enum { MACS_PER_OPERATION = 16 };
    *total += layer->macs / MACS_PER_OPERATION + layer->window_reads +
              (double)shape_count(&layer->outputs->shape);
    return analysis->most_operations == 0 || *total <= analysis->most_operations ||
           FAIL(error, CLEAVE_ERROR_LIMIT,
                "it takes more than the %.3g operations that fit the time limit",
                analysis->most_operations);
}

bool analysis_run(Analysis *analysis, const Tensor *values, Pool *pool, Pool *known, Error *error) {
    const Graph *graph = analysis->graph;
    const Part *part = analysis->part;
    analysis->tensors = POOL_NEW(pool, Tensor, graph->value_count, error);
    analysis->is_constant = POOL_NEW(pool, bool, graph->value_count, error);
    analysis->layers = POOL_NEW(pool, Layer, graph->node_count, error);
    if (!analysis->tensors || !analysis->is_constant || !analysis->layers ||
        !bind_sources(analysis, values, pool, error))
        return false;
    double operations = 0;
    for (size_t i = 0; i < part->nodes.count; i++) {
        int n = part->nodes.ids[i];
        analysis->layers[n].census = &analysis->censuses[n];
        if (!layer_infer(&analysis->layers[n], graph, &graph->nodes[n], analysis->tensors,
                         analysis->is_constant, analysis->machine, pool, error) ||
            !count_operations(analysis, &analysis->layers[n], &operations, error) ||
            !fold_if_known(analysis, &analysis->layers[n], known, error))
            return false;
    }
    for (size_t i = 0; i < part->outputs.count; i++)
        if (analysis->tensors[part->outputs.ids[i]].type == CLEAVE_UNDEFINED)
            return UNSUPPORTED(error, "Cleave does not compute the output '%s'",
                               graph->values[part->outputs.ids[i]].name);
    return true;
}
