/* Predicts how a fleet fares once each member follows one of its offers. */
#pragma once

#include "base/memory.h"
#include "plan/allocate.h"

enum { SERVER, LINK, RESOURCES };

/* For the worst latency, what the mean counts for beside it: enough to settle near ties. */
#define MEAN_BESIDE_WORST 0.01
/* The part of its cost that a member pays for leaving the offer that it follows now. */
#define CHANGE_TOLL 0.04

/* What one offer asks of one resource, or the sum of many. */
typedef struct {
    double seconds; /* of the whole resource, for each request */
    double load;    /* the fraction of it that this would take if nobody waited */
    double load_seconds, load_squared;
    double weight; /* its claim to a share, for the objective */
    double needed; /* the share that would keep its deadline whatever the others do */
    double users;
} Demand;

typedef struct {
    Demand on[RESOURCES];
    /* Seconds. `own` includes the server's computing, and `alone` the transfer too. */
    double own, transfer, alone, interval;
    double priority;
    double bias; /* multiplies its cost: against offloading for little, and against change */
    bool is_change;
} Option;

/* A member that uses a resource, among the others. */
typedef struct {
    const Option *option;
    size_t member;
    double share[RESOURCES];
    double delay[RESOURCES]; /* seconds for each request that it finds there */
    double turn[RESOURCES];  /* seconds between its requests, if held to its share */
} Flow;

typedef struct {
    Demand total;
    double found;    /* how many requests a new one finds there */
    double throttle; /* 0 while there is capacity to spare; at 1 nobody exceeds a share */
    double load;
} Resource;

/* Missed deadlines, by priority, come before the cost. */
typedef struct {
    double missed, cost;
    double worst; /* the largest cost of a member */
} Score;

typedef struct {
    const Fleet *fleet;
    Option (*options)[MAX_OFFERS];
    /* The rest describes the choice that was scored last. */
    Resource resources[RESOURCES];
    Flow *flows;
    size_t flow_count;
    double *seconds;
} FleetModel;

/* How one member fares. */
typedef struct {
    double missed, cost, load[RESOURCES];
} Outcome;

/* Reads only the `offer`s of `now`. */
bool fleet_model_start(FleetModel *model, const Fleet *fleet, const Grant *now, Pool *pool,
                       Error *error);

/* `choice` has each member's offer. */
Score fleet_model_score(FleetModel *model, const uint8_t *choice);

/* A guess for any offer, as if following it left the queues as they are. */
Outcome fleet_model_guess(const FleetModel *model, size_t member, size_t offer);

void fleet_model_grant(FleetModel *model, const uint8_t *choice, Grant *grants);

/* Differences that rounding could explain do not count. */
static inline bool score_is_better(Score score, Score than) {
    if (score.missed < than.missed * (1 - 1e-12))
        return true;
    return score.missed <= than.missed * (1 + 1e-12) && score.cost < than.cost * (1 - 1e-12);
}
