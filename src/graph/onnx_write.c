#include "graph/onnx_write.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/sizes.h"
#include "graph/onnx_message.h"
#include "graph/onnx_weight.h"

/* From this version on, a weight need not be listed as an input. */
enum { OLDEST_IR_VERSION = 4 };

/* The messages borrow the graph's names and data, and live in the pool. */
typedef struct {
    const Graph *graph;
    Pool pool;
    Error *error;
    bool *is_weight; /* for each value */
    bool uses_own_domain, uses_ml_domain;
} Writer;

/* protobuf-c's repeated fields: an array of pointers to initialised messages. */
static void *new_messages(Writer *writer, const ProtobufCMessageDescriptor *type, size_t count) {
    void **pointers = POOL_NEW(&writer->pool, void *, count, writer->error);
    char *messages = pool_array(&writer->pool, count, type->sizeof_message, writer->error);
    if (!pointers || !messages)
        return nullptr;
    for (size_t i = 0; i < count; i++) {
        pointers[i] = messages + i * type->sizeof_message;
        protobuf_c_message_init(type, pointers[i]);
    }
    return pointers;
}

static void *new_message(Writer *writer, const ProtobufCMessageDescriptor *type) {
    void **messages = new_messages(writer, type, 1);
    return messages ? messages[0] : nullptr;
}

static char **new_names(Writer *writer, IdList list) {
    const char **names = POOL_NEW(&writer->pool, const char *, list.count, writer->error);
    for (size_t i = 0; names && i < list.count; i++)
        names[i] = list.ids[i] == NONE ? "" : writer->graph->values[list.ids[i]].name;
    return (char **)names;
}

static Onnx__Entry **new_entries(Writer *writer, const Property *properties, size_t count) {
    Onnx__Entry **entries = new_messages(writer, &onnx__entry__descriptor, count);
    for (size_t i = 0; entries && i < count; i++) {
        entries[i]->key = (char *)properties[i].key;
        entries[i]->value = (char *)properties[i].value;
    }
    return entries;
}

static bool write_weight(Writer *writer, Onnx__Tensor *out, const char *name, const Tensor *tensor,
                         ExternalPlace place);
static bool write_graph(Writer *writer, Onnx__Graph *out, const OnnxExport *export,
                        const ExternalPlace *places);

/* Its weights are written in the outermost graph. */
static bool write_subgraph(Writer *writer, Onnx__Attribute *out, const Node *node,
                           const Body *body) {
    Onnx__Graph graph = ONNX__GRAPH__INIT;
    IdList inputs;
    Part part;
    if (!body_inputs(&inputs, node, body, writer->is_weight, &writer->pool, writer->error) ||
        !part_trace(&part, writer->graph, inputs, body->outputs, &writer->pool, writer->error))
        return false;
    part.inputs = body->inputs;
    part.weights.count = 0;
    if (!write_graph(writer, &graph, &(OnnxExport){writer->graph, &part}, nullptr))
        return false;
    out->has_g = true;
    out->g.len = onnx__graph__get_packed_size(&graph);
    out->g.data = pool_array(&writer->pool, out->g.len, 1, writer->error);
    return out->g.data && onnx__graph__pack(&graph, out->g.data) == out->g.len;
}

