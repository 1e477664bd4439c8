/* Pruned weights without their zeros, for a model that needs them again only if its inputs take
 * another shape. */
#pragma once

#include "graph/graph.h"

/* Zeroed, it is empty. */
typedef struct {
    Pool pool;
    uint32_t **of_value; /* a bit for each element, then those that are not zero; or null */
} Stash;

/* Takes the data of each large, mostly zero weight that is not `kept`, as far as memory allows. */
void stash_fill(Stash *stash, Graph *graph, const bool *kept);

/* Gives the weights their data back, and leaves the stash empty. */
bool stash_restore(Stash *stash, Graph *graph, Error *error);
void stash_free(Stash *stash);
