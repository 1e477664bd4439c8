/* What the planner is given, and what it answers. It knows layers and tensors only by number. */
#pragma once

#include "graph/graph.h"

typedef enum { SIDE_DEVICE, SIDE_EDGE } Side;

typedef struct {
    double seconds[2]; /* on each side */
    size_t weight_bytes;
    bool stays_on_device;
} PlanLayer;

/* One way of sending a tensor. */
typedef struct {
    int codec; /* the caller's own number for it */
    bool is_lossy;
    double bytes;
    double encode_seconds[2], decode_seconds[2]; /* on each side */
} Coding;

typedef struct {
    int writer;     /* a layer, or NONE for an input, which starts on the device */
    IdList readers; /* later layers; one may be listed twice */
    bool is_result; /* it must end on the device */
    size_t bytes;   /* in memory */
    /* The first is exact. A plan uses at most one lossy coding, and only on the way up. */
    const Coding *codings;
    size_t coding_count;
} PlanTensor;

typedef struct {
    double round_trip_seconds; /* paid for each visit to the server, as is the queue */
    double queue_seconds;
    double up_rate, down_rate; /* bytes a second, above zero; may be INFINITY */
} Link;

typedef enum { OBJECTIVE_LATENCY, OBJECTIVE_THROUGHPUT, OBJECTIVE_ENERGY } Objective;

/* The device's power, in watts. The radio draws `radio_base` while it sends or receives, plus so
 * much for each Mbit/s, and then stays in a tail. */
typedef struct {
    double idle, busy;
    double per_mbit_up, per_mbit_down, radio_base, tail, tail_seconds;
} Power;

/* Zeroed, it asks for the least latency with no limits. */
typedef struct {
    Objective objective;
    Power power;
    /* From the start of one request to that of the next, which cuts the tail short; 0 if long. */
    double interval_seconds;
    double deadline_seconds; /* 0 for none, here and below */
    /* For the device's weights, and the tensors alive at once on it. One that is ever on the device
     * counts from its writer to its last reader on either side, or to the end if it is a result. */
    size_t device_memory;
    size_t data_budget; /* bytes up and down for each request */
} Goal;

typedef struct {
    const PlanLayer *layers; /* each after those that it reads */
    size_t layer_count;
    const PlanTensor *tensors;
    size_t tensor_count;
    Link link;
    Goal goal;
} Problem;

/* What a plan costs for each request that follows it. */
typedef struct {
    double device_seconds, edge_seconds; /* computing and coding */
    double link_seconds;                 /* transfers, round trips and queueing */
    double seconds;                      /* the three together */
    double bytes_up, bytes_down;
    size_t visits, device_memory;
    double joules;
    /* For a stream: the share of frames that the device should compute whole, and the time from
     * one result to the next if it does. The share is 1 for the all-local plan. */
    double local_share, period_seconds;
    double score;     /* what the objective minimises */
    bool is_feasible; /* within the memory, the budget, and the layers that must stay */
} Estimate;

/* The arrays are the caller's. */
typedef struct {
    /* For each layer. Pieces run in turn: even ones on the device, odd ones on the server. */
    size_t *piece_of;
    size_t piece_count; /* up to the last piece that has a layer, and at least 1 */
    size_t *coding_of;  /* for each tensor: an index into its codings, for whenever it is sent */
    Estimate estimate;
} Plan;

/* The best plan. It fails, naming the limit, if none is feasible. */
bool plan_choose(Plan *plan, const Problem *problem, Error *error);

/* Completes a plan whose `piece_of` is set: its best codings, piece count and estimate. */
bool plan_complete(Plan *plan, const Problem *problem, Error *error);

/* Sets only the estimate, of a plan with everything else set. */
bool plan_estimate(Plan *plan, const Problem *problem, Error *error);
