/* Plans that give the server one run of consecutive layers. Running sums give each a rough
 * estimate in constant time, so the goal itself can choose among them: this finds the balanced and
 * the barely feasible plans that no prices make cheapest. */
#include <string.h>

#include "plan/search.h"

enum {
    SLIDES = 2,
    LOSSY_REACH = 64 /* frontiers at which a tensor's lossy coding counts, to keep time linear */
};

/* The place just before a layer, or after the last. */
typedef struct {
    Load up, down;    /* to send what crosses here */
    int lossy_tensor; /* the one among those that saves most, or NONE */
    double seconds_before[2];
    size_t weights_before, staying_before;
    size_t alive, peak_before, peak_after; /* tensors' bytes, were the layers all local */
} Frontier;

static Load up_load(const Search *search, size_t tensor, size_t coding) {
    return load_of_crossing(search->problem, (Crossing){tensor, .ups = 1}, coding);
}

/* Records steps, which sum_frontiers turns into totals. */
static void add_tensor(Frontier *frontiers, const Search *search, size_t t) {
    const PlanTensor *tensor = &search->problem->tensors[t];
    Range life = search->estimator.lifetimes[t];
    frontiers[life.begin].alive += tensor->bytes;
    frontiers[life.end].alive -= tensor->bytes;
    size_t first = (size_t)tensor->writer + 1, end = life.end + tensor->is_result;
    if (tensor->writer != NONE) {
        Load down =
            load_of_crossing(search->problem, (Crossing){t, .downs = 1}, search->down[t].exact);
        frontiers[first].down = load_add(frontiers[first].down, down, 1);
        frontiers[end].down = load_add(frontiers[end].down, down, -1);
    }
    if (tensor->readers.count == 0)
        return;
    Load up = up_load(search, t, search->up[t].exact);
    frontiers[first].up = load_add(frontiers[first].up, up, 1);
    frontiers[life.end].up = load_add(frontiers[life.end].up, up, -1);
    double saving = search->up[t].lossy_saving;
    for (size_t i = first; saving > 0 && i < MIN(life.end, first + LOSSY_REACH); i++) {
        int *lossy = &frontiers[i].lossy_tensor;
        if (*lossy == NONE || saving > search->up[*lossy].lossy_saving)
            *lossy = (int)t;
    }
}

static void sum_frontiers(Frontier *frontiers, const Search *search) {
    const Problem *problem = search->problem;
    for (size_t i = 0; i <= problem->layer_count; i++)
        frontiers[i].lossy_tensor = NONE;
    for (size_t t = 0; t < problem->tensor_count; t++)
        add_tensor(frontiers, search, t);
    for (size_t i = 0; i < problem->layer_count; i++) {
        const PlanLayer *layer = &problem->layers[i];
        Frontier *here = &frontiers[i], *next = here + 1;
        next->up = load_add(next->up, here->up, 1);
        next->down = load_add(next->down, here->down, 1);
        next->alive += here->alive;
        next->peak_before = MAX(here->peak_before, here->alive);
        next->weights_before = here->weights_before + layer->weight_bytes;
        next->staying_before = here->staying_before + layer->stays_on_device;
        for (int side = SIDE_DEVICE; side <= SIDE_EDGE; side++)
            next->seconds_before[side] = here->seconds_before[side] + layer->seconds[side];
        if (here->lossy_tensor != NONE) {
            size_t t = (size_t)here->lossy_tensor;
            here->up = load_add(here->up, up_load(search, t, search->up[t].exact), -1);
            here->up = load_add(here->up, up_load(search, t, search->up[t].any), 1);
        }
    }
    for (size_t i = problem->layer_count; i-- > 0;)
        frontiers[i].peak_after = MAX(frontiers[i + 1].peak_after, frontiers[i].alive);
}

static Estimate estimate_window(const Search *search, const Frontier *frontiers, Range window) {
    const Frontier *begin = &frontiers[window.begin], *end = &frontiers[window.end];
    const Frontier *last = &frontiers[search->problem->layer_count];
    Load load = load_add(begin->up, end->down, 1);
    load.device_seconds += begin->seconds_before[SIDE_DEVICE] + last->seconds_before[SIDE_DEVICE] -
                           end->seconds_before[SIDE_DEVICE];
    load.edge_seconds += end->seconds_before[SIDE_EDGE] - begin->seconds_before[SIDE_EDGE];
    size_t weights = begin->weights_before + last->weights_before - end->weights_before;
    return estimate_of(&search->estimator, load, 1,
                       weights + MAX(begin->peak_before, end->peak_after));
}

/* Moves one end of the window to its best place. */
static Range slide(const Search *search, const Frontier *frontiers, Range window, bool moves_end) {
    Estimate best = estimate_window(search, frontiers, window);
    Range places = moves_end ? (Range){window.begin + 1, search->problem->layer_count + 1}
                             : (Range){0, window.end};
    for (size_t i = places.begin; i < places.end; i++) {
        Range moved = moves_end ? (Range){window.begin, i} : (Range){i, window.end};
        if (frontiers[moved.begin].staying_before != frontiers[moved.end].staying_before)
            continue;
        Estimate estimate = estimate_window(search, frontiers, moved);
        if (estimate_compare(&estimate, &best, &search->problem->goal) < 0) {
            best = estimate;
            window = moved;
        }
    }
    return window;
}

/* The run of layers that may leave the device and would take it longest. */
static Range heaviest_free_run(const Problem *problem) {
    Range best = {}, run = {};
    double most = -1, seconds = 0;
    for (size_t i = 0; i < problem->layer_count; i++) {
        run.end = i + 1;
        seconds += problem->layers[i].seconds[SIDE_DEVICE];
        if (problem->layers[i].stays_on_device) {
            run.begin = i + 1;
            seconds = 0;
        } else if (seconds > most) {
            most = seconds;
            best = run;
        }
    }
    return best;
}

bool propose_windows(Search *search, Error *error) {
    size_t count = search->problem->layer_count;
    Range widest = heaviest_free_run(search->problem);
    if (range_size(widest) == 0)
        return true;
    Pool pool = {};
    Frontier *frontiers = POOL_NEW(&pool, Frontier, count + 2, error);
    if (!frontiers)
        return false;
    sum_frontiers(frontiers, search);
    for (int end_first = 0; end_first < 2; end_first++) {
        Range window = widest;
        for (int turn = 0; turn < SLIDES; turn++)
            window = slide(search, frontiers, window, (turn + end_first) % 2);
        memset(search->sides, SIDE_DEVICE, count);
        memset(search->sides + window.begin, SIDE_EDGE, range_size(window));
        search_try(search, &search->best);
    }
    pool_free(&pool);
    return true;
}
