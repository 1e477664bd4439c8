#include "graph/onnx_read.h"

#include <inttypes.h>
#include <stdlib.h>

#include "graph/external_data.h"
#include "graph/onnx_message.h"
#include "graph/onnx_nodes.h"

static bool check_definitions(const Graph *graph, bool *is_input, Error *error) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        int id = graph->inputs.ids[i];
        if (is_input[id] || graph->values[id].producer != NONE || graph->values[id].is_weight)
            return INVALID(error, "the input '%s' is defined twice", graph->values[id].name);
        is_input[id] = true;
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
    if (!read_properties(graph, model, error) || !onnx_read_nodes(graph, model, nullptr, error) ||
        !graph_sort(graph, error))
        return false;
    bool *is_input = POOL_NEW(&graph->pool, bool, graph->value_count, error);
    return is_input && check_definitions(graph, is_input, error);
}

bool onnx_parse(Graph *graph, const void *bytes, size_t size, Error *error) {
    Onnx__Model *model = onnx_unpack(bytes, size, error);
    bool ok = model && read_model(graph, model, error);
    onnx__model__free_unpacked(model, nullptr);
    return ok;
}

bool onnx_read(Graph *graph, const char *path, Error *error) {
    Buffer file = {};
    bool ok = onnx_file_read(path, &file, error) &&
              (onnx_parse(graph, file.data, file.size, error) || FAIL_IN(error, "%s", path));
    buffer_free(&file);
    return ok && (external_data_load(graph, path, error) || FAIL_IN(error, "%s", path));
}
