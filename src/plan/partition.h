/* Chooses which layers run on the device and which on the server. */
#pragma once

#include "graph/part.h"

typedef struct {
    double round_trip_seconds;
    double up_rate, down_rate; /* bytes a second */
} Link;

/* The arrays are indexed by the graph's ids. */
typedef struct {
    const double *device_seconds, *edge_seconds;
    const size_t *value_bytes;
    Link link;
} Costs;

/* Sets each node's entry to 0 for the device or 1 for the server, so that the device runs first and
 * the latency is least. It is exact for any graph: a tensor that several layers read is sent once.
 */
bool partition_choose(size_t *side_of, const Part *part, const Graph *graph, const Costs *costs,
                      Error *error);
