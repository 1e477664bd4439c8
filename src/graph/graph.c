#include "graph/graph.h"

#include <stdio.h>
#include <stdlib.h>

void graph_free(Graph *graph) {
    for (size_t v = 0; v < graph->value_count; v++)
        free(graph->values[v].tensor.data);
    name_index_free(&graph->name_index);
    buffer_free(&graph->value_storage);
    buffer_free(&graph->node_storage);
    pool_free(&graph->pool);
    *graph = (Graph){};
}

int graph_find(const Graph *graph, const char *name) {
    const int *found = name_index_find(&graph->name_index, name);
    return found ? *found : NONE;
}

int graph_value(Graph *graph, const char *name, Error *error) {
    int id = graph_find(graph, name);
    if (id != NONE)
        return id;
    Value value = {.name = pool_text(&graph->pool, name, error),
                   .tensor.shape.rank = UNKNOWN,
                   .producer = NONE};
    if (!value.name || !buffer_append(&graph->value_storage, &value, sizeof value, error))
        return NONE;
    graph->values = (Value *)graph->value_storage.data;
    id = (int)graph->value_count++;
    return name_index_add(&graph->name_index, value.name, id, &graph->pool, error) ? id : NONE;
}

int graph_new_value(Graph *graph, const char *name, Error *error) {
    ShortText changed;
    const char *unique = name;
    while (graph_find(graph, unique) != NONE) {
        snprintf(changed.text, sizeof changed.text, "%.160s.%zu", name, 2 + graph->renamings++);
        unique = changed.text;
    }
    return graph_value(graph, unique, error);
}

bool graph_add_node(Graph *graph, const Node *node, Error *error) {
    for (size_t i = 0; i < node->outputs.count; i++) {
        if (node->outputs.ids[i] == NONE)
            continue;
        Value *value = &graph->values[node->outputs.ids[i]];
        if (value->producer != NONE || value->is_weight)
            return INVALID(error, "the tensor '%s' is defined twice", value->name);
        value->producer = (int)graph->node_count;
    }
    if (!buffer_append(&graph->node_storage, node, sizeof *node, error))
        return false;
    graph->nodes = (Node *)graph->node_storage.data;
    graph->node_count++;
    return true;
}

typedef struct {
    int position; /* in the new order, once placed */
    int caller;
    size_t inputs_seen;
    bool entered, placed;
} Visit;

/* Depth first, without recursion: a chain of nodes can be longer than the stack allows. */
static bool place_nodes(const Graph *graph, Visit *visits, Error *error) {
    int placed = 0;
    for (size_t root = 0; root < graph->node_count; root++) {
        if (visits[root].entered)
            continue;
        visits[root] = (Visit){.caller = NONE, .entered = true};
        for (int n = (int)root; n != NONE;) {
            Visit *visit = &visits[n];
            IdList inputs = graph->nodes[n].inputs;
            if (visit->inputs_seen == inputs.count) {
                visit->position = placed++;
                visit->placed = true;
                n = visit->caller;
                continue;
            }
            int input = inputs.ids[visit->inputs_seen++];
            int producer = input == NONE ? NONE : graph->values[input].producer;
            if (producer == NONE || visits[producer].placed)
                continue;
            if (visits[producer].entered)
                return INVALID(error, "the graph has a cycle through '%s'",
                               graph->values[input].name);
            visits[producer] = (Visit){.caller = n, .entered = true};
            n = producer;
        }
    }
    return true;
}

bool graph_sort(Graph *graph, Error *error) {
    Pool pool = {};
    Visit *visits = POOL_NEW(&pool, Visit, graph->node_count, error);
    const Node *unsorted = pool_copy(&pool, graph->nodes, graph->node_storage.size, error);
    bool ok = visits && unsorted && place_nodes(graph, visits, error);
    for (size_t n = 0; ok && n < graph->node_count; n++)
        graph->nodes[visits[n].position] = unsorted[n];
    for (size_t v = 0; ok && v < graph->value_count; v++)
        if (graph->values[v].producer != NONE)
            graph->values[v].producer = visits[graph->values[v].producer].position;
    pool_free(&pool);
    return ok;
}

const char *graph_property(const Graph *graph, const char *key) {
    for (size_t i = 0; i < graph->property_count; i++)
        if (text_equal(graph->properties[i].key, key))
            return graph->properties[i].value;
    return nullptr;
}

bool value_accepts(const Value *value, const Tensor *tensor, Error *error) {
    const Shape *shape = &value->tensor.shape;
    bool fits = tensor->type == value->tensor.type &&
                (shape->rank == UNKNOWN || shape->rank == tensor->shape.rank);
    for (int axis = 0; fits && axis < shape->rank; axis++)
        fits = shape->dims[axis] == UNKNOWN || shape->dims[axis] == tensor->shape.dims[axis];
    return fits || INVALID(error, "the input '%s' must be %s %s, but is %s %s", value->name,
                           type_name(value->tensor.type), shape_text(shape).text,
                           type_name(tensor->type), shape_text(&tensor->shape).text);
}

const Attribute *node_attribute(const Node *node, const char *name, AttributeKind kind) {
    for (size_t i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].kind == kind && text_equal(node->attributes[i].name, name))
            return &node->attributes[i];
    return nullptr;
}

int64_t node_int(const Node *node, const char *name, int64_t fallback) {
    const Attribute *attribute = node_attribute(node, name, ATTRIBUTE_INT);
    return attribute ? attribute->ints[0] : fallback;
}

float node_float(const Node *node, const char *name, float fallback) {
    const Attribute *attribute = node_attribute(node, name, ATTRIBUTE_FLOAT);
    return attribute ? attribute->floats[0] : fallback;
}

const char *node_string(const Node *node, const char *name, const char *fallback) {
    const Attribute *attribute = node_attribute(node, name, ATTRIBUTE_STRING);
    return attribute ? attribute->string : fallback;
}

ShortText node_text(const Graph *graph, const Node *node) {
    int output = id_list_at(node->outputs, 0);
    const char *name = *node->name || output == NONE ? node->name : graph->values[output].name;
    ShortText result;
    snprintf(result.text, sizeof result.text, "%s '%s'", node->type, name);
    return result;
}

bool id_list_create(IdList *list, size_t capacity, Pool *pool, Error *error) {
    *list = (IdList){POOL_NEW(pool, int, capacity, error), 0};
    return list->ids != nullptr;
}

bool id_list_copy(IdList *copy, IdList list, Pool *pool, Error *error) {
    *copy = (IdList){pool_copy(pool, list.ids, list.count * sizeof(int), error), list.count};
    return copy->ids != nullptr;
}

bool id_list_equal(IdList a, IdList b) {
    return a.count == b.count && (a.count == 0 || memcmp(a.ids, b.ids, a.count * sizeof(int)) == 0);
}

int id_list_index(IdList list, int id) {
    for (size_t i = 0; i < list.count; i++)
        if (list.ids[i] == id)
            return (int)i;
    return NONE;
}

bool id_list_any(IdList list, const bool *flags) {
    for (size_t i = 0; i < list.count; i++)
        if (list.ids[i] != NONE && flags[list.ids[i]])
            return true;
    return false;
}

void id_list_mark(IdList list, bool *flags) {
    for (size_t i = 0; i < list.count; i++)
        if (list.ids[i] != NONE)
            flags[list.ids[i]] = true;
}
