/* Reads a file's nodes into one graph, with those of its subgraphs and its local functions. */
#pragma once

#include "graph/graph.h"
#include "onnx.pb-c.h"

static inline bool is_standard_domain(const char *domain) {
    return !*domain || text_equal(domain, "ai.onnx");
}

/* Also sets the graph's inputs and outputs. The nodes are not sorted yet. */
bool onnx_read_nodes(Graph *graph, const Onnx__Model *model, Error *error);
