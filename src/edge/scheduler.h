/* Gives requests their turn to compute, one at a time, and refuses those that would wait too long.
 * A long request pauses for short ones, which cannot pause in their turn. */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "net/credentials.h"
#include "plan/fair_queue.h"

enum { LONGEST_WAIT_SECONDS = 2, MOST_WAITING = 2048 };

/* One client's requests. Zeroed, it is ready for use. */
typedef struct {
    QueueFlow queued;
    double usual_seconds;
} ClientFlow;

typedef struct {
    Ticket ticket;
    ClientFlow *flow;
    double weight;
    double patience_seconds; /* for which waiting is worth it, or 0 */
    bool is_live;            /* past its patience, it is stale rather than refused */
    /* A paused request keeps its model's tensors, so none on that model may cut in. */
    const char *model;
    char owner[MAX_NAME + 1]; /* "" once the model is known to be everyone's */
    double queue_seconds;     /* set to how long it has waited and paused */

    pthread_cond_t called;
    bool is_called;
    double start; /* moved on by each pause */
    double next_offer;
} Turn;

/* Zeroed but for its lock, it is ready for use. */
typedef struct {
    pthread_mutex_t lock;
    FairQueue queue;
    Turn *running, *paused; /* or null */
    double paused_at, expected_end, usual_seconds, busy_seconds;
} Scheduler;

/* Returns an HTTP status. After 200, the turn is the caller's until it leaves. */
int scheduler_enter(Scheduler *scheduler, Turn *turn, Error *error);

/* Lets short requests go first, if it is their due; returns the seconds that they took. Call it
 * once clock_seconds() has passed `next_offer`. */
double scheduler_offer(Scheduler *scheduler, Turn *turn, bool is_everyones);

/* `setup_seconds` are charged too, but not expected again. */
void scheduler_leave(Scheduler *scheduler, Turn *turn, double setup_seconds);

typedef struct {
    size_t waiting;
    double wait_seconds; /* that a newcomer can expect */
    double busy_seconds; /* in all */
} SchedulerState;

SchedulerState scheduler_state(Scheduler *scheduler);
