#include "graph/onnx_nodes.h"

#include <stdlib.h>

#include "base/sizes.h"
#include "graph/onnx_fused.h"
#include "graph/onnx_read.h"
#include "graph/onnx_scope.h"
#include "graph/onnx_weight.h"

typedef struct {
    Graph *graph;
    const Onnx__Model *model;
    WeightUpdate *update;
    size_t nodes, expanded_bytes; /* so far: calls multiply both, and sparse tensors the bytes */
    Error *error;
} Reader;

static bool read_graph(Reader *reader, Scope *scope, Onnx__Graph *source, Body *body);

static bool check_depth(const Scope *scope, Error *error) {
    return scope->depth <= MAX_GRAPH_DEPTH ||
           FAIL(error, CLEAVE_ERROR_LIMIT, "graphs are nested more than %d deep", MAX_GRAPH_DEPTH);
}

static bool count_expansion(Reader *reader, size_t bytes) {
    reader->expanded_bytes = add_sizes(reader->expanded_bytes, bytes);
    return memory_fits(0, reader->expanded_bytes, reader->graph->pool.limit, reader->error);
}

static bool read_sparse_weight(Reader *reader, int id, const Onnx__SparseTensor *source) {
    return onnx_declare_sparse_weight(reader->graph, id, source, reader->error) &&
           count_expansion(reader, tensor_bytes(&reader->graph->values[id].tensor)) &&
           onnx_fill_sparse_weight(&reader->graph->values[id], source, reader->error);
}

static bool read_ids(IdList *list, const Scope *scope, char **names, size_t count, Error *error) {
    if (!id_list_create(list, count, &scope->graph->pool, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!scope_find(&list->ids[i], scope, names[i], error))
            return false;
        list->count = list->ids[i] == NONE ? list->count : i + 1;
    }
    return true;
}

/* ONNX wants each result of a subgraph to be computed in it, and its weights will be written
 * outside it. */
static bool compute_results(Graph *graph, Body *body, size_t first_node, Error *error) {
    for (size_t i = 0; i < body->outputs.count; i++) {
        int *id = &body->outputs.ids[i];
        if (graph->values[*id].producer >= (int)first_node)
            continue;
        Node copy = {"", "Identity", ""};
        if (!id_list_copy(&copy.inputs, (IdList){id, 1}, &graph->pool, error) ||
            (*id = graph_new_value(graph, graph->values[*id].name, error)) == NONE ||
            !id_list_copy(&copy.outputs, (IdList){id, 1}, &graph->pool, error) ||
            !graph_add_node(graph, &copy, error))
            return false;
        graph->values[*id].tensor.type = graph->values[copy.inputs.ids[0]].tensor.type;
    }
    return true;
}

static bool read_subgraph(Reader *reader, const Scope *outer, Attribute *attribute,
                          ProtobufCBinaryData *bytes) {
    Error *error = reader->error;
    Scope scope = {reader->graph,   outer,       outer->depth + 1,
                   outer->function, outer->call, outer->caller};
    Body *body = POOL_NEW(&reader->graph->pool, Body, 1, error);
    if (!(attribute->body = body) || !check_depth(&scope, error))
        return false;
    Onnx__Graph *source = onnx__graph__unpack(nullptr, bytes->len, bytes->data);
    if (!source)
        return INVALID(error, "the subgraph '%s' is damaged", attribute->name);
    size_t first_node = reader->graph->node_count;
    bool ok = read_graph(reader, &scope, source, body) &&
              compute_results(reader->graph, body, first_node, error) &&
              (!reader->update || onnx_store_subgraph(bytes, source, error));
    scope_free(&scope);
    onnx__graph__free_unpacked(source, nullptr);
    return ok;
}

static bool read_strings(Attribute *attribute, const Onnx__Attribute *source, Pool *pool,
                         Error *error) {
    const char **strings = POOL_NEW(pool, const char *, source->n_strings, error);
    attribute->strings = strings;
    attribute->count = source->n_strings;
    for (size_t i = 0; strings && i < source->n_strings; i++)
        if (!(strings[i] = pool_copy(pool, source->strings[i].data, source->strings[i].len, error)))
            return false;
    return strings != nullptr;
}

