/* Sums the products of a layer's inputs with each other and with the outputs that it should give.
 */
#pragma once

#include "prune/solver.h"
#include "prune/subject.h"

typedef struct {
    const Algebra *algebra;
    const Graph *graph;
    const Prunable *layer;
    bool has_targets;
    size_t depth, height; /* of one group: inputs; inputs and outputs */
    size_t samples, waiting;
    float *chunk;    /* for each group and each of its `height` rows, the waiting samples */
    float *products; /* for each group, height x depth */
    double *sums;    /* for each group and row */
    int32_t *sources;
    size_t *picks;
    Buffer widened[2];
    Pool pool;
} LayerMoments;

/* Free it even on failure. */
bool moments_start(LayerMoments *moments, const Algebra *algebra, const Graph *graph,
                   const Prunable *layer, bool has_targets, Error *error);
void moments_free(LayerMoments *moments);

/* One request's input of the layer, and the output that it should give or null. */
bool moments_add(LayerMoments *moments, const Tensor *input, const Tensor *target, Error *error);

/* Once for each group, after the last request. A layer that owns its bias needs only deviations
 * from the means; from any other's targets, `bias` (or null) is taken. */
Covariance moments_finish(LayerMoments *moments, size_t group, const float *bias);

/* Of a group's input, or of its output `row - depth`. */
static inline double moments_mean(const LayerMoments *moments, size_t group, size_t row) {
    return moments->sums[group * moments->height + row] / (double)moments->samples;
}
