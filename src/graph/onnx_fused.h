/* ONNX Runtime's quantiser writes operators of its own, such as QLinearAdd. Each is read as the
 * standard one between DequantizeLinear and QuantizeLinear, which is how it is defined. */
#pragma once

#include "graph/graph.h"

/* As graph_add_node, which it is for any other node. */
bool onnx_add_unfused(Graph *graph, const Node *node, Error *error);
