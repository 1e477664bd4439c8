#include "engine/pack_cache.h"

#include <stdlib.h>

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
    Tensor *spent;  /* or null; a weight to free once it is packed */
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
    if (order->spent) {
        free(order->spent->data);
        order->spent->data = nullptr;
    }
}

/* A layer's weights are spent if only its node reads them, and packs them only once. */
static bool find_spent(Order *orders, const Step *steps, size_t count, Spending spending,
                       Pool *pool, Error *error) {
    enum { WEIGHTS = 1 };
    Graph *graph = spending.graph;
    size_t *readers = POOL_NEW(pool, size_t, graph->value_count, error);
    size_t *packings = POOL_NEW(pool, size_t, graph->node_count, error);
    if (!readers || !packings)
        return false;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (size_t i = 0; i < node->inputs.count; i++)
            if (node->inputs.ids[i] != NONE)
                readers[node->inputs.ids[i]]++;
    for (size_t s = 0; s < count; s++)
        if (orders[s].must_pack)
            packings[steps[s].node]++;
    for (size_t s = 0; s < count; s++) {
        if (!orders[s].must_pack || packings[steps[s].node] > 1 ||
            !input_is_in(orders[s].layer->op->packed_inputs, WEIGHTS))
            continue;
        int id = id_list_at(graph->nodes[steps[s].node].inputs, WEIGHTS);
        if (id != NONE && graph->values[id].is_weight && readers[id] == 1 && !spending.is_kept[id])
            orders[s].spent = &graph->values[id].tensor;
    }
    return true;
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

bool pack_cache_fill(PackCache *cache, Step *steps, size_t count, Spending spending,
                     Workers *workers, Error *error) {
    Pool scratch = {};
    Order *orders = POOL_NEW(&scratch, Order, count, error);
    if (orders && !cache->first_of_node)
        cache->first_of_node = POOL_NEW(&cache->pool, PackEntry *, cache->node_count, error);
    bool ok = orders && cache->first_of_node && fill(cache, orders, steps, count, error);
    if (ok) {
        /* The entries are claimed, so they are packed even if this fails. */
        ok = !spending.graph || find_spent(orders, steps, count, spending, &scratch, error);
        workers_run(workers, pack_order, orders, count);
    }
    pool_free(&scratch);
    return ok;
}
