/* What real requests have shown of the two sides and the link. */
#pragma once

#include "device/course.h"
#include "net/link_monitor.h"

/* Real time over predicted time. Without news it drifts back to what it was at its best, so that a
 * side that was slow for a while is tried again. */
typedef struct {
    double factor, best, time;
    unsigned samples; /* up to the few that rule out a fluke */
} Correction;

/* Zeroed, it has seen nothing. */
typedef struct {
    LinkMonitor link;
    Correction image[2], network[2]; /* for each side */
    double queue_seconds, edge_slowing;
    double wall_seconds, cpu_seconds; /* of recent local work, fading */
    double *exact_shares;             /* see Conditions */
    unsigned uncoded_requests;        /* since one of those was last measured */
    unsigned distrust; /* how many replies must still come on time, after one that was late */
} Experience;

/* `predicted` is uncorrected; `whole` is the same for the whole model, of which a small piece says
 * little. */
void experience_note_work(Experience *experience, Side side, Work actual, Work predicted,
                          Work whole, double now);

/* How much longer local work takes than its CPU time. One request says little: a quota or another
 * process stalls it by tens of milliseconds or not at all. `expected` counts until there is more.
 */
double experience_note_stretch(Experience *experience, double wall_seconds, double cpu_seconds,
                               double expected);

/* The device's forecast has changed by `ratio`, for a cause that recent runs had shown already. */
void experience_rebase(Experience *experience, double ratio, double now);

void experience_note_reply(Experience *experience, double seconds, double expected_seconds);

/* When a reply counts as late. */
static inline double late_after(double expected_seconds) { return 1.3 * expected_seconds + 0.012; }

/* Whether late replies are rare enough to wait for one that is due. */
bool experience_is_steady(const Experience *experience);

Conditions experience_conditions(const Experience *experience, double now);

/* The best that this server and link could offer. */
Conditions experience_at_best(const Experience *experience, double now);
