#include "graph/onnx_read.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "graph/external_data.h"
#include "graph/onnx_weight.h"

static bool read_graph(Graph *graph, Onnx__Graph *source, int depth, Error *error);

static bool is_standard_domain(const char *domain) {
    return !*domain || text_equal(domain, "ai.onnx");
}

static bool read_ids(Graph *graph, IdList *list, char **names, size_t count, Error *error) {
    if (!id_list_create(list, count, &graph->pool, error))
        return false;
    while (count > 0 && !*names[count - 1])
        count--;
    for (size_t i = 0; i < count; i++) {
        int id = *names[i] ? graph_value(graph, names[i], error) : NONE;
        if (*names[i] && id == NONE)
            return false;
        list->ids[list->count++] = id;
    }
    return true;
}

static bool read_subgraph(Graph *parent, Attribute *attribute, ProtobufCBinaryData bytes, int depth,
                          Error *error) {
    if (depth >= MAX_GRAPH_DEPTH)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "graphs are nested more than %d deep",
                    MAX_GRAPH_DEPTH);
    if (!(attribute->graph = POOL_NEW(&parent->pool, Graph, 1, error)))
        return false;
    attribute->graph->opset = parent->opset;
    Onnx__Graph *source = onnx__graph__unpack(NULL, bytes.len, bytes.data);
    if (!source)
        return INVALID(error, "the subgraph '%s' is damaged", attribute->name);
    bool ok = read_graph(attribute->graph, source, depth + 1, error);
    onnx__graph__free_unpacked(source, NULL);
    return ok;
}

static bool read_attribute(Graph *graph, Attribute *attribute, const Onnx__Attribute *source,
                           int depth, Error *error) {
    Pool *pool = &graph->pool;
    if (!(attribute->name = pool_text(pool, source->name, error)))
        return false;
    attribute->kind = (AttributeKind)source->type;
    bool single = source->type == ATTRIBUTE_FLOAT || source->type == ATTRIBUTE_INT;
    switch (source->type) {
    case ATTRIBUTE_FLOAT:
    case ATTRIBUTE_FLOATS:
        attribute->count = single ? 1 : source->n_floats;
        attribute->floats = pool_copy(pool, single ? &source->f : source->floats,
                                      attribute->count * sizeof(float), error);
        return attribute->floats != NULL;
    case ATTRIBUTE_INT:
    case ATTRIBUTE_INTS:
        attribute->count = single ? 1 : source->n_ints;
        attribute->ints = pool_copy(pool, single ? &source->i : source->ints,
                                    attribute->count * sizeof(int64_t), error);
        return attribute->ints != NULL;
    case ATTRIBUTE_STRING:
        attribute->string = pool_copy(pool, source->s.data, source->s.len, error);
        return attribute->string != NULL;
    case ATTRIBUTE_GRAPH: return read_subgraph(graph, attribute, source->g, depth, error);
    case 0: return INVALID(error, "the attribute '%s' has no type", source->name);
    default: return true; /* Only operators that the model is refused for have other kinds. */
    }
}

static bool read_node(Graph *graph, const Onnx__Node *source, int depth, Error *error) {
    bool standard = is_standard_domain(source->domain);
    if (standard && text_equal(source->op_type, "Constant"))
        return onnx_add_constant(graph, source, error);
    Pool *pool = &graph->pool;
    Node node = {.name = pool_text(pool, source->name, error),
                 .type = pool_text(pool, source->op_type, error),
                 .domain = standard ? "" : pool_text(pool, source->domain, error),
                 .attributes = POOL_NEW(pool, Attribute, source->n_attribute, error),
                 .attribute_count = source->n_attribute};
    if (!node.name || !node.type || !node.domain || !node.attributes ||
        !read_ids(graph, &node.inputs, source->input, source->n_input, error) ||
        !read_ids(graph, &node.outputs, source->output, source->n_output, error) ||
        !graph_add_node(graph, &node, error))
        return false;
    for (size_t i = 0; i < source->n_attribute; i++)
        if (!read_attribute(graph, &node.attributes[i], source->attribute[i], depth, error))
            return false;
    return true;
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

static bool read_declarations(Graph *graph, IdList *list, Onnx__ValueInfo **sources, size_t count,
                              Error *error) {
    if (!id_list_create(list, count, &graph->pool, error))
        return false;
    bool are_inputs = list == &graph->inputs;
    for (size_t i = 0; i < count; i++) {
        int id = graph_value(graph, sources[i]->name, error);
        if (id == NONE)
            return false;
        Value *value = &graph->values[id];
        if (!value->is_weight || !are_inputs)
            list->ids[list->count++] = id;
        bool declared = value->tensor.type != CLEAVE_UNDEFINED;
        if (!declared && !read_declared_type(graph, value, sources[i]->type, error))
            return false;
    }
    return true;
}

static bool read_graph(Graph *graph, Onnx__Graph *source, int depth, Error *error) {
    if (source->n_node > MAX_NODES || source->n_input + source->n_output > MAX_NODES)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "has more than %d nodes, inputs or outputs",
                    MAX_NODES);
    if (source->n_sparse_initializer > 0)
        return UNSUPPORTED(error, "sparse initializers are not supported: store the weights "
                                  "densely, and Cleave will find their zeros");
    for (size_t i = 0; i < source->n_initializer; i++)
        if (!onnx_add_weight(graph, source->initializer[i]->name, source->initializer[i], error))
            return false;
    if (!read_declarations(graph, &graph->inputs, source->input, source->n_input, error))
        return false;
    for (size_t i = 0; i < source->n_node; i++)
        if (!read_node(graph, source->node[i], depth, error))
            return false;
    return read_declarations(graph, &graph->outputs, source->output, source->n_output, error) &&
           graph_sort(graph, error);
}

