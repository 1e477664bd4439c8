#include "net/link_monitor.h"

#include <math.h>

#include "base/sizes.h"

enum {
    SMALL_MESSAGE = 1500,
    SMALLEST_PROBE = 4 << 10,
    DOWNWARD_PROBE_BYTES = 48 << 10,
    STALE_REQUESTS = 3
};

/* How much of what was known stays after each transfer; and a change that wipes it out. */
static const double MEMORY = 0.6, SURPRISE = 2.5;

/* Until a transfer shows the rate, a round trip under a millisecond suggests loopback or a cable.
 */
static const double NEAR_SECONDS = 1e-3, NEAR_RATE = 500e6, FAR_RATE = 2.5e6;

/* Times below this are lost in the round trip's jitter. */
static double resolution(const LinkMonitor *monitor) { return 0.2 * monitor->round_trip + 1e-4; }

static double rate_of(const LinkMonitor *monitor, Flow flow, double unknown) {
    return flow.bytes > 0 ? flow.bytes / fmax(flow.seconds, resolution(monitor) / 4) : unknown;
}

Link link_estimate(const LinkMonitor *monitor) {
    double up =
        rate_of(monitor, monitor->up, monitor->round_trip < NEAR_SECONDS ? NEAR_RATE : FAR_RATE);
    return (Link){monitor->round_trip, 0, up, rate_of(monitor, monitor->down, up)};
}

/* Delays only ever add, so a short trip says more than a long one. */
static void note_round_trip(LinkMonitor *monitor, double seconds) {
    double *known = &monitor->round_trip;
    *known = *known == 0        ? seconds
             : seconds < *known ? (*known + 3 * seconds) / 4
                                : *known + (fmin(seconds, 3 * *known) - *known) / 8;
    monitor->best_round_trip =
        monitor->best_round_trip ? fmin(monitor->best_round_trip, *known) : *known;
}

static void note_flow(LinkMonitor *monitor, Flow *flow, double bytes, double seconds) {
    double expected = bytes / rate_of(monitor, *flow, INFINITY), margin = resolution(monitor);
    bool is_surprise =
        expected > SURPRISE * seconds + margin / 2 || seconds > SURPRISE * expected + 4 * margin;
    double kept = is_surprise ? fmin(MEMORY, 0.05 * bytes / fmax(flow->bytes, 1)) : MEMORY;
    monitor->is_unsure = seconds < 2 * margin && (flow->bytes == 0 || is_surprise ||
                                                  (monitor->is_unsure && bytes > flow->bytes));
    *flow = (Flow){kept * flow->bytes + bytes, kept * flow->seconds + seconds};
}

void link_note(LinkMonitor *monitor, Transfer transfer) {
    double up = (double)transfer.bytes_up, down = (double)transfer.bytes_down;
    bool is_small = fmax(up, down) <= SMALL_MESSAGE;
    if (is_small || transfer.seconds < monitor->round_trip)
        note_round_trip(monitor, fmax(transfer.seconds, 1e-6));
    if (is_small)
        return;
    /* One time cannot tell two rates, so it goes to the direction that should have taken longer. */
    Link link = link_estimate(monitor);
    double seconds = transfer.seconds - link.round_trip_seconds;
    if (up / link.up_rate >= down / link.down_rate || down < 4 * SMALLEST_PROBE) {
        note_flow(monitor, &monitor->up, up,
                  fmax(seconds - down / link.down_rate, seconds * up / (up + down)));
        monitor->idle_requests = 0;
    } else {
        note_flow(monitor, &monitor->down, down, fmax(seconds - up / link.up_rate, seconds / 2));
    }
}

void link_note_request(LinkMonitor *monitor) {
    monitor->idle_requests++;
    monitor->probe_debt -= MIN(monitor->probe_debt, PROBE_BYTES_PER_REQUEST);
}

/* A steady link is probed within the allowance, so that the rest is there when it changes. */
bool link_is_stale(const LinkMonitor *monitor) {
    return monitor->idle_requests >= STALE_REQUESTS && monitor->probe_debt <= MOST_PROBE_BYTES / 2;
}

static bool charge(LinkMonitor *monitor, size_t bytes) {
    bool fits = monitor->probe_debt + bytes <= MOST_PROBE_BYTES;
    monitor->probe_debt += fits ? bytes : 0;
    return fits;
}

size_t link_take_probe(LinkMonitor *monitor, Transfer last) {
    enum { FIRST_PROBE = 16 << 10 };
    bool is_first = last.bytes_up <= SMALL_MESSAGE;
    if (!is_first && !monitor->is_unsure)
        return 0;
    double fitting = rate_of(monitor, monitor->up, 0) * 3 * resolution(monitor);
    size_t bytes =
        is_first ? (size_t)CLAMP(fitting, SMALLEST_PROBE, FIRST_PROBE) : 4 * last.bytes_up;
    /* With the greeting before it, and headers. */
    return charge(monitor, bytes + (is_first ? SMALL_MESSAGE : 0)) ? bytes : 0;
}

size_t link_take_downward_probe(LinkMonitor *monitor) {
    return charge(monitor, DOWNWARD_PROBE_BYTES + SMALL_MESSAGE) ? DOWNWARD_PROBE_BYTES : 0;
}
