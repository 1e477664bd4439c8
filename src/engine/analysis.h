/* Infers a part's shapes from those of its inputs, and computes what is known before a request. */
#pragma once

#include "engine/layer.h"
#include "graph/part.h"

typedef struct {
    const Graph *graph;
    const Part *part;
    const Machine *machine;
    Census *censuses;       /* the model's: one for each node */
    double most_operations; /* or 0 */
    Tensor *tensors;        /* for each value; with data if it is known */
    bool *is_constant;      /* for each value: it is known, and from the weights alone */
    Layer *layers;          /* for each node of the graph that is in the part */
} Analysis;

/* One flag for each value: whether some layer's shape or kernel depends on what it holds. */
bool *analysis_find_shaping_values(const Graph *graph, const Part *part, Pool *pool, Error *error);

/* `values` has an entry for each value, of which those for the inputs are read. The data of an
 * input that shapes a layer is copied into `pool`. Computed data goes into `known`. */
bool analysis_run(Analysis *analysis, const Tensor *values, Pool *pool, Pool *known, Error *error);

static inline bool analysis_is_folded(const Analysis *analysis, int node) {
    return analysis->layers[node].outputs->data != NULL;
}