static bool read_attribute(Reader *reader, const Scope *scope, Attribute *attribute,
                           Onnx__Attribute *source) {
    Pool *pool = &reader->graph->pool;
    Error *error = reader->error;
    attribute->kind = (AttributeKind)source->type;
    bool single = source->type == ATTRIBUTE_FLOAT || source->type == ATTRIBUTE_INT;
    switch (source->type) {
    case ATTRIBUTE_FLOAT:
    case ATTRIBUTE_FLOATS:
        attribute->count = single ? 1 : source->n_floats;
        attribute->floats = pool_copy(pool, single ? &source->f : source->floats,
                                      attribute->count * sizeof(float), error);
        return attribute->floats != nullptr;
    case ATTRIBUTE_INT:
    case ATTRIBUTE_INTS:
        attribute->count = single ? 1 : source->n_ints;
        attribute->ints = pool_copy(pool, single ? &source->i : source->ints,
                                    attribute->count * sizeof(int64_t), error);
        return attribute->ints != nullptr;
    case ATTRIBUTE_STRING:
        attribute->string = pool_copy(pool, source->s.data, source->s.len, error);
        return attribute->string != nullptr;
    case ATTRIBUTE_STRINGS: return read_strings(attribute, source, pool, error);
    case ATTRIBUTE_TENSOR:
        return (attribute->tensor = onnx_read_tensor(source->t, pool, error)) ||
               FAIL_IN(error, "the attribute '%s'", attribute->name);
    case ATTRIBUTE_GRAPH: return read_subgraph(reader, scope, attribute, &source->g);
    case 0: return INVALID(error, "the attribute '%s' has no type", attribute->name);
    default: return true; /* Only operators that the model is refused for have other kinds. */
    }
}

static bool read_attributes(Reader *reader, const Scope *scope, Node *node,
                            const Onnx__Node *source) {
    Pool *pool = &reader->graph->pool;
    if (!(node->attributes = POOL_NEW(pool, Attribute, source->n_attribute, reader->error)))
        return false;
    for (size_t i = 0; i < source->n_attribute; i++) {
        Onnx__Attribute *given = scope_resolve(scope, source->attribute[i]);
        if (!given)
            continue;
        if (given != source->attribute[i] && given->type == ATTRIBUTE_GRAPH)
            return UNSUPPORTED(reader->error, "passes the graph '%s' to a function", given->name);
        Attribute *attribute = &node->attributes[node->attribute_count++];
        if (!(attribute->name = pool_text(pool, source->attribute[i]->name, reader->error)) ||
            !read_attribute(reader, scope, attribute, given))
            return false;
    }
    return true;
}

