/* Infers a part's shapes from those of its inputs, and computes what is known before a request.
 *
 * Where a shape depends on data that the part computes, that layer and all after it are left for a
 * later stage. */
#pragma once

#include "engine/layer.h"
#include "graph/part.h"

typedef struct {
    const Graph *graph;
    const Part *part;       /* without what is left, once it has run */
    const Machine *machine; /* which may only be described, without kernels to call */
    Machine here;           /* computes what is known */
    Census *censuses;       /* the model's: one for each node */
    const bool *is_fixed;   /* the model's: one for each value */
    double most_operations; /* or 0 */

    /* One of each for each value. Those that are left have no type. */
    Tensor *tensors;   /* in the model's types; an input has its data if a shape depends on that */
    Tensor *held;      /* as the layers see them; with data if it is known */
    bool *is_constant; /* it is known, and from the weights alone */
    bool *is_unfilled; /* it is known, but not yet computed (unfilled.h) */

    Layer *layers;       /* for each node of the graph that is in the part */
    IdList passed_on;    /* the first of the part's outputs, which the next stage reads */
    IdList left_outputs; /* that later stages compute */
} Analysis;

/* `values` has an entry for each value, of which those for the inputs are read. The data of an
 * input that shapes a layer is copied into `pool`. Computed data goes into `known`. */
bool analysis_run(Analysis *analysis, const Tensor *values, Pool *pool, Pool *known, Error *error);

static inline bool analysis_is_folded(const Analysis *analysis, int node) {
    return analysis->layers[node].outputs->data != nullptr;
}

static inline bool analysis_is_left(const Analysis *analysis, int node) {
    return analysis->layers[node].inputs == nullptr;
}

/* Whether the layer's output is its input under another name. */
static inline bool layer_renames(const Layer *layer) {
    return layer->is_view && shape_equal(&layer->outputs->shape, &layer->inputs[0]->shape);
}
