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
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (missing->count < MOST_LISTED && !operator_find(node) && !is_listed(missing, node))
            missing->nodes[missing->count++] = node;
        for (size_t a = 0; a < node->attribute_count; a++)
            if (node->attributes[a].kind == ATTRIBUTE_GRAPH)
                find_missing(missing, node->attributes[a].graph);
    }
}

static bool check_types(const Graph *graph, Error *error) {
    for (size_t v = 0; v < graph->value_count; v++) {
        const Value *value = &graph->values[v];
        if (value->producer == NONE && type_size(value->tensor.type) == 0)
            return UNSUPPORTED(error, "'%s' is not a tensor of a type that Cleave supports",
                               value->name);
    }
    return true;
}

static bool check_input_counts(const Graph *graph, Error *error) {
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const Operator *op = operator_find(node);
        size_t most = add_sizes(op->required_inputs, op->optional_inputs);
        if (node->inputs.count > most)
            return INVALID(error, "%s has %zu inputs, but takes at most %zu",
                           node_text(graph, node).text, node->inputs.count, most);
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
