/* How the Open Inference Protocol describes types, models and the server. */
#include "base/sizes.h"
#include "net/oip_parts.h"

static const char *const TYPE_NAMES[] = {
    [CLEAVE_FLOAT32] = "FP32",  [CLEAVE_UINT8] = "UINT8",   [CLEAVE_INT8] = "INT8",
    [CLEAVE_UINT16] = "UINT16", [CLEAVE_INT16] = "INT16",   [CLEAVE_INT32] = "INT32",
    [CLEAVE_INT64] = "INT64",   [CLEAVE_BOOL] = "BOOL",     [CLEAVE_FLOAT16] = "FP16",
    [CLEAVE_FLOAT64] = "FP64",  [CLEAVE_UINT32] = "UINT32", [CLEAVE_UINT64] = "UINT64",
    [CLEAVE_BFLOAT16] = "BF16",
};

const char *oip_type_name(ElementType type) {
    return (size_t)type < COUNT_OF(TYPE_NAMES) && TYPE_NAMES[type] ? TYPE_NAMES[type] : "INVALID";
}

ElementType oip_type_from_name(const char *name) {
    for (size_t type = 0; type < COUNT_OF(TYPE_NAMES); type++)
        if (TYPE_NAMES[type] && text_equal(TYPE_NAMES[type], name))
            return (ElementType)type;
    return CLEAVE_UNDEFINED;
}

static bool first_axes_are_open(const Graph *graph, IdList list) {
    for (size_t i = 0; i < list.count; i++) {
        const Shape *shape = &graph->values[list.ids[i]].tensor.shape;
        if (shape->rank < 2 || shape->dims[0] != UNKNOWN)
            return false;
    }
    return true;
}

bool oip_has_batches(const Model *model) {
    const Graph *graph = &model->graph;
    return first_axes_are_open(graph, graph->inputs) && first_axes_are_open(graph, graph->outputs);
}

/* Takes over both. Null if either is, so that a loop needs no check of its own. */
static json_t *appended(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return nullptr;
}

/* The protocol cannot say that even the rank is open. [-1] comes nearest. */
static json_t *dims_json(const Shape *shape, int first_axis) {
    json_t *dims = json_array();
    for (int axis = first_axis; axis < shape->rank; axis++)
        dims = appended(dims, json_integer(shape->dims[axis]));
    return shape->rank == UNKNOWN ? appended(dims, json_integer(UNKNOWN)) : dims;
}

static json_t *tensors_metadata(const Graph *graph, IdList list) {
    json_t *tensors = json_array();
    for (size_t i = 0; i < list.count; i++) {
        const Value *value = &graph->values[list.ids[i]];
        tensors = appended(tensors, json_pack("{ss, ss, so}", "name", value->name, "datatype",
                                              oip_type_name(value->tensor.type), "shape",
                                              dims_json(&value->tensor.shape, 0)));
    }
    return tensors;
}

json_t *oip_model_metadata(OipModel model, json_t *versions) {
    const Graph *graph = &model.model->graph;
    return json_pack("{so, ss, ss, so, so}", "versions", versions, "name", model.name, "platform",
                     "onnx_onnxv1", "inputs", tensors_metadata(graph, graph->inputs), "outputs",
                     tensors_metadata(graph, graph->outputs));
}

static json_t *tensors_config(const Graph *graph, IdList list, bool has_batches, bool are_inputs) {
    json_t *tensors = json_array();
    for (size_t i = 0; i < list.count; i++) {
        const Value *value = &graph->values[list.ids[i]];
        tensors =
            appended(tensors, json_pack("{ss, ss+, ss*, so}", "name", value->name, "data_type",
                                        "TYPE_", oip_type_name(value->tensor.type), "format",
                                        are_inputs ? "FORMAT_NONE" : nullptr, "dims",
                                        dims_json(&value->tensor.shape, has_batches)));
    }
    return tensors;
}

json_t *oip_model_config(OipModel model) {
    const Graph *graph = &model.model->graph;
    bool has_batches = oip_has_batches(model.model);
    /* Only memory limits a batch. */
    return json_pack("{ss, ss, ss, si, so, so}", "name", model.name, "platform", "onnx_onnxv1",
                     "backend", "cleave", "max_batch_size", has_batches ? INT32_MAX : 0, "input",
                     tensors_config(graph, graph->inputs, has_batches, true), "output",
                     tensors_config(graph, graph->outputs, has_batches, false));
}

json_t *oip_server_metadata(void) {
    return json_pack("{ss, ss, s[sss]}", "name", "cleave", "version", CLEAVE_VERSION, "extensions",
                     "binary_tensor_data", "classification", "model_configuration");
}
