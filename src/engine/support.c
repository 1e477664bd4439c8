#include "engine/support.h"

#include "ops/operator.h"

/* More than a message holds. */
enum { MOST_LISTED = 256 };

typedef struct {
    const Node *nodes[MOST_LISTED];
    size_t count;
} Missing;

static bool is_listed(const Missing *missing, const Node *node) {
    for (size_t i = 0; i < missing->count; i++)
        if (text_equal(missing->nodes[i]->type, node->type) &&
            text_equal(missing->nodes[i]->domain, node->domain))
            return true;
    return false;
}

static void find_missing(Missing *missing, const Graph *graph) {
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (missing->count < MOST_LISTED && !operator_find(node) && !is_listed(missing, node))
            missing->nodes[missing->count++] = node;
}

static bool check_type(const Value *value, Error *error) {
    return type_size(value->tensor.type) > 0 ||
           UNSUPPORTED(error, "'%s' is not a tensor of a type that Cleave supports", value->name);
}

static bool check_types(const Graph *graph, Error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < graph->inputs.count; i++)
        ok = check_type(&graph->values[graph->inputs.ids[i]], error);
    for (size_t v = 0; ok && v < graph->value_count; v++)
        ok = !graph->values[v].is_weight || check_type(&graph->values[v], error);
    return ok;
}

static bool check_input_counts(const Graph *graph, Error *error) {
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const Operator *op = operator_find(node);
        size_t most = add_sizes(op->required_inputs, op->optional_inputs);
        if (node->inputs.count > most)
            return INVALID(error, "%s has %zu inputs, but takes at most %zu",
                           node_text(graph, node).text, node->inputs.count, most);
        if (node->outputs.count == 0)
            return INVALID(error, "%s has no output", node_text(graph, node).text);
        if (graph->opset < 7 && node_int(node, "broadcast", 0) &&
            node_attribute(node, "axis", ATTRIBUTE_INT))
            return UNSUPPORTED(error, "%s broadcasts from an axis, as only opsets before 7 do",
                               node_text(graph, node).text);
    }
    return true;
}

bool support_check(const Graph *graph, Error *error) {
    Missing missing = {.count = 0};
    find_missing(&missing, graph);
    if (missing.count == 0)
        return check_types(graph, error) && check_input_counts(graph, error);
    char list[sizeof error->message] = "";
    for (size_t i = 0; i < missing.count; i++) {
        const Node *node = missing.nodes[i];
        text_append(list, sizeof list, "%s%s%s%s", i ? ", " : "", node->domain,
                    *node->domain ? "." : "", node->type);
    }
    return UNSUPPORTED(error, "uses operators that Cleave does not support: %s", list);
}
