#include "engine/pack_cache.h"

struct PackEntry {
    PackEntry *next;
    Packing packing;
    int last_folded;
    void *data; /* Null if there was no memory for it */
};

void pack_cache_clear(PackCache *cache) {
    pool_free(&cache->pool);
    cache->first_of_node = nullptr;
}

static PackEntry *find_or_add(PackCache *cache, const Step *step, Error *error) {
    const Packing *wanted = &step->layer->packing;
    PackEntry **first = &cache->first_of_node[step->node], *entry;
    for (entry = *first; entry; entry = entry->next)
        if (entry->packing.pack == wanted->pack && entry->packing.bytes == wanted->bytes &&
            entry->packing.format == wanted->format && entry->last_folded == step->last_folded)
            return entry;
    if ((entry = POOL_NEW(&cache->pool, PackEntry, 1, error))) {
        *entry = (PackEntry){*first, *wanted, step->last_folded};
        *first = entry;
    }
    return entry;
}

typedef struct {
    const Layer *layer;
    PackEntry *entry;
    bool must_pack; /* it is the first step to want an entry that has no data */
} Order;

static void pack_order(const void *job, size_t task, size_t) {
    const Order *order = (const Order *)job + task;
    if (!order->must_pack)
        return;
    const Layer *layer = order->layer;
    const void *inputs[INPUT_MASK_BITS] = {};
    for (size_t i = 0; i < MIN(layer->input_count, COUNT_OF(inputs)); i++)
        inputs[i] = layer->inputs[i] ? layer->inputs[i]->data : nullptr;
    layer->packing.pack(layer, inputs, order->entry->data);
}

/* One block, in running order: it gets huge pages, and prefetching runs on into the next layer. */
static bool fill(PackCache *cache, Order *orders, Step *steps, size_t count, Error *error) {
    size_t lines = 0;
    bool ok = true;
    for (size_t s = 0; ok && s < count; s++) {
        const Layer *layer = orders[s].layer = steps[s].layer;
        if (!layer->packing.pack || !layer->has_constant_weights)
            continue;
        PackEntry *entry = orders[s].entry = find_or_add(cache, &steps[s], error);
        ok = entry != nullptr;
        if (ok && !entry->data) {
            entry->data = entry; /* claimed, until it gets its place below */
            orders[s].must_pack = true;
            lines = add_sizes(lines, entry->packing.bytes / CACHE_LINE + 1);
        }
    }
    char *block = ok ? pool_aligned(&cache->pool, lines, CACHE_LINE, error) : nullptr;
    for (size_t s = 0; s < count; s++) {
        PackEntry *entry = orders[s].entry;
        if (orders[s].must_pack && (entry->data = block))
            block += round_up(entry->packing.bytes, CACHE_LINE);
        if (entry)
            steps[s].run.packed = entry->data;
    }
    return block != nullptr;
}

bool pack_cache_fill(PackCache *cache, Step *steps, size_t count, Workers *workers, Error *error) {
    Pool scratch = {};
    Order *orders = POOL_NEW(&scratch, Order, count, error);
    if (orders && !cache->first_of_node)
        cache->first_of_node = POOL_NEW(&cache->pool, PackEntry *, cache->node_count, error);
    bool ok = orders && cache->first_of_node && fill(cache, orders, steps, count, error);
    if (ok)
        workers_run(workers, pack_order, orders, count);
    pool_free(&scratch);
    return ok;
}
