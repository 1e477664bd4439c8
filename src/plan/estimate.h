/* The cost model: what a plan costs, and which of two plans is better. */
#pragma once

#include "base/sizes.h"
#include "plan/problem.h"

#define MEGABITS_PER_BYTE 8e-6

/* A tensor that crosses the link. */
typedef struct {
    size_t tensor;
    unsigned ups, downs;
} Crossing;

/* What a plan adds up. With the visits and the memory, it settles the rest of an Estimate. */
typedef struct {
    double device_seconds, edge_seconds, bytes_up, bytes_down;
} Load;

/* Estimates one placement of the layers after another, without allocating. */
typedef struct {
    const Problem *problem;
    double local_seconds;
    bool local_is_feasible;
    Range *lifetimes; /* for each tensor: the layers during which it is alive */

    /* Of the latest placement, before any tensor is sent. */
    Load computing;
    size_t visits, device_memory, edge_layers;
    bool is_misplaced;
    Crossing *crossings;
    size_t crossing_count;

    size_t *memory_steps, *piece_marks, mark; /* scratch */
} Estimator;

/* Placements may then use pieces below `piece_limit`. */
bool estimator_start(Estimator *estimator, const Problem *problem, size_t piece_limit, Pool *pool,
                     Error *error);

/* Measures the memory only if the goal limits it. */
void estimator_place(Estimator *estimator, const size_t *piece_of);

Estimate estimate_of(const Estimator *estimator, Load load, size_t visits, size_t device_memory);

/* Of the latest placement, given its whole load. */
Estimate estimate_placed(const Estimator *estimator, Load load);
Load load_placed(const Estimator *estimator, const size_t *coding_of);

/* Of a plan that is the latest placement, with its memory measured whatever the goal. */
Estimate estimate_in_full(Estimator *estimator, const Plan *plan);

size_t count_pieces(const size_t *piece_of, size_t layer_count);

/* Negative if `a` is better, and 0 on a tie. Of two infeasible plans, the nearer one is better. */
int estimate_compare(const Estimate *a, const Estimate *b, const Goal *goal);

/* Latency is already what the latency objective minimises, so there a deadline changes nothing. */
static inline bool is_late(const Estimate *estimate, const Goal *goal) {
    return goal->objective != OBJECTIVE_LATENCY && goal->deadline_seconds > 0 &&
           estimate->seconds > goal->deadline_seconds;
}

static inline Load load_add(Load a, Load b, double times) {
    return (Load){a.device_seconds + times * b.device_seconds,
                  a.edge_seconds + times * b.edge_seconds, a.bytes_up + times * b.bytes_up,
                  a.bytes_down + times * b.bytes_down};
}

static inline Load load_of_sending(const Coding *coding, double ups, double downs) {
    const double *encode = coding->encode_seconds, *decode = coding->decode_seconds;
    return (Load){ups * encode[SIDE_DEVICE] + downs * decode[SIDE_DEVICE],
                  ups * decode[SIDE_EDGE] + downs * encode[SIDE_EDGE], ups * coding->bytes,
                  downs * coding->bytes};
}

static inline Load load_of_crossing(const Problem *problem, Crossing crossing, size_t coding) {
    return load_of_sending(&problem->tensors[crossing.tensor].codings[coding], crossing.ups,
                           crossing.downs);
}

static inline bool may_be_lossy(Crossing crossing) {
    return crossing.ups == 1 && crossing.downs == 0;
}

static inline Side side_of_piece(size_t piece) { return piece % 2 ? SIDE_EDGE : SIDE_DEVICE; }

static inline size_t piece_of_writer(const PlanTensor *tensor, const size_t *piece_of) {
    return tensor->writer == NONE ? 0 : piece_of[tensor->writer];
}
