/* ONNX in. */
#pragma once

#include "graph/graph.h"
#include "graph/onnx_file.h"

enum { OLDEST_OPSET = 1, NEWEST_OPSET = 29 };
enum { MAX_NODES = 100000, MAX_FUNCTIONS = 4096, MAX_GRAPH_DEPTH = 32 };

/* Both fill a zeroed graph, which the caller frees even on failure. Constant nodes become weights,
 * and a call of a local function becomes its nodes. onnx_parse opens no file: it leaves external
 * weights unloaded. */
bool onnx_parse(Graph *graph, const void *bytes, size_t size, Error *error);
bool onnx_read(Graph *graph, const char *path, Error *error);
