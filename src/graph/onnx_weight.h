/* Turns ONNX's stored tensors into a graph's weights. */
#pragma once

#include "graph/graph.h"
#include "onnx.pb-c.h"

enum { ONNX_DATA_IS_EXTERNAL = 1 };

/* Takes the source's raw data instead of copying it. */
bool onnx_add_weight(Graph *graph, const char *name, Onnx__Tensor *source, Error *error);
bool onnx_add_constant(Graph *graph, const Onnx__Node *source, Error *error);
