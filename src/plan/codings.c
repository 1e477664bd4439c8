/* Where costs add up, each tensor takes its cheapest coding. Otherwise that choice is the start of
 * a descent, and then of a branch and bound. */
#include "plan/codings.h"

/* Enough to finish for the few tensors that cross a useful cut. */
enum { BRANCH_STEPS = 256 };

bool codings_start(CodingChooser *chooser, const Estimator *estimator, Pool *pool, Error *error) {
    size_t count = estimator->problem->tensor_count;
    *chooser = (CodingChooser){.estimator = estimator};
    return (chooser->coding_of = POOL_NEW(pool, size_t, count, error)) &&
           (chooser->trial = POOL_NEW(pool, size_t, count, error)) &&
           (chooser->least_from = POOL_NEW(pool, Load, count + 1, error));
}

Load codings_by_price(const CodingChooser *chooser, const Prices *prices, size_t *coding_of) {
    const Estimator *estimator = chooser->estimator;
    Quote lossy = {};
    size_t lossy_tensor = 0;
    for (size_t c = 0; c < estimator->crossing_count; c++) {
        Crossing crossing = estimator->crossings[c];
        Quote quote = prices_quote(prices, estimator->problem, crossing);
        coding_of[crossing.tensor] = quote.exact;
        if (quote.lossy_saving > lossy.lossy_saving) {
            lossy = quote;
            lossy_tensor = crossing.tensor;
        }
    }
    if (lossy.lossy_saving > 0)
        coding_of[lossy_tensor] = lossy.any;
    return load_placed(estimator, coding_of);
}

static int compare(const CodingChooser *chooser, const Estimate *a, const Estimate *b) {
    return estimate_compare(a, b, &chooser->estimator->problem->goal);
}

static void keep_trial(CodingChooser *chooser, const Estimate *estimate) {
    const Estimator *estimator = chooser->estimator;
    chooser->best = *estimate;
    if (compare(chooser, estimate, &chooser->to_beat) < 0)
        chooser->to_beat = *estimate;
    for (size_t c = 0; c < estimator->crossing_count; c++) {
        size_t tensor = estimator->crossings[c].tensor;
        chooser->coding_of[tensor] = chooser->trial[tensor];
    }
}

/* For each crossing: a load that it and those after it cannot go below. */
static void find_least_loads(CodingChooser *chooser) {
    const Estimator *estimator = chooser->estimator;
    chooser->least_from[estimator->crossing_count] = (Load){};
    for (size_t c = estimator->crossing_count; c-- > 0;) {
        Crossing crossing = estimator->crossings[c];
        const PlanTensor *tensor = &estimator->problem->tensors[crossing.tensor];
        Load least = load_of_crossing(estimator->problem, crossing, 0);
        for (size_t k = 1; k < tensor->coding_count; k++) {
            if (tensor->codings[k].is_lossy && !may_be_lossy(crossing))
                continue;
            Load load = load_of_crossing(estimator->problem, crossing, k);
            least =
                (Load){MIN(least.device_seconds, load.device_seconds),
                       MIN(least.edge_seconds, load.edge_seconds),
                       MIN(least.bytes_up, load.bytes_up), MIN(least.bytes_down, load.bytes_down)};
        }
        chooser->least_from[c] = load_add(chooser->least_from[c + 1], least, 1);
    }
}

/* From the cheapest codings at these prices, changes one exact coding at a time. */
static void descend(CodingChooser *chooser, const Prices *prices) {
    const Estimator *estimator = chooser->estimator;
    const Problem *problem = estimator->problem;
    Load load = codings_by_price(chooser, prices, chooser->trial);
    Estimate current = estimate_placed(estimator, load);
    for (size_t c = 0; c < estimator->crossing_count; c++) {
        Crossing crossing = estimator->crossings[c];
        const PlanTensor *tensor = &problem->tensors[crossing.tensor];
        size_t *coding = &chooser->trial[crossing.tensor];
        Load others = load_add(load, load_of_crossing(problem, crossing, *coding), -1);
        for (size_t k = 0; k < tensor->coding_count; k++) {
            if (k == *coding || tensor->codings[k].is_lossy)
                continue;
            Load changed = load_add(others, load_of_crossing(problem, crossing, k), 1);
            Estimate estimate = estimate_placed(estimator, changed);
            if (compare(chooser, &estimate, &current) < 0) {
                current = estimate;
                load = changed;
                *coding = k;
            }
        }
    }
    if (compare(chooser, &current, &chooser->best) < 0)
        keep_trial(chooser, &current);
}

/* `load` counts the crossings before `next`. */
static void branch(CodingChooser *chooser, size_t next, Load load, bool has_lossy) {
    const Estimator *estimator = chooser->estimator;
    if (chooser->steps_left == 0)
        return;
    chooser->steps_left--;
    Estimate bound = estimate_placed(estimator, load_add(load, chooser->least_from[next], 1));
    if (compare(chooser, &bound, &chooser->to_beat) >= 0)
        return;
    if (next == estimator->crossing_count) {
        keep_trial(chooser, &bound);
        return;
    }
    Crossing crossing = estimator->crossings[next];
    const PlanTensor *tensor = &estimator->problem->tensors[crossing.tensor];
    for (size_t k = 0; k < tensor->coding_count; k++) {
        bool is_lossy = tensor->codings[k].is_lossy;
        if (is_lossy && (has_lossy || !may_be_lossy(crossing)))
            continue;
        chooser->trial[crossing.tensor] = k;
        branch(chooser, next + 1,
               load_add(load, load_of_crossing(estimator->problem, crossing, k), 1),
               has_lossy || is_lossy);
    }
}

Estimate codings_choose(CodingChooser *chooser, const Estimate *rival) {
    const Estimator *estimator = chooser->estimator;
    const Goal *goal = &estimator->problem->goal;
    Prices prices = prices_of_objective(estimator->problem);
    Estimate *best = &chooser->best;
    *best = estimate_placed(estimator, codings_by_price(chooser, &prices, chooser->coding_of));
    if (objective_adds_up(goal) && best->is_feasible && !is_late(best, goal))
        return *best;

    find_least_loads(chooser);
    chooser->to_beat = rival && compare(chooser, rival, best) < 0 ? *rival : *best;
    Estimate bound =
        estimate_placed(estimator, load_add(estimator->computing, chooser->least_from[0], 1));
    if (compare(chooser, &bound, &chooser->to_beat) >= 0)
        return *best;
    /* These two meet the deadline and the budget if any choice does. */
    Prices latency = prices_of_latency(&estimator->problem->link);
    Prices bytes = {.each = {.bytes_up = 1, .bytes_down = 1}};
    descend(chooser, &latency);
    descend(chooser, &bytes);
    chooser->steps_left = BRANCH_STEPS;
    branch(chooser, 0, estimator->computing, false);
    return *best;
}
