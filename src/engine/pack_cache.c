#include "engine/pack_cache.h"

struct PackEntry {
    PackEntry *next;
    Packing packing;
    int last_folded;
    const void *data;
};

bool pack_cache_start(PackCache *cache, size_t node_count, Error *error) {
    cache->first_of_node = POOL_NEW(&cache->pool, PackEntry *, node_count, error);
    return cache->first_of_node != NULL;
}

void pack_cache_free(PackCache *cache) { pool_free(&cache->pool); }

static const void *find(const PackCache *cache, const Step *step) {
    const Packing *wanted = &step->layer->packing;
    for (const PackEntry *entry = cache->first_of_node[step->node]; entry; entry = entry->next)
        if (entry->packing.pack == wanted->pack && entry->packing.bytes == wanted->bytes &&
            entry->packing.format == wanted->format && entry->last_folded == step->last_folded)
            return entry->data;
    return NULL;
}

static void pack_step(const void *job, size_t task, size_t thread) {
    (void)thread;
    const Step *step = ((Step *const *)job)[task];
    const Layer *layer = step->layer;
    const void *inputs[INPUT_MASK_BITS] = {0};
    for (size_t i = 0; i < MIN(layer->input_count, COUNT_OF(inputs)); i++)
        inputs[i] = layer->inputs[i] ? layer->inputs[i]->data : NULL;
    layer->packing.pack(layer, inputs, (void *)step->run.packed);
}

/* One block, in running order: it gets huge pages, and prefetching runs on into the next layer. */
static bool pack_missing(PackCache *cache, Step **missing, size_t count, Workers *workers,
                         Error *error) {
    size_t lines = 0;
    for (size_t i = 0; i < count; i++)
        lines = add_sizes(lines, missing[i]->layer->packing.bytes / CACHE_LINE + 1);
    PackEntry *entries = POOL_NEW(&cache->pool, PackEntry, count, error);
    char *block = entries ? pool_aligned(&cache->pool, lines, CACHE_LINE, error) : NULL;
    if (!block)
        return false;
    for (size_t i = 0; i < count; i++) {
        Step *step = missing[i];
        PackEntry **first = &cache->first_of_node[step->node];
        entries[i] = (PackEntry){*first, step->layer->packing, step->last_folded, block};
        *first = &entries[i];
        step->run.packed = block;
        block += round_up(step->layer->packing.bytes, CACHE_LINE);
    }
    workers_run(workers, pack_step, missing, count);
    return true;
}

bool pack_cache_fill(PackCache *cache, Step *steps, size_t count, Workers *workers, Error *error) {
    Pool scratch = {0};
    Step **missing = POOL_NEW(&scratch, Step *, count, error);
    size_t missing_count = 0;
    for (Step *step = steps; missing && step < steps + count; step++) {
        if (!step->layer->packing.pack || !step->layer->has_constant_weights)
            continue;
        if (!(step->run.packed = find(cache, step)))
            missing[missing_count++] = step;
    }
    bool ok = missing &&
              (missing_count == 0 || pack_missing(cache, missing, missing_count, workers, error));
    pool_free(&scratch);
    return ok;
}
