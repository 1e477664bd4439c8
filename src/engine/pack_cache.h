/* Packed weights, kept for the life of a model, so that a new cut or input size packs nothing that
 * an earlier program did. */
#pragma once

#include "engine/schedule.h"

typedef struct PackEntry PackEntry;

typedef struct {
    Pool pool;
    PackEntry **first_of_node; /* Null until something is packed */
    size_t node_count;
} PackCache;

/* Frees all that it holds. It can be filled again. */
void pack_cache_clear(PackCache *cache);

/* Where nothing will be packed again, weights can be freed one by one, which lowers the peak. */
typedef struct {
    Graph *graph;        /* or null, to keep them all */
    const bool *is_kept; /* for each value */
} Spending;

/* Sets `run.packed` of every step with constant weights, and packs those that are missing. */
bool pack_cache_fill(PackCache *cache, Step *steps, size_t count, Spending spending,
                     Workers *workers, Error *error);
