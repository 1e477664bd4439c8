/* Between a model's bytes and its messages. */
#pragma once

#include "graph/onnx_file.h"
#include "onnx.pb-c.h"

/* Free the result with onnx__model__free_unpacked. */
Onnx__Model *onnx_unpack(const void *bytes, size_t size, Error *error);
bool onnx_pack(const Onnx__Model *model, Buffer *bytes, Error *error);
