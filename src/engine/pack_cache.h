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

/* Sets `run.packed` of every step with constant weights, and packs those that are missing. */
bool pack_cache_fill(PackCache *cache, Step *steps, size_t count, Workers *workers, Error *error);
