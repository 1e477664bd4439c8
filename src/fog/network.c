#include "fog/network.h"

#include "fog/console.h"
#include "fog/document.h"

static const double ASK_SECONDS = 3;

typedef struct {
    Home home;
    Shelf shelf;
} Stock;

static uint64_t common_weights(const Stock *stocks, size_t count) {
    Holding holdings[MAX_FOG_NODES] = {};
    for (size_t n = 0; n < count; n++)
        holdings[n] = shelf_holding(&stocks[n].shelf);
    return holdings_in_common(holdings, count);
}

static void free_stocks(Stock *stocks, size_t count, Pool *pool) {
    for (size_t n = 0; stocks && n < count; n++) {
        shelf_free(&stocks[n].shelf);
        home_close(&stocks[n].home);
    }
    pool_free(pool);
}

static bool fill_stock(Stock *stock, const Topology *topology, const FogNode *node,
                       const json_t *reply, Notes notes, Error *error) {
    const json_t *states = json_object_get(reply, "states");
    bool ok = home_locate(&stock->home, topology, node, error);
    if (ok && !reply)
        shelf_open(&stock->shelf, &stock->home, WEIGHTS_SHELF, notes);
    for (size_t slot = 0; ok && slot < MIN(json_array_size(states), (size_t)SHELF_SLOTS); slot++)
        ok = state_from_json(&stock->shelf.slots[slot], json_array_get(states, slot), topology,
                             node, error) ||
             FAIL_IN(error, "the weights of %s", node->name);
    return ok && (shelf_holding(&stock->shelf).tags[0] ||
                  INVALID(error, "%s has no weights%s; `cleave fog train` makes them", node->name,
                          reply ? "" : " here, and is not running"));
}

/* The shares must tile each layer, which a file edited by hand may not. */
static bool check_shares(const Network *network, Error *error) {
    const Topology *topology = network->topology;
    for (size_t l = 0; l < topology->layer_count; l++) {
        const FogLayer *layer = &topology->layers[l];
        size_t next = 0, n = layer->nodes.begin;
        for (; n < layer->nodes.end && network->states[n].first_neuron == next; n++)
            next += network->states[n].neurons;
        if (n < layer->nodes.end || next != layer->width)
            return INVALID(error, "the nodes' neurons do not add up to layer %zu", l);
    }
    return true;
}

bool network_collect(Network *network, const Topology *topology, Notes notes, Error *error) {
    *network = (Network){topology};
    size_t count = topology->node_count;
    Pool pool = {};
    Console console = {};
    Stock *stocks = POOL_NEW(&pool, Stock, count, error);
    bool ok = stocks && console_open(&console, topology, error) &&
              console_ask(&console, (Range){0, count}, json_pack("{s:s}", "type", "weights"),
                          ASK_SECONDS, error);
    for (size_t n = 0; ok && n < count; n++)
        ok =
            fill_stock(&stocks[n], topology, &topology->nodes[n], console.replies[n], notes, error);
    uint64_t tag = ok ? common_weights(stocks, count) : 0;
    ok = ok && (tag || INVALID(error, "the nodes hold weights from different trainings"));
    for (size_t n = 0; ok && n < count; n++)
        ok = state_copy(&network->states[n], shelf_find(&stocks[n].shelf, tag), error);
    console_close(&console);
    free_stocks(stocks, count, &pool);
    return ok && check_shares(network, error);
}

bool network_install(Network *network, Notes notes, Error *error) {
    const Topology *topology = network->topology;
    size_t count = topology->node_count;
    Pool pool = {};
    uint64_t tag;
    Stock *stocks = POOL_NEW(&pool, Stock, count, error);
    bool ok = stocks && tag_random(&tag, error);
    for (size_t n = 0; ok && n < count; n++)
        if ((ok = home_open(&stocks[n].home, topology, &topology->nodes[n], error)))
            shelf_open(&stocks[n].shelf, &stocks[n].home, WEIGHTS_SHELF, notes);
    uint64_t agreed = ok ? common_weights(stocks, count) : 0;
    for (size_t n = 0; ok && n < count; n++) {
        network->states[n].tag = tag;
        ok = shelf_put(&stocks[n].shelf, &network->states[n], agreed, error);
    }
    free_stocks(stocks, count, &pool);
    return ok;
}

void network_free(Network *network) {
    for (size_t n = 0; n < MAX_FOG_NODES; n++)
        state_free(&network->states[n]);
}
