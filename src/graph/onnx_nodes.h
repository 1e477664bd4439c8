/* Reads a file's nodes into one graph, with those of its subgraphs and its local functions. */
#pragma once

#include "graph/onnx_store.h"

static inline bool is_standard_domain(const char *domain) {
    return !*domain || text_equal(domain, "ai.onnx");
}

/* Also sets the graph's inputs and outputs. The nodes are not sorted yet. `update` may be null. */
bool onnx_read_nodes(Graph *graph, const Onnx__Model *model, WeightUpdate *update, Error *error);