static int compare_ids(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

/* The node's subgraphs are the nodes and the values from these on. */
static bool add_captures(Graph *graph, Node *node, size_t first_node, int first_value,
                         Error *error) {
    size_t own = node->inputs.count, most = own;
    for (size_t n = first_node; n < graph->node_count; n++)
        most += graph->nodes[n].inputs.count;
    if (most == own)
        return true;
    int *ids = POOL_NEW(&graph->pool, int, most, error);
    if (!ids)
        return false;
    memcpy(ids, node->inputs.ids, own * sizeof *ids);
    size_t found = own;
    for (size_t n = first_node; n < graph->node_count; n++)
        for (size_t i = 0; i < graph->nodes[n].inputs.count; i++) {
            int id = graph->nodes[n].inputs.ids[i];
            if (id != NONE && (id < first_value || graph->values[id].is_weight))
                ids[found++] = id;
        }
    qsort(ids + own, found - own, sizeof *ids, compare_ids);
    node->inputs.ids = ids;
    for (size_t i = own; i < found; i++)
        if (i == own || ids[i] != ids[node->inputs.count - 1])
            ids[node->inputs.count++] = ids[i];
    node->capture_count = node->inputs.count - own;
    return true;
}

static bool read_operator(Reader *reader, const Scope *scope, const Onnx__Node *source) {
    Graph *graph = reader->graph;
    Pool *pool = &graph->pool;
    Error *error = reader->error;
    size_t first_node = graph->node_count;
    int first_value = (int)graph->value_count;
    Node node = {pool_text(pool, source->name, error), pool_text(pool, source->op_type, error),
                 is_standard_domain(source->domain) ? "" : pool_text(pool, source->domain, error)};
    if (!node.name || !node.type || !node.domain ||
        !read_ids(&node.inputs, scope, source->input, source->n_input, error) ||
        !read_ids(&node.outputs, scope, source->output, source->n_output, error) ||
        !read_attributes(reader, scope, &node, source) ||
        !add_captures(graph, &node, first_node, first_value, error))
        return false;
    /* It only puts names to a classifier's columns, so they stay a tensor. */
    if (text_equal(node.domain, ML_DOMAIN) && text_equal(node.type, "ZipMap"))
        node = (Node){node.name, "Identity", "", node.inputs, node.outputs};
    /* A layer goes by the name of its first output, so that must have one. */
    if (node.outputs.count > 0 && node.outputs.ids[0] == NONE &&
        (node.outputs.ids[0] = graph_new_value(graph, node.type, error)) == NONE)
        return false;
    return onnx_add_unfused(graph, &node, error);
}

static bool read_constant(Reader *reader, const Scope *scope, const Onnx__Node *source) {
    Onnx__Attribute *value =
        source->n_attribute == 1 ? scope_resolve(scope, source->attribute[0]) : nullptr;
    int id;
    if (!value || source->n_output != 1 || !*source->output[0])
        return INVALID(reader->error, "Constant '%s' must have one value and one output",
                       source->name);
    return scope_find(&id, scope, source->output[0], reader->error) &&
           (value->sparse_tensor ? read_sparse_weight(reader, id, value->sparse_tensor)
                                 : onnx_add_constant(reader->graph, id, value,
                                                     scope->call != nullptr, reader->error)) &&
           (!reader->update ||
            onnx_store_constant(reader->update, scope, id, value, reader->error));
}

static const Onnx__Function *find_function(const Onnx__Model *model, const Onnx__Node *call) {
    for (size_t i = 0; i < model->n_functions; i++) {
        const Onnx__Function *function = model->functions[i];
        if (text_equal(function->name, call->op_type) &&
            text_equal(function->domain, call->domain) &&
            text_equal(function->overload, call->overload))
            return function;
    }
    return nullptr;
}

static bool bind_arguments(Scope *scope, char **formal, size_t formal_count, char **actual,
                           size_t actual_count, bool are_inputs, Error *error) {
    if (actual_count > formal_count)
        return INVALID(error, "a call of '%s' has too many inputs or outputs",
                       scope->function->name);
    for (size_t i = 0; i < formal_count; i++) {
        int id;
        if (!scope_find(&id, scope->caller, i < actual_count ? actual[i] : "", error) ||
            ((are_inputs || id != NONE) && !scope_bind(scope, formal[i], id, error)))
            return false;
    }
    return true;
}

static bool read_nodes(Reader *reader, Scope *scope, Onnx__Node **nodes, size_t count);

static bool inline_call(Reader *reader, const Scope *caller, const Onnx__Node *call,
                        const Onnx__Function *function) {
    Error *error = reader->error;
    Scope scope = {reader->graph, nullptr, caller->depth + 1, function, call, caller};
    bool ok = check_depth(&scope, error) &&
              count_expansion(reader, onnx__function__get_packed_size(function)) &&
              bind_arguments(&scope, function->input, function->n_input, call->input, call->n_input,
                             true, error) &&
              bind_arguments(&scope, function->output, function->n_output, call->output,
                             call->n_output, false, error) &&
              read_nodes(reader, &scope, function->node, function->n_node);
    scope_free(&scope);
    return ok;
}

/* Every name is declared first: nodes come in any order, and outer names keep their spelling. */
static bool read_nodes(Reader *reader, Scope *scope, Onnx__Node **nodes, size_t count) {
    if ((reader->nodes += count) > MAX_NODES)
        return FAIL(reader->error, CLEAVE_ERROR_LIMIT, "has more than %d nodes", MAX_NODES);
    for (size_t n = 0; n < count; n++)
        for (size_t i = 0; i < nodes[n]->n_output; i++)
            if (!scope_declare(scope, nodes[n]->output[i], reader->error))
                return false;
    bool ok = true;
    for (size_t n = 0; ok && n < count; n++) {
        const Onnx__Node *node = nodes[n];
        const Onnx__Function *function = find_function(reader->model, node);
        bool is_constant =
            is_standard_domain(node->domain) && text_equal(node->op_type, "Constant");
        ok = function      ? inline_call(reader, scope, node, function)
             : is_constant ? read_constant(reader, scope, node)
                           : read_operator(reader, scope, node);
    }
    return ok;
}

static bool read_declared_type(Graph *graph, Value *value, const Onnx__Type *type, Error *error) {
    if (!type || !type->tensor_type)
        return true;
    value->tensor.type = (ElementType)type->tensor_type->elem_type;
    const Onnx__Shape *shape = type->tensor_type->shape;
    if (!shape)
        return true;
    if (shape->n_dim > MAX_RANK)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "'%s' has %zu dimensions; the limit is %d",
                    value->name, shape->n_dim, MAX_RANK);
    value->tensor.shape.rank = (int)shape->n_dim;
    for (size_t i = 0; i < shape->n_dim; i++) {
        const Onnx__Dimension *dim = shape->dim[i];
        bool fixed = dim->has_dim_value && dim->dim_value >= 0;
        value->tensor.shape.dims[i] = fixed ? dim->dim_value : UNKNOWN;
        if (dim->dim_param &&
            !(value->dim_names[i] = pool_text(&graph->pool, dim->dim_param, error)))
            return false;
    }
    return true;
}