/* Only for the outermost graph: a subgraph also reads the values around it. */
static bool check_definitions(const Graph *graph, bool *is_input, Error *error) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        int id = graph->inputs.ids[i];
        if (is_input[id] || graph->values[id].producer != NONE || graph->values[id].is_weight)
            return INVALID(error, "the input '%s' is defined twice", graph->values[id].name);
        is_input[id] = true;
    }
    for (size_t v = 0; v < graph->value_count; v++) {
        const Value *value = &graph->values[v];
        if (value->producer == NONE && !value->is_weight && !is_input[v])
            return INVALID(error, "the tensor '%s' is used but never defined", value->name);
    }
    return graph->outputs.count > 0 || INVALID(error, "the graph has no outputs");
}

static bool read_properties(Graph *graph, const Onnx__Model *model, Error *error) {
    if (!(graph->properties = POOL_NEW(&graph->pool, Property, model->n_metadata_props, error)))
        return false;
    for (size_t i = 0; i < model->n_metadata_props; i++) {
        Property property = {pool_text(&graph->pool, model->metadata_props[i]->key, error),
                             pool_text(&graph->pool, model->metadata_props[i]->value, error)};
        if (!property.key || !property.value)
            return false;
        graph->properties[graph->property_count++] = property;
    }
    return true;
}

static bool read_model(Graph *graph, const Onnx__Model *model, Error *error) {
    graph->ir_version = model->ir_version;
    /* A model of other domains alone is refused for its operators, not for its opset. */
    graph->opset = NEWEST_OPSET;
    for (size_t i = 0; i < model->n_opset_import; i++)
        if (is_standard_domain(model->opset_import[i]->domain))
            graph->opset = model->opset_import[i]->version;
    if (graph->opset < OLDEST_OPSET || graph->opset > NEWEST_OPSET)
        return UNSUPPORTED(error, "uses opset %" PRId64 ", and Cleave reads opsets %d to %d",
                           graph->opset, OLDEST_OPSET, NEWEST_OPSET);
    if (!read_properties(graph, model, error) || !read_graph(graph, model->graph, 0, error))
        return false;
    bool *is_input = POOL_NEW(&graph->pool, bool, graph->value_count, error);
    return is_input && check_definitions(graph, is_input, error);
}

bool onnx_parse(Graph *graph, const void *bytes, size_t size, Error *error) {
    Onnx__Model *model = onnx__model__unpack(NULL, size, bytes);
    bool ok = model && model->graph && model->n_opset_import > 0
                  ? read_model(graph, model, error)
                  : INVALID(error, "not an ONNX model, or a truncated one");
    onnx__model__free_unpacked(model, NULL);
    return ok;
}

bool onnx_read(Graph *graph, const char *path, Error *error) {
    Buffer file = {0};
    bool ok = file_read(path, MAX_MODEL_BYTES, &file, error) &&
              (onnx_parse(graph, file.data, file.size, error) || FAIL_IN(error, "%s", path));
    buffer_free(&file);
    return ok && (external_data_load(graph, path, error) || FAIL_IN(error, "%s", path));
}
