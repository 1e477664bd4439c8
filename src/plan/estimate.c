#include "plan/estimate.h"

#include <math.h>
#include <string.h>

/* Sums of the same terms in another order must still tie. */
static const double ROUNDING = 1e-12;

static Range lifetime_of(const PlanTensor *tensor, size_t layer_count) {
    size_t begin = tensor->writer == NONE ? 0 : (size_t)tensor->writer, last = begin;
    for (size_t r = 0; r < tensor->readers.count; r++)
        last = MAX(last, (size_t)tensor->readers.ids[r]);
    return (Range){begin, tensor->is_result ? MAX(layer_count, 1) : last + 1};
}

bool estimator_start(Estimator *estimator, const Problem *problem, size_t piece_limit, Pool *pool,
                     Error *error) {
    size_t layers = problem->layer_count, tensors = problem->tensor_count;
    *estimator = (Estimator){.problem = problem};
    size_t *all_local = POOL_NEW(pool, size_t, layers, error);
    if (!all_local || !(estimator->lifetimes = POOL_NEW(pool, Range, tensors, error)) ||
        !(estimator->crossings = POOL_NEW(pool, Crossing, tensors, error)) ||
        !(estimator->memory_steps = POOL_NEW(pool, size_t, layers + 2, error)) ||
        !(estimator->piece_marks = POOL_NEW(pool, size_t, piece_limit, error)))
        return false;
    for (size_t t = 0; t < tensors; t++)
        estimator->lifetimes[t] = lifetime_of(&problem->tensors[t], layers);
    estimator_place(estimator, all_local);
    estimator->local_seconds = estimator->computing.device_seconds;
    estimator->local_is_feasible = estimate_placed(estimator, estimator->computing).is_feasible;
    return true;
}

/* Whether this is the first sight of the piece since `mark` last changed. */
static bool first_sight(Estimator *estimator, size_t piece) {
    bool is_first = estimator->piece_marks[piece] != estimator->mark;
    estimator->piece_marks[piece] = estimator->mark;
    return is_first;
}

static void place_layers(Estimator *estimator, const size_t *piece_of) {
    const Problem *problem = estimator->problem;
    Load computing = {};
    size_t visits = 0, edge_layers = 0;
    bool is_misplaced = false;
    estimator->mark++;
    for (size_t i = 0; i < problem->layer_count; i++) {
        const PlanLayer *layer = &problem->layers[i];
        if (side_of_piece(piece_of[i]) == SIDE_DEVICE) {
            computing.device_seconds += layer->seconds[SIDE_DEVICE];
            continue;
        }
        computing.edge_seconds += layer->seconds[SIDE_EDGE];
        visits += first_sight(estimator, piece_of[i]);
        is_misplaced |= layer->stays_on_device;
        edge_layers++;
    }
    estimator->computing = computing;
    estimator->visits = visits;
    estimator->edge_layers = edge_layers;
    estimator->is_misplaced = is_misplaced;
}

static void find_crossings(Estimator *estimator, const size_t *piece_of) {
    const Problem *problem = estimator->problem;
    size_t count = 0;
    for (size_t t = 0; t < problem->tensor_count; t++) {
        const PlanTensor *tensor = &problem->tensors[t];
        size_t home = piece_of_writer(tensor, piece_of);
        bool leaves_home = tensor->is_result;
        unsigned ups = 0;
        for (size_t r = 0; r < tensor->readers.count; r++) {
            size_t piece = piece_of[tensor->readers.ids[r]];
            if (piece == home)
                continue;
            estimator->mark += ups == 0;
            leaves_home = true;
            ups += side_of_piece(piece) == SIDE_EDGE && first_sight(estimator, piece);
        }
        bool comes_down = leaves_home && side_of_piece(home) == SIDE_EDGE;
        if (ups > 0 || comes_down)
            estimator->crossings[count++] = (Crossing){t, ups, comes_down};
    }
    estimator->crossing_count = count;
}

/* A step down wraps round, and the running sum wraps back. */
static void hold_tensor(const Estimator *estimator, size_t tensor) {
    size_t bytes = estimator->problem->tensors[tensor].bytes;
    estimator->memory_steps[estimator->lifetimes[tensor].begin] += bytes;
    estimator->memory_steps[estimator->lifetimes[tensor].end] -= bytes;
}

static void measure_memory(Estimator *estimator, const size_t *piece_of) {
    const Problem *problem = estimator->problem;
    size_t *steps = estimator->memory_steps;
    memset(steps, 0, (problem->layer_count + 2) * sizeof *steps);
    for (size_t t = 0; t < problem->tensor_count; t++)
        if (side_of_piece(piece_of_writer(&problem->tensors[t], piece_of)) == SIDE_DEVICE)
            hold_tensor(estimator, t);
    for (size_t c = 0; c < estimator->crossing_count; c++)
        if (estimator->crossings[c].downs > 0)
            hold_tensor(estimator, estimator->crossings[c].tensor);
    size_t weights = 0, alive = 0, peak = steps[0];
    for (size_t i = 0; i < problem->layer_count; i++) {
        if (side_of_piece(piece_of[i]) == SIDE_DEVICE)
            weights = add_sizes(weights, problem->layers[i].weight_bytes);
        alive += steps[i];
        peak = MAX(peak, alive);
    }
    estimator->device_memory = add_sizes(weights, peak);
}

