/* The inputs of products are quantised, and the few other tensors that let everything between them
 * stay in bytes. Nothing is rounded between a product and its residual or activation. */
#include "quantize/selection.h"

#include <fnmatch.h>

enum { X, WEIGHTS, LONGEST_EPILOGUE = 6 };

static bool is_type(const Node *node, const char *type) {
    return node && !*node->domain && text_equal(node->type, type);
}

static const Node *writer_of(const Graph *graph, int value) {
    int n = graph->values[value].producer;
    return n == NONE ? nullptr : &graph->nodes[n];
}

static bool can_quantize(const Graph *graph, const Node *node, const bool *is_variable) {
    bool is_conv = is_type(node, "Conv");
    if ((!is_conv && !is_type(node, "Gemm") && !is_type(node, "MatMul")) ||
        !is_variable[node->inputs.ids[X]])
        return false;
    const Value *weights = &graph->values[node->inputs.ids[WEIGHTS]];
    int rank = weights->tensor.shape.rank;
    return weights->is_weight && weights->tensor.type == CLEAVE_FLOAT32 &&
           tensor_bytes(&weights->tensor) > 0 && (is_conv ? rank == 3 || rank == 4 : rank == 2);
}

static bool has_name(const Graph *graph, const Node *node, const char *pattern) {
    return !fnmatch(pattern, node->name, 0) ||
           !fnmatch(pattern, graph->values[node->inputs.ids[WEIGHTS]].name, 0) ||
           !fnmatch(pattern, graph->values[node->outputs.ids[0]].name, 0);
}

static bool find_layers(Selection *selection, const Graph *graph, const Part *whole,
                        NamePatterns excluded, Pool *pool, Error *error) {
    const bool *is_variable = part_find_variables(whole, graph, pool, error);
    bool *is_used = POOL_NEW(pool, bool, excluded.count, error);
    if (!is_variable || !is_used)
        return false;
    for (size_t i = 0; i < whole->nodes.count; i++) {
        int n = whole->nodes.ids[i];
        if (!can_quantize(graph, &graph->nodes[n], is_variable))
            continue;
        selection->is_layer[n] = true;
        for (size_t k = 0; k < excluded.count; k++)
            if (has_name(graph, &graph->nodes[n], excluded.items[k]))
                is_used[k] = true, selection->is_layer[n] = false;
        if (selection->is_layer[n])
            id_list_tally(&selection->layers, n);
    }
    for (size_t k = 0; k < excluded.count; k++)
        if (!is_used[k])
            return FAIL(error, CLEAVE_ERROR_USAGE, "no layer that can be quantised is named '%s'",
                        excluded.items[k]);
    return selection->layers.count > 0 ||
           UNSUPPORTED(error,
                       "the model has no Conv, Gemm or MatMul with float32 weights to quantise");
}

/* Whether the value is a quantised convolution's, after what the engine fuses into that. */
static bool follows_conv(const Selection *selection, const Graph *graph, int value) {
    for (int i = 0; i < LONGEST_EPILOGUE; i++) {
        const Node *node = writer_of(graph, value);
        if (!node)
            return false;
        if (is_type(node, "Conv"))
            return selection->is_layer[node - graph->nodes];
        if (operator_find(node)->role == ROLE_NONE && !is_type(node, "BatchNormalization"))
            return false;
        value = node->inputs.ids[0];
    }
    return false;
}

static bool is_gate(const Graph *graph, int value, int gated) {
    const Node *node = writer_of(graph, value);
    return (is_type(node, "Sigmoid") || is_type(node, "HardSigmoid")) &&
           node->inputs.ids[0] != gated;
}

/* A pool or a join then only moves bytes, if its inputs have the range of its output. An input with
 * other readers keeps its own: a pool's would clip it, and a join's may be far too wide. */
static void share_range(Selection *selection, const Graph *graph, const Node *node,
                        const size_t *uses) {
    int output = node->outputs.ids[0];
    for (size_t i = 0; selection->treatments[output] == FOR_ALL && i < node->inputs.count; i++) {
        int input = node->inputs.ids[i];
        if (selection->treatments[input] != KEPT_FLOAT || graph->values[input].is_weight)
            continue;
        selection->treatments[input] = FOR_ALL;
        if (uses[input] == 1)
            selection->range_of[input] = selection->range_of[output];
    }
}

static void treat_inputs(Selection *selection, const Graph *graph, const Node *node,
                         const size_t *uses) {
    const int *inputs = node->inputs.ids;
    Treatment *treatments = selection->treatments;
    if (is_type(node, "MaxPool") || is_type(node, "Concat")) {
        share_range(selection, graph, node, uses);
    } else if (is_type(node, "GlobalAveragePool") || is_type(node, "ReduceMean")) {
        if (follows_conv(selection, graph, inputs[X]))
            treatments[inputs[X]] = FOR_ALL;
    } else if (is_type(node, "Mul")) {
        for (int side = 0; side < 2; side++)
            if (is_gate(graph, inputs[!side], inputs[side]) &&
                follows_conv(selection, graph, inputs[side]))
                treatments[inputs[side]] = FOR_ALL;
    } else if (is_type(node, "Add") && !treatments[inputs[0]] && !treatments[inputs[1]] &&
               follows_conv(selection, graph, inputs[0]) &&
               follows_conv(selection, graph, inputs[1])) {
        treatments[inputs[1]] = FOR_ALL; /* the first takes it as its residual */
    }
}

bool selection_make(Selection *selection, const Graph *graph, const Part *whole,
                    NamePatterns excluded, Pool *pool, Error *error) {
    *selection = (Selection){.is_layer = POOL_NEW(pool, bool, graph->node_count, error),
                             POOL_NEW(pool, Treatment, graph->value_count, error),
                             POOL_NEW(pool, int, graph->value_count, error)};
    const size_t *uses = part_count_uses(whole, graph, pool, error);
    if (!uses || !selection->is_layer || !selection->treatments || !selection->range_of ||
        !id_list_create(&selection->layers, graph->node_count, pool, error) ||
        !id_list_create(&selection->measured, graph->value_count, pool, error) ||
        !find_layers(selection, graph, whole, excluded, pool, error))
        return false;
    for (size_t v = 0; v < graph->value_count; v++)
        selection->range_of[v] = (int)v;
    for (size_t i = 0; i < selection->layers.count; i++) {
        const Node *node = &graph->nodes[selection->layers.ids[i]];
        Treatment *treatment = &selection->treatments[node->inputs.ids[X]];
        *treatment = is_type(node, "Conv") || *treatment == FOR_ALL ? FOR_ALL : FOR_PRODUCTS;
    }
    for (size_t i = whole->nodes.count; i-- > 0;)
        treat_inputs(selection, graph, &graph->nodes[whole->nodes.ids[i]], uses);
    for (size_t v = 0; v < graph->value_count; v++)
        if (selection->treatments[v] && selection->range_of[v] == (int)v)
            id_list_tally(&selection->measured, (int)v);
    return true;
}
