/* Writes a model again with changed weights, and keeps all else that its file held. */
#pragma once

#include "graph/graph.h"

/* `graph` was read from `original_path` and holds all of its weights, of which only the data has
 * changed. A `path` that ends in .zst is compressed. With `uses_sparse_initializers`, each weight
 * that gets smaller by it is stored as a sparse tensor. Weights that were external data go
 * into the file. */
bool onnx_save_model(const Graph *graph, const char *original_path, const char *path,
                     bool uses_sparse_initializers, size_t *file_bytes, Error *error);