static bool declare(int *id, Scope *scope, const char *name, bool is_new, Error *error) {
    return (*name || INVALID(error, "an input, output or weight has no name")) &&
           (!is_new || scope_declare(scope, name, error)) && scope_find(id, scope, name, error);
}

static bool read_declarations(Scope *scope, IdList *list, Onnx__ValueInfo **sources, size_t count,
                              bool are_inputs, Error *error) {
    Graph *graph = scope->graph;
    if (count > MAX_NODES)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "has more than %d inputs or outputs", MAX_NODES);
    if (!id_list_create(list, count, &graph->pool, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        int id;
        if (!declare(&id, scope, sources[i]->name, are_inputs, error))
            return false;
        if (id == NONE)
            return INVALID(error, "the tensor '%s' is left out", sources[i]->name);
        Value *value = &graph->values[id];
        if (!value->is_weight || !are_inputs)
            list->ids[list->count++] = id;
        bool declared = value->tensor.type != CLEAVE_UNDEFINED;
        if (!declared && !read_declared_type(graph, value, sources[i]->type, error))
            return false;
    }
    return true;
}

static bool read_initializers(Reader *reader, Scope *scope, Onnx__Graph *source) {
    Error *error = reader->error;
    int id;
    for (size_t i = 0; i < source->n_initializer; i++)
        if (!declare(&id, scope, source->initializer[i]->name, true, error) ||
            !onnx_add_weight(reader->graph, id, source->initializer[i], false, error))
            return false;
    for (size_t i = 0; i < source->n_sparse_initializer; i++) {
        const Onnx__SparseTensor *sparse = source->sparse_initializer[i];
        if (!declare(&id, scope, sparse->values ? sparse->values->name : "", true, error) ||
            !read_sparse_weight(reader, id, sparse))
            return false;
    }
    return !reader->update || onnx_store_initializers(reader->update, scope, source, error);
}

static bool read_graph(Reader *reader, Scope *scope, Onnx__Graph *source, Body *body) {
    Error *error = reader->error;
    return read_initializers(reader, scope, source) &&
           read_declarations(scope, &body->inputs, source->input, source->n_input, true, error) &&
           read_nodes(reader, scope, source->node, source->n_node) &&
           read_declarations(scope, &body->outputs, source->output, source->n_output, false, error);
}

bool onnx_read_nodes(Graph *graph, const Onnx__Model *model, WeightUpdate *update, Error *error) {
    if (model->n_functions > MAX_FUNCTIONS)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "has more than %d functions", MAX_FUNCTIONS);
    Scope scope = {graph};
    Body whole = {};
    bool ok =
        read_graph(&(Reader){graph, model, update, .error = error}, &scope, model->graph, &whole);
    graph->inputs = whole.inputs;
    graph->outputs = whole.outputs;
    scope_free(&scope);
    return ok;
}
