/* Learns the link from the messages that cross it. It sees only whole exchanges, timed from end to
 * end, so a proxy on the way is simply part of the link. */
#pragma once

#include "plan/problem.h"

/* Probes take at most this much for each request, on average, and this much at once. */
enum { PROBE_BYTES_PER_REQUEST = 6 << 10, MOST_PROBE_BYTES = 192 << 10 };

typedef struct {
    size_t bytes_up, bytes_down;
    double seconds; /* without what the server spent */
} Transfer;

/* Recent bytes and the time that they took, both fading. */
typedef struct {
    double bytes, seconds;
} Flow;

/* Zeroed, it knows nothing. */
typedef struct {
    double round_trip, best_round_trip;
    Flow up, down;
    size_t probe_debt, idle_requests;
    bool is_unsure; /* the last transfer was far faster than expected, and too short to time */
} LinkMonitor;

void link_note(LinkMonitor *monitor, Transfer transfer);
void link_note_request(LinkMonitor *monitor);

/* Without the queue, which is the server's to tell. */
Link link_estimate(const LinkMonitor *monitor);

static inline double link_seconds(Link link, double bytes_up, double bytes_down) {
    return link.round_trip_seconds + bytes_up / link.up_rate + bytes_down / link.down_rate;
}

/* Whether the estimate is old, and the budget has room for a probe. */
bool link_is_stale(const LinkMonitor *monitor);

/* Takes the next probe's size from the budget, after one that carried `last`; 0 if that one
 * settled it, or the budget is spent. */
size_t link_take_probe(LinkMonitor *monitor, Transfer last);

/* Likewise, for a probe whose reply is long. */
size_t link_take_downward_probe(LinkMonitor *monitor);