static ProtobufCBinaryData text_bytes(const char *text) {
    return (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}

static bool write_attribute(Writer *writer, Onnx__Attribute *out, const Node *node,
                            const Attribute *attribute) {
    Error *error = writer->error;
    out->name = (char *)attribute->name;
    out->has_type = true;
    out->type = (int32_t)attribute->kind;
    switch (attribute->kind) {
    case ATTRIBUTE_FLOAT:
        out->has_f = true;
        out->f = attribute->floats[0];
        return true;
    case ATTRIBUTE_INT:
        out->has_i = true;
        out->i = attribute->ints[0];
        return true;
    case ATTRIBUTE_STRING:
        out->has_s = true;
        out->s = text_bytes(attribute->string);
        return true;
    case ATTRIBUTE_FLOATS:
        out->n_floats = attribute->count;
        out->floats = (float *)attribute->floats;
        return true;
    case ATTRIBUTE_INTS:
        out->n_ints = attribute->count;
        out->ints = (int64_t *)attribute->ints;
        return true;
    case ATTRIBUTE_STRINGS:
        out->strings = POOL_NEW(&writer->pool, ProtobufCBinaryData, attribute->count, error);
        for (; out->strings && out->n_strings < attribute->count; out->n_strings++)
            out->strings[out->n_strings] = text_bytes(attribute->strings[out->n_strings]);
        return out->strings != nullptr;
    case ATTRIBUTE_TENSOR:
        return (out->t = new_message(writer, &onnx__tensor__descriptor)) &&
               write_weight(writer, out->t, "", attribute->tensor, (ExternalPlace){});
    case ATTRIBUTE_GRAPH: return write_subgraph(writer, out, node, attribute->body);
    default: return UNSUPPORTED(error, "cannot write the attribute '%s'", attribute->name);
    }
}

static bool write_node(Writer *writer, Onnx__Node *out, const Node *node) {
    out->name = (char *)node->name;
    out->op_type = (char *)node->type;
    out->domain = (char *)node->domain;
    writer->uses_own_domain |= text_equal(node->domain, CLEAVE_DOMAIN);
    writer->uses_ml_domain |= text_equal(node->domain, ML_DOMAIN);
    out->n_input = node_own_inputs(node).count;
    out->input = new_names(writer, node_own_inputs(node));
    out->n_output = node->outputs.count;
    out->output = new_names(writer, node->outputs);
    out->n_attribute = node->attribute_count;
    out->attribute = new_messages(writer, &onnx__attribute__descriptor, out->n_attribute);
    bool ok = out->input && out->output && out->attribute;
    for (size_t i = 0; ok && i < out->n_attribute; i++)
        ok = write_attribute(writer, out->attribute[i], node, &node->attributes[i]);
    return ok;
}

static bool write_weight(Writer *writer, Onnx__Tensor *out, const char *name, const Tensor *tensor,
                         ExternalPlace place) {
    size_t bytes = tensor_bytes(tensor);
    out->name = (char *)name;
    out->has_data_type = true;
    out->data_type = (int32_t)tensor->type;
    out->n_dims = (size_t)tensor->shape.rank;
    out->dims = (int64_t *)tensor->shape.dims;
    if (!place.location) {
        out->has_raw_data = true;
        out->raw_data = (ProtobufCBinaryData){bytes, tensor->data};
        return true;
    }
    ShortText *numbers = POOL_NEW(&writer->pool, ShortText, 2, writer->error);
    if (!numbers)
        return false;
    snprintf(numbers[0].text, sizeof numbers[0].text, "%" PRIu64, place.offset);
    snprintf(numbers[1].text, sizeof numbers[1].text, "%zu", bytes);
    Property entries[] = {
        {"location", place.location}, {"offset", numbers[0].text}, {"length", numbers[1].text}};
    out->has_data_location = true;
    out->data_location = ONNX_DATA_IS_EXTERNAL;
    out->n_external_data = COUNT_OF(entries);
    out->external_data = new_entries(writer, entries, COUNT_OF(entries));
    return out->external_data != nullptr;
}

static bool write_declaration(Writer *writer, Onnx__ValueInfo *out, const Value *value,
                              const Tensor *tensor) {
    out->name = (char *)value->name;
    if (tensor->type == CLEAVE_UNDEFINED)
        return true;
    if (!(out->type = new_message(writer, &onnx__type__descriptor)) ||
        !(out->type->tensor_type = new_message(writer, &onnx__tensor_type__descriptor)))
        return false;
    Onnx__TensorType *type = out->type->tensor_type;
    type->has_elem_type = true;
    type->elem_type = (int32_t)tensor->type;
    if (tensor->shape.rank == UNKNOWN)
        return true;
    size_t rank = (size_t)tensor->shape.rank;
    if (!(type->shape = new_message(writer, &onnx__shape__descriptor)) ||
        !(type->shape->dim = new_messages(writer, &onnx__dimension__descriptor, rank)))
        return false;
    type->shape->n_dim = rank;
    for (size_t i = 0; i < rank; i++) {
        Onnx__Dimension *dim = type->shape->dim[i];
        dim->dim_value = tensor->shape.dims[i];
        dim->has_dim_value = dim->dim_value != UNKNOWN;
        dim->dim_param = dim->has_dim_value ? nullptr : (char *)value->dim_names[i];
    }
    return true;
}

static Onnx__ValueInfo **new_declarations(Writer *writer, IdList list, const Tensor *inferred) {
    Onnx__ValueInfo **out = new_messages(writer, &onnx__value_info__descriptor, list.count);
    for (size_t i = 0; out && i < list.count; i++) {
        const Value *value = &writer->graph->values[list.ids[i]];
        bool declared = value->tensor.type != CLEAVE_UNDEFINED || !inferred;
        if (!write_declaration(writer, out[i], value,
                               declared ? &value->tensor : &inferred[list.ids[i]]))
            return nullptr;
    }
    return out;
}

static bool write_graph(Writer *writer, Onnx__Graph *out, const OnnxExport *export,
                        const ExternalPlace *places) {
    const Graph *graph = export->graph;
    const Part *part = export->part;
    out->name = "main";
    out->n_input = part->inputs.count;
    out->input = new_declarations(writer, part->inputs, export->inferred);
    out->n_output = part->outputs.count;
    out->output = new_declarations(writer, part->outputs, export->inferred);
    out->n_node = part->nodes.count;
    out->node = new_messages(writer, &onnx__node__descriptor, out->n_node);
    out->n_initializer = part->weights.count;
    out->initializer = new_messages(writer, &onnx__tensor__descriptor, out->n_initializer);
    bool ok = out->input && out->output && out->node && out->initializer;
    for (size_t i = 0; ok && i < out->n_node; i++)
        ok = write_node(writer, out->node[i], &graph->nodes[part->nodes.ids[i]]);
    for (size_t i = 0; ok && i < out->n_initializer; i++) {
        int id = part->weights.ids[i];
        ok = write_weight(writer, out->initializer[i], graph->values[id].name,
                          &graph->values[id].tensor, places ? places[id] : (ExternalPlace){});
    }
    return ok;
}

static bool write_model(Writer *writer, const OnnxExport *export, const ExternalPlace *places,
                        Buffer *bytes) {
    Onnx__Graph graph = ONNX__GRAPH__INIT;
    Onnx__Opset standard = ONNX__OPSET__INIT, own = standard, ml = standard;
    standard.has_version = own.has_version = ml.has_version = true;
    standard.domain = "";
    standard.version = export->graph->opset;
    own.domain = CLEAVE_DOMAIN;
    ml.domain = ML_DOMAIN;
    own.version = ml.version = 1;

    Onnx__Model model = ONNX__MODEL__INIT;
    model.has_ir_version = true;
    model.ir_version = MAX(export->graph->ir_version, OLDEST_IR_VERSION);
    model.producer_name = "cleave";
    model.graph = &graph;
    model.n_metadata_props = export->property_count;
    model.metadata_props = new_entries(writer, export->properties, export->property_count);
    writer->is_weight = POOL_NEW(&writer->pool, bool, export->graph->value_count, writer->error);
    if (!model.metadata_props || !writer->is_weight)
        return false;
    id_list_mark(export->part->weights, writer->is_weight);
    if (!write_graph(writer, &graph, export, places))
        return false;
    model.opset_import = (Onnx__Opset *[]){&standard, writer->uses_own_domain ? &own : &ml, &ml};
    model.n_opset_import = 1U + writer->uses_own_domain + writer->uses_ml_domain;

    return onnx_pack(&model, bytes, writer->error);
}

bool onnx_serialize(const OnnxExport *export, const ExternalPlace *places, Buffer *bytes,
                    Error *error) {
    Writer writer = {.graph = export->graph, .error = error};
    bool ok = write_model(&writer, export, places, bytes);
    pool_free(&writer.pool);
    return ok;
}

static bool write_external_data(const OnnxExport *export, const char *path, ExternalPlace *places,
                                AtomicFile *file, Error *error) {
    uint64_t offset = 0;
    for (size_t i = 0; i < export->part->weights.count; i++) {
        int id = export->part->weights.ids[i];
        const Value *value = &export->graph->values[id];
        if (!value->location)
            continue;
        size_t bytes = tensor_bytes(&value->tensor);
        if ((!file->stream && !atomic_file_open(file, path, error)) ||
            !atomic_file_write(file, value->tensor.data, bytes, error))
            return false;
        places[id] = (ExternalPlace){path_name(path), offset};
        offset += bytes;
    }
    return true;
}

bool onnx_write(const OnnxExport *export, const char *path, Error *error) {
    Pool pool = {};
    Buffer bytes = {};
    AtomicFile data = {};
    Path data_path;
    ExternalPlace *places = POOL_NEW(&pool, ExternalPlace, export->graph->value_count, error);
    bool ok = places && path_format(&data_path, error, "%s.data", path) &&
              write_external_data(export, data_path.text, places, &data, error) &&
              onnx_serialize(export, places, &bytes, error) &&
              (!data.stream || atomic_file_commit(&data, error)) &&
              file_write(path, bytes.data, bytes.size, error);
    atomic_file_close(&data);
    buffer_free(&bytes);
    pool_free(&pool);
    return ok;
}
