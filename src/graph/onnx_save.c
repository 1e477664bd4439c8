#include "graph/onnx_save.h"

#include "base/sizes.h"
#include "graph/onnx_message.h"
#include "graph/onnx_nodes.h"
#include "graph/onnx_read.h"

enum { FIRST_IR_VERSION_WITH_SPARSE_TENSORS = 6 };

/* A constant in a function is stored once, but is a weight of its own for each call. */
static bool check_shared_constants(const Graph *graph, const Buffer *bytes, Error *error) {
    Graph saved = {};
    bool ok = onnx_parse(&saved, bytes->data, bytes->size, error);
    for (size_t v = 0; ok && v < saved.value_count; v++) {
        const Tensor *has = &saved.values[v].tensor;
        int id = has->data ? graph_find(graph, saved.values[v].name) : NONE;
        if (id != NONE && graph->values[id].tensor.data &&
            tensor_bytes(&graph->values[id].tensor) == tensor_bytes(has) &&
            memcmp(graph->values[id].tensor.data, has->data, tensor_bytes(has)) != 0)
            ok = UNSUPPORTED(error,
                             "the weight '%s' is shared by several calls of a function, so it "
                             "cannot change for one alone: inline the model's functions first",
                             saved.values[v].name);
    }
    graph_free(&saved);
    return ok;
}

static bool update_bytes(Buffer *bytes, WeightUpdate *update, Error *error) {
    Onnx__Model *model = onnx_unpack(bytes->data, bytes->size, error);
    if (!model)
        return false;
    Graph original = {.opset = update->newer->opset};
    bool ok = onnx_read_nodes(&original, model, update, error);
    graph_free(&original);
    if (update->has_stored_sparse)
        model->ir_version = MAX(model->ir_version, FIRST_IR_VERSION_WITH_SPARSE_TENSORS);
    bytes->size = 0;
    ok = ok && onnx_pack(model, bytes, error) &&
         (model->n_functions == 0 || check_shared_constants(update->newer, bytes, error));
    onnx__model__free_unpacked(model, nullptr);
    return ok;
}

bool onnx_save_model(const Graph *graph, const char *original_path, const char *path,
                     bool uses_sparse_initializers, size_t *file_bytes, Error *error) {
    Buffer bytes = {};
    WeightUpdate update = {graph, uses_sparse_initializers};
    bool ok = onnx_file_read(original_path, &bytes, error) &&
              (update_bytes(&bytes, &update, error) || FAIL_IN(error, "%s", original_path)) &&
              onnx_file_write(path, &bytes, error);
    *file_bytes = bytes.size;
    buffer_free(&bytes);
    return ok;
}
