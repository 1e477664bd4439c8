/* The search for a plan. Several methods propose sides for the layers; the one cost model scores
 * every proposal, and the best is kept. */
#pragma once

#include "plan/codings.h"

typedef struct {
    const Problem *problem;
    Estimator estimator;
    CodingChooser codings;
    size_t *inputs_start; /* for each layer and one more: where its entries in `writers` begin */
    int *writers;         /* the layers that each layer reads */

    uint8_t *sides;   /* the proposal: a Side for each layer */
    size_t *piece_of; /* of the latest proposal */

    uint8_t *best_sides;
    size_t *best_coding_of, best_edge_layers;
    Estimate best;

    /* Set by search_set_prices. */
    Prices prices;
    Quote *up, *down;  /* for each tensor */
    Estimate cheapest; /* of the proposals since, with the codings that are cheapest too */
    double cheapest_price;
} Search;

/* Starts with the all-local plan as the best. The search must not move afterwards. */
bool search_start(Search *search, const Problem *problem, Pool *pool, Error *error);
void search_set_prices(Search *search, Prices prices);

/* Scores `sides`, after bringing back the layers that must stay. The estimate may be pessimistic
 * when it is worse than `rival`, which is null or no better than the best. */
Estimate search_try(Search *search, const Estimate *rival);

/* The same against the best, and it also keeps `cheapest`. */
void search_try_priced(Search *search);

void search_write_best(Search *search, Plan *plan);

/* The methods. */

bool is_chain(const Search *search);

/* The cheapest plan of a chain. */
bool propose_chain_cut(Search *search, Error *error);

/* Minimum cuts of any graph, `cut_limit` of them at most to settle which tensor is lossy.
 * `is_exact` tells whether the cheapest plan, or else the all-local one, is proved cheapest. */
bool propose_graph_cuts(Search *search, size_t cut_limit, bool *is_exact, Error *error);

/* Plans that give the server one run of consecutive layers. */
bool propose_windows(Search *search, Error *error);

/* Small changes to the best plan, or every plan if there are no more than `trials`. */
bool propose_neighbours(Search *search, size_t trials, Error *error);

/* plan_choose, with the number of trials that propose_neighbours gets. */
bool plan_search(Plan *plan, const Problem *problem, size_t trials, Error *error);
