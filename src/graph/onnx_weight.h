/* Turns ONNX's stored tensors into a graph's weights. */
#pragma once

#include "graph/graph.h"
#include "onnx.pb-c.h"

enum { ONNX_DATA_IS_EXTERNAL = 1 };

/* Both make the value `id` a weight. They take the source's raw data, unless it is shared. */
bool onnx_add_weight(Graph *graph, int id, Onnx__Tensor *source, bool is_shared, Error *error);
bool onnx_add_constant(Graph *graph, int id, Onnx__Attribute *value, bool is_shared, Error *error);

/* An attribute's tensor, which has no data if Cleave cannot hold its type. */
const Tensor *onnx_read_tensor(Onnx__Tensor *source, Pool *pool, Error *error);
