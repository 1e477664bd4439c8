/* Turns ONNX's stored tensors into a graph's weights. */
#pragma once

#include "graph/graph.h"
#include "onnx.pb-c.h"

enum { ONNX_DATA_IS_EXTERNAL = 1, ONNX_ATTRIBUTE_SPARSE_TENSOR = 11 };

/* Both make the value `id` a weight. They take the source's raw data, unless it is shared. */
bool onnx_add_weight(Graph *graph, int id, Onnx__Tensor *source, bool is_shared, Error *error);
bool onnx_add_constant(Graph *graph, int id, Onnx__Attribute *value, bool is_shared, Error *error);

/* A sparse tensor becomes a dense weight. The first gives it only its type and shape, so that the
 * caller can refuse its size. */
bool onnx_declare_sparse_weight(Graph *graph, int id, const Onnx__SparseTensor *source,
                                Error *error);
bool onnx_fill_sparse_weight(Value *weight, const Onnx__SparseTensor *source, Error *error);

/* An attribute's tensor, which has no data if Cleave cannot hold its type. */
const Tensor *onnx_read_tensor(Onnx__Tensor *source, Pool *pool, Error *error);