void estimator_place(Estimator *estimator, const size_t *piece_of) {
    place_layers(estimator, piece_of);
    find_crossings(estimator, piece_of);
    estimator->device_memory = 0;
    if (estimator->problem->goal.device_memory > 0)
        measure_memory(estimator, piece_of);
}

static double joules_of(const Estimate *estimate, double radio_seconds, const Goal *goal) {
    const Power *power = &goal->power;
    double not_busy = estimate->edge_seconds + estimate->link_seconds;
    double joules = power->busy * estimate->device_seconds + power->idle * not_busy;
    if (estimate->visits == 0)
        return joules;
    double tail_after = power->tail_seconds;
    if (goal->interval_seconds > 0)
        tail_after = CLAMP(goal->interval_seconds - estimate->seconds, 0, tail_after);
    return joules + power->radio_base * radio_seconds +
           MEGABITS_PER_BYTE * (power->per_mbit_up * estimate->bytes_up +
                                power->per_mbit_down * estimate->bytes_down) +
           power->tail * (not_busy - radio_seconds + tail_after);
}

/* Whole frames fill the time that the device would spend waiting for the slowest other stage. */
static void set_period(Estimate *estimate, double slowest_other, const Estimator *estimator) {
    double own = estimate->device_seconds, whole = estimator->local_seconds;
    estimate->period_seconds = MAX(own, slowest_other);
    if (!estimator->local_is_feasible)
        return;
    if (own >= whole) {
        estimate->local_share = 1;
        estimate->period_seconds = whole;
    } else if (slowest_other > own) {
        double scale = 1 / (whole - own + slowest_other);
        estimate->local_share = (slowest_other - own) * scale;
        estimate->period_seconds = whole * slowest_other * scale;
    }
}

static double share_over(double used, size_t limit) {
    return limit > 0 && used > (double)limit ? (used - (double)limit) / (double)limit : 0;
}

static double excess_of(const Estimate *estimate, const Goal *goal) {
    return share_over((double)estimate->device_memory, goal->device_memory) +
           share_over(estimate->bytes_up + estimate->bytes_down, goal->data_budget);
}

Estimate estimate_of(const Estimator *estimator, Load load, size_t visits, size_t device_memory) {
    const Link *link = &estimator->problem->link;
    const Goal *goal = &estimator->problem->goal;
    double up = load.bytes_up / link->up_rate, down = load.bytes_down / link->down_rate;
    double waits = (double)visits * (link->round_trip_seconds + link->queue_seconds);
    Estimate estimate = {.device_seconds = load.device_seconds,
                         .edge_seconds = load.edge_seconds,
                         .link_seconds = up + down + waits,
                         .bytes_up = load.bytes_up,
                         .bytes_down = load.bytes_down,
                         .visits = visits,
                         .device_memory = device_memory};
    estimate.seconds = estimate.device_seconds + estimate.edge_seconds + estimate.link_seconds;
    estimate.joules = joules_of(&estimate, up + down, goal);
    set_period(&estimate, MAX(MAX(up, down), load.edge_seconds), estimator);
    estimate.score = goal->objective == OBJECTIVE_ENERGY       ? estimate.joules
                     : goal->objective == OBJECTIVE_THROUGHPUT ? estimate.period_seconds
                                                               : estimate.seconds;
    estimate.is_feasible = excess_of(&estimate, goal) == 0;
    return estimate;
}

Estimate estimate_placed(const Estimator *estimator, Load load) {
    Estimate estimate = estimate_of(estimator, load, estimator->visits, estimator->device_memory);
    estimate.is_feasible &= !estimator->is_misplaced;
    return estimate;
}

Load load_placed(const Estimator *estimator, const size_t *coding_of) {
    Load load = estimator->computing;
    for (size_t c = 0; c < estimator->crossing_count; c++) {
        Crossing crossing = estimator->crossings[c];
        load = load_add(
            load, load_of_crossing(estimator->problem, crossing, coding_of[crossing.tensor]), 1);
    }
    return load;
}

Estimate estimate_in_full(Estimator *estimator, const Plan *plan) {
    measure_memory(estimator, plan->piece_of);
    return estimate_placed(estimator, load_placed(estimator, plan->coding_of));
}

size_t count_pieces(const size_t *piece_of, size_t layer_count) {
    size_t last = 0;
    for (size_t i = 0; i < layer_count; i++)
        last = MAX(last, piece_of[i]);
    return add_sizes(last, 1);
}

static int compare_costs(double a, double b) {
    return (a * (1 - ROUNDING) > b) - (b * (1 - ROUNDING) > a);
}

int estimate_compare(const Estimate *a, const Estimate *b, const Goal *goal) {
    int order = 0;
    if (!a->is_feasible || !b->is_feasible)
        order = compare_costs(excess_of(a, goal), excess_of(b, goal));
    if (order == 0)
        order = is_late(a, goal) - is_late(b, goal);
    if (order == 0 && !is_late(a, goal))
        order = compare_costs(a->score, b->score);
    return order != 0 ? order : compare_costs(a->seconds, b->seconds);
}
