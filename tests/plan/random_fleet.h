/* Seeded fleets in which members compete, and the best choice for them by brute force. */
#pragma once

#include <math.h>

#include "base/random.h"
#include "plan/allocate_model.h"

enum { PRIORITIES = 1, DEADLINES = 2, MOST_FORCED = 16 };

static inline double random_spread(Random *random, double low, double high) {
    return low * pow(high / low, random_fraction(random));
}

/* Offer 0 is all local, unless the device is too small for that. */
static inline Member random_member(Random *random, size_t offers, double interval,
                                   unsigned extras) {
    double edge = random_spread(random, 0.004, 0.1), local = edge * random_spread(random, 2, 50);
    double rate = random_spread(random, 1e6, 2e7), watts = random_spread(random, 2, 8);
    Member member = {.offer_count = offers, .priority = 1};
    member.interval_seconds = interval * random_spread(random, 0.3, 3);
    member.waiting_watts = watts * random_spread(random, 0.05, 0.5);
    size_t first = random_fraction(random) < 0.9;
    member.offers[0] = (Offer){local, .joules = local * watts};
    for (size_t o = first; o < offers; o++) {
        double kept = o == first ? 0 : random_fraction(random);
        double bytes = random_spread(random, 5e3, 3e5), sent = edge * (1 - kept);
        double joules = local * kept * watts + bytes / rate * 2 + sent * member.waiting_watts;
        member.offers[o] = (Offer){local * kept + 0.005, sent, bytes, bytes / rate, joules};
    }
    if (extras & PRIORITIES)
        member.priority = random_spread(random, 0.3, 10);
    if (extras & DEADLINES && random_fraction(random) < 0.6)
        member.deadline_seconds = local * random_spread(random, 0.2, 1.5);
    return member;
}

/* A third of fleets send back to back, a third periodically, and a third do both. */
static inline Fleet random_fleet(Random *random, Member *members, size_t count, size_t fewest,
                                 size_t most, unsigned extras) {
    double interval = (double)count * random_spread(random, 0.005, 0.1);
    double periodic = (double)random_below(random, 3) / 2;
    for (size_t m = 0; m < count; m++) {
        size_t offers = fewest + random_below(random, most - fewest + 1);
        bool is_periodic = random_fraction(random) < periodic;
        members[m] = random_member(random, offers, is_periodic ? interval : 0, extras);
    }
    bool shares_link = random_fraction(random) < 0.8;
    return (Fleet){members, count,
                   .link_rate = shares_link ? random_spread(random, 5e5, 2e7) : INFINITY};
}

static inline bool allocate_afresh(Grant *grants, const Fleet *fleet, Error *error) {
    for (size_t m = 0; m < fleet->member_count; m++)
        grants[m].offer = SIZE_MAX;
    return fleet_allocate(grants, fleet, error);
}

/* The fraction by which the allocator's cost exceeds the least: infinite if it misses more
 * deadlines, and NAN on failure. */
static inline double gap_to_brute_force(const Fleet *fleet) {
    Grant grants[MOST_FORCED];
    uint8_t choice[MOST_FORCED] = {};
    size_t count = fleet->member_count;
    Pool pool = {};
    FleetModel model;
    Error error;
    for (size_t m = 0; m < count; m++)
        grants[m].offer = SIZE_MAX;
    if (!fleet_model_start(&model, fleet, grants, &pool, &error) ||
        !fleet_allocate(grants, fleet, &error)) {
        pool_free(&pool);
        return NAN;
    }
    Score best = {INFINITY, INFINITY};
    for (size_t m = 0; m < count;) {
        Score score = fleet_model_score(&model, choice);
        best = score_is_better(score, best) ? score : best;
        for (m = 0; m < count && ++choice[m] == fleet->members[m].offer_count; m++)
            choice[m] = 0;
    }
    for (size_t m = 0; m < count; m++)
        choice[m] = (uint8_t)grants[m].offer;
    Score found = fleet_model_score(&model, choice);
    pool_free(&pool);
    return found.missed > best.missed * (1 + 1e-9) ? INFINITY : found.cost / best.cost - 1;
}
