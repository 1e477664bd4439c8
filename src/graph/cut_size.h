/* How many bytes cross each single-tensor cut. */
#pragma once

#include "graph/part.h"

/* One entry for each node: the bytes that later layers read, if the graph is cut at its output.
 * `tensors` has each value's type and shape. */
size_t *cut_sizes(const Part *part, const Graph *graph, const Tensor *tensors, Pool *pool,
                  Error *error);
