#include "graph/onnx_message.h"

#include "base/text.h"

Onnx__Model *onnx_unpack(const void *bytes, size_t size, Error *error) {
    Onnx__Model *model = onnx__model__unpack(nullptr, size, bytes);
    if (model && model->graph && model->n_opset_import > 0)
        return model;
    onnx__model__free_unpacked(model, nullptr);
    error_set(error, CLEAVE_ERROR_INVALID, "not an ONNX model, or a truncated one");
    return nullptr;
}

bool onnx_pack(const Onnx__Model *model, Buffer *bytes, Error *error) {
    size_t size = onnx__model__get_packed_size(model);
    if (size > MAX_MODEL_BYTES)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "an ONNX file cannot hold %s",
                    bytes_text(size).text);
    return buffer_resize(bytes, size, error) && onnx__model__pack(model, bytes->data) == size;
}
