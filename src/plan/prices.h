/* Costs that add up, which is what the exact methods need. They stand in for the goal. */
#pragma once

#include "plan/estimate.h"

typedef struct {
    Load each; /* the price of one second or byte of each kind */
    double visit, weight_byte;
} Prices;

/* The cheapest ways to send one tensor. */
typedef struct {
    size_t exact, any; /* codings: `any` differs only if a lossy one is allowed and cheaper */
    double exact_price, lossy_saving;
} Quote;

Prices prices_of_latency(const Link *link);

/* For throughput this is only a first guess, with every stage priced alike. */
Prices prices_of_objective(const Problem *problem);

/* Whether the least of prices_of_objective is the best plan that visits the server, limits aside.
 */
bool objective_adds_up(const Goal *goal);

Prices prices_add(Prices a, Prices b, double times);
Quote prices_quote(const Prices *prices, const Problem *problem, Crossing crossing);

static inline double price_of_load(const Prices *prices, Load load) {
    const Load *each = &prices->each;
    return each->device_seconds * load.device_seconds + each->edge_seconds * load.edge_seconds +
           each->bytes_up * load.bytes_up + each->bytes_down * load.bytes_down;
}

/* INFINITY where the layer may not run. */
double price_of_layer(const Prices *prices, const PlanLayer *layer, Side side);
