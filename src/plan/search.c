#include "plan/search.h"

#include <math.h>
#include <string.h>

static bool index_writers(Search *search, Pool *pool, Error *error) {
    const Problem *problem = search->problem;
    size_t *start = search->inputs_start = POOL_NEW(pool, size_t, problem->layer_count + 1, error);
    if (!start)
        return false;
    for (size_t t = 0; t < problem->tensor_count; t++) {
        const PlanTensor *tensor = &problem->tensors[t];
        for (size_t r = 0; tensor->writer != NONE && r < tensor->readers.count; r++)
            start[tensor->readers.ids[r]]++;
    }
    for (size_t i = 0; i < problem->layer_count; i++)
        start[i + 1] += start[i];
    if (!(search->writers = POOL_NEW(pool, int, start[problem->layer_count], error)))
        return false;
    for (size_t t = 0; t < problem->tensor_count; t++) {
        const PlanTensor *tensor = &problem->tensors[t];
        for (size_t r = 0; tensor->writer != NONE && r < tensor->readers.count; r++)
            search->writers[--start[tensor->readers.ids[r]]] = tensor->writer;
    }
    return true;
}

bool search_start(Search *search, const Problem *problem, Pool *pool, Error *error) {
    size_t layers = problem->layer_count, tensors = problem->tensor_count;
    *search = (Search){.problem = problem};
    if (!estimator_start(&search->estimator, problem, layers + 1, pool, error) ||
        !codings_start(&search->codings, &search->estimator, pool, error) ||
        !index_writers(search, pool, error) ||
        !(search->sides = POOL_NEW(pool, uint8_t, layers, error)) ||
        !(search->best_sides = POOL_NEW(pool, uint8_t, layers, error)) ||
        !(search->piece_of = POOL_NEW(pool, size_t, layers, error)) ||
        !(search->best_coding_of = POOL_NEW(pool, size_t, tensors, error)) ||
        !(search->up = POOL_NEW(pool, Quote, tensors, error)) ||
        !(search->down = POOL_NEW(pool, Quote, tensors, error)))
        return false;
    search->best = estimate_placed(&search->estimator, search->estimator.computing);
    return true;
}

void search_set_prices(Search *search, Prices prices) {
    search->prices = prices;
    search->cheapest_price = INFINITY;
    for (size_t t = 0; t < search->problem->tensor_count; t++) {
        search->up[t] = prices_quote(&prices, search->problem, (Crossing){t, .ups = 1});
        search->down[t] = prices_quote(&prices, search->problem, (Crossing){t, .downs = 1});
    }
}

static void find_earliest_pieces(const Search *search, const uint8_t *sides, size_t *piece_of) {
    for (size_t i = 0; i < search->problem->layer_count; i++) {
        size_t piece = 0;
        for (size_t w = search->inputs_start[i]; w < search->inputs_start[i + 1]; w++)
            piece = MAX(piece, piece_of[search->writers[w]]);
        piece_of[i] = piece + (side_of_piece(piece) != sides[i]);
    }
}

static void keep_as_best(Search *search, const Estimate *estimate) {
    const Estimator *estimator = &search->estimator;
    search->best = *estimate;
    search->best_edge_layers = estimator->edge_layers;
    memcpy(search->best_sides, search->sides, search->problem->layer_count);
    memset(search->best_coding_of, 0, search->problem->tensor_count * sizeof(size_t));
    for (size_t c = 0; c < estimator->crossing_count; c++) {
        size_t tensor = estimator->crossings[c].tensor;
        search->best_coding_of[tensor] = search->codings.coding_of[tensor];
    }
}

Estimate search_try(Search *search, const Estimate *rival) {
    const Problem *problem = search->problem;
    for (size_t i = 0; i < problem->layer_count; i++)
        if (problem->layers[i].stays_on_device)
            search->sides[i] = SIDE_DEVICE;
    find_earliest_pieces(search, search->sides, search->piece_of);
    estimator_place(&search->estimator, search->piece_of);
    Estimate estimate = codings_choose(&search->codings, rival);
    int order = estimate_compare(&estimate, &search->best, &problem->goal);
    if (order < 0 || (order == 0 && search->estimator.edge_layers < search->best_edge_layers))
        keep_as_best(search, &estimate);
    return estimate;
}

void search_try_priced(Search *search) {
    const Prices *prices = &search->prices;
    search_try(search, &search->best);
    Load load = codings_by_price(&search->codings, prices, search->codings.coding_of);
    double price = price_of_load(prices, load) + prices->visit * (double)search->estimator.visits +
                   prices->weight_byte * (double)search->estimator.device_memory;
    if (price < search->cheapest_price) {
        search->cheapest_price = price;
        search->cheapest = estimate_placed(&search->estimator, load);
    }
}

void search_write_best(Search *search, Plan *plan) {
    find_earliest_pieces(search, search->best_sides, plan->piece_of);
    for (size_t t = 0; t < search->problem->tensor_count; t++)
        plan->coding_of[t] = search->best_coding_of[t];
    plan->piece_count = count_pieces(plan->piece_of, search->problem->layer_count);
    estimator_place(&search->estimator, plan->piece_of);
    plan->estimate = estimate_in_full(&search->estimator, plan);
}
