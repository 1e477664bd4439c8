/* Chooses every device's plan together with its shares of one server and one link. */
#pragma once

#include "base/error.h"

enum { MAX_OFFERS = 8 };

/* One plan that a device could follow, as it would go with nobody else about. All numbers are
 * finite and not negative. The all-local plan has no edge_seconds and no bytes. */
typedef struct {
    double own_seconds;      /* on the device, and in round trips */
    double edge_seconds;     /* of the server's computing */
    double bytes;            /* over the shared link */
    double transfer_seconds; /* for those bytes, at the rate that the device sees now */
    double joules;
} Offer;

typedef struct {
    Offer offers[MAX_OFFERS];
    size_t offer_count; /* at least 1 */
    /* From the start of one request to that of the next, unless the request takes longer. 0 for
     * requests back to back. */
    double interval_seconds;
    double priority;         /* above 0: what a second or joule of this device counts for */
    double deadline_seconds; /* or 0 */
    double waiting_watts;
} Member;

typedef enum { FLEET_MEAN_LATENCY, FLEET_WORST_LATENCY, FLEET_ENERGY } FleetObjective;

typedef struct {
    const Member *members;
    size_t member_count;
    FleetObjective objective;
    double link_rate; /* bytes a second; INFINITY if the devices share no link */
} Fleet;

/* Shares are 0 for a device that does not use the resource, and otherwise add up to 1. */
typedef struct {
    size_t offer;
    double compute_share; /* its weight in the server's fair queue */
    double link_share;    /* the device paces its requests to this much of the link on average */
    double seconds;       /* its predicted latency among the others */
} Grant;

/* `grants` has an entry for each member. Its `offer`s come in as what the members do now, or
 * SIZE_MAX for a new one; they stay unless others are clearly better, so that plans do not flap. */
bool fleet_allocate(Grant *grants, const Fleet *fleet, Error *error);
