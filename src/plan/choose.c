/* Runs the search's methods in turn, until one proves its plan the best or all have had a go. */
#include <math.h>

#include "plan/search.h"

enum { SWEEP_ROUNDS = 4, LEAST_CUTS = 3, CUT_LAYERS = 1000 };

/* A Lagrange multiplier, as a multiple of its natural scale. It is 0 until its limit is broken,
 * and is then found by bisection on a logarithmic scale. */
typedef struct {
    double value, too_low, enough;
} Multiplier;

static const double MULTIPLIER_STEP = 6;

static double adjust(Multiplier *multiplier, bool is_broken) {
    *(is_broken ? &multiplier->too_low : &multiplier->enough) = multiplier->value;
    double low = multiplier->too_low, high = multiplier->enough;
    if (low > 0 && high > 0)
        multiplier->value = sqrt(low * high);
    else if (is_broken && multiplier->value == 0)
        multiplier->value = 0.5;
    else
        multiplier->value *= is_broken ? MULTIPLIER_STEP : 1 / MULTIPLIER_STEP;
    return multiplier->value;
}

static bool propose_cuts(Search *search, Prices prices, size_t cut_limit, bool *is_exact,
                         Error *error) {
    search_set_prices(search, prices);
    *is_exact = is_chain(search);
    return *is_exact ? propose_chain_cut(search, error)
                     : propose_graph_cuts(search, cut_limit, is_exact, error);
}

/* Makes each stage of the pipeline dearer or cheaper as it is busier or idler than the rest. */
static void balance_stages(Load *each, const Estimate *plan, const Link *link) {
    double *prices[] = {&each->device_seconds, &each->edge_seconds, &each->bytes_up,
                        &each->bytes_down};
    double seconds[] = {plan->device_seconds, plan->edge_seconds, plan->bytes_up / link->up_rate,
                        plan->bytes_down / link->down_rate};
    double slowest = fmax(fmax(seconds[0], seconds[1]), fmax(seconds[2], seconds[3]));
    for (size_t s = 0; slowest > 0 && s < COUNT_OF(seconds); s++)
        *prices[s] *= 0.5 + 1.5 * seconds[s] / slowest;
}

/* Puts a price on each limit that the cheapest plan breaks, and cuts again. */
static bool sweep_prices(Search *search, Error *error) {
    const Problem *problem = search->problem;
    const Goal *goal = &problem->goal;
    Prices objective = search->prices;
    double scale = search->cheapest_price > 0 ? search->cheapest_price : 1;
    Multiplier multipliers[3] = {{}};
    for (int round = 0; round < SWEEP_ROUNDS; round++) {
        const Estimate *plan = &search->cheapest;
        const struct {
            double used, limit;
            Prices prices;
        } limits[COUNT_OF(multipliers)] = {
            {(double)plan->device_memory, (double)goal->device_memory, {.weight_byte = 1}},
            {plan->bytes_up + plan->bytes_down,
             (double)goal->data_budget,
             {.each = {.bytes_up = 1, .bytes_down = 1}}},
            {plan->seconds, goal->objective == OBJECTIVE_LATENCY ? 0 : goal->deadline_seconds,
             prices_of_latency(&problem->link)},
        };
        bool has_changed = goal->objective == OBJECTIVE_THROUGHPUT, is_exact;
        if (has_changed)
            balance_stages(&objective.each, plan, &problem->link);
        Prices prices = objective;
        for (size_t m = 0; m < COUNT_OF(limits); m++) {
            if (limits[m].limit <= 0)
                continue;
            double multiplier = adjust(&multipliers[m], limits[m].used > limits[m].limit);
            prices = prices_add(prices, limits[m].prices, multiplier * scale / limits[m].limit);
            has_changed |= multiplier > 0;
        }
        if (!has_changed)
            return true;
        if (!propose_cuts(search, prices, 1, &is_exact, error))
            return false;
    }
    return propose_windows(search, error);
}

static bool run_methods(Search *search, size_t trials, Error *error) {
    const Problem *problem = search->problem;
    const Goal *goal = &problem->goal;
    size_t cut_limit = MAX(LEAST_CUTS, CUT_LAYERS / problem->layer_count);
    bool is_exact, adds_up = objective_adds_up(goal);
    if (!propose_cuts(search, prices_of_objective(problem), adds_up ? cut_limit : 1, &is_exact,
                      error))
        return false;
    if (is_exact && adds_up && search->cheapest.is_feasible && !is_late(&search->cheapest, goal))
        return true;
    if (!propose_windows(search, error) || !sweep_prices(search, error))
        return false;
    bool wants_speed =
        is_late(&search->best, goal) || (goal->objective == OBJECTIVE_ENERGY && !adds_up);
    if (wants_speed &&
        !propose_cuts(search, prices_of_latency(&problem->link), cut_limit, &is_exact, error))
        return false;
    return propose_neighbours(search, trials, error);
}

static bool name_broken_limit(const Estimate *nearest, const Goal *goal, Error *error) {
    /* The all-local plan sends nothing, so the budget alone is never to blame. */
    if (goal->data_budget == 0)
        return FAIL(error, CLEAVE_ERROR_LIMIT,
                    "no plan fits the device memory of %zu bytes: the nearest needs %zu",
                    goal->device_memory, nearest->device_memory);
    return FAIL(error, CLEAVE_ERROR_LIMIT,
                "no plan fits both the device memory of %zu bytes and the data budget of %zu "
                "bytes: the nearest needs %zu and sends %.0f",
                goal->device_memory, goal->data_budget, nearest->device_memory,
                nearest->bytes_up + nearest->bytes_down);
}

bool plan_search(Plan *plan, const Problem *problem, size_t trials, Error *error) {
    Pool pool = {};
    Search search;
    bool ok = search_start(&search, problem, &pool, error) &&
              (problem->layer_count == 0 || run_methods(&search, trials, error)) &&
              (search.best.is_feasible || name_broken_limit(&search.best, &problem->goal, error));
    if (ok)
        search_write_best(&search, plan);
    pool_free(&pool);
    return ok;
}
