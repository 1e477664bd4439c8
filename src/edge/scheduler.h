/* Gives requests their turn to compute, one at a time, and refuses those that would wait too long.
 */
#pragma once

#include <pthread.h>

#include "base/error.h"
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
    double queue_seconds;    /* set to how long it waited */

    pthread_cond_t called;
    bool is_called;
    double start;
} Turn;

/* Zeroed but for its lock, it is ready for use. */
typedef struct {
    pthread_mutex_t lock;
    FairQueue queue;
    bool is_busy;
    double expected_end, usual_seconds, busy_seconds;
} Scheduler;

/* Returns an HTTP status. After 200, the turn is the caller's until it leaves. */
int scheduler_enter(Scheduler *scheduler, Turn *turn, Error *error);

/* `setup_seconds` are charged too, but not expected again. */
void scheduler_leave(Scheduler *scheduler, Turn *turn, double setup_seconds);

typedef struct {
    size_t waiting;
    double wait_seconds; /* that a newcomer can expect */
    double busy_seconds; /* in all */
} SchedulerState;

SchedulerState scheduler_state(Scheduler *scheduler);
