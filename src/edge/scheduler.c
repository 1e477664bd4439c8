#include "edge/scheduler.h"

#include <math.h>

#include "base/clock.h"
#include "base/statistics.h"
#include "net/protocol.h"

static double expected_wait(const Scheduler *scheduler, const QueueFlow *flow, double now) {
    return scheduler->is_busy
               ? fmax(scheduler->expected_end - now, 0) + fair_queue_ahead(&scheduler->queue, flow)
               : 0;
}

static void call_next(Scheduler *scheduler, double now) {
    Turn *next = (Turn *)fair_queue_take(&scheduler->queue);
    scheduler->is_busy = next != NULL;
    if (!next)
        return;
    next->is_called = true;
    next->start = now;
    scheduler->expected_end = now + next->ticket.seconds;
    pthread_cond_signal(&next->called);
}

/* Others may yet go before it, so its patience is also watched while it waits. */
static bool await_turn(Scheduler *scheduler, Turn *turn, double now, double patience) {
    ClientFlow *flow = turn->flow;
    if (scheduler->queue.count >= MOST_WAITING ||
        expected_wait(scheduler, &flow->queued, now) > patience)
        return false;
    if (flow->queued.waiting == 0)
        flow->queued.weight = turn->weight;
    turn->ticket = (Ticket){&flow->queued,
                            flow->usual_seconds ? flow->usual_seconds : scheduler->usual_seconds};
    fair_queue_add(&scheduler->queue, &turn->ticket);
    if (!scheduler->is_busy)
        call_next(scheduler, now);
    while (!turn->is_called &&
           condition_wait_until(&turn->called, &scheduler->lock, now + patience))
        continue;
    if (!turn->is_called)
        fair_queue_withdraw(&scheduler->queue, &turn->ticket);
    return turn->is_called;
}

int scheduler_enter(Scheduler *scheduler, Turn *turn, Error *error) {
    double now = clock_seconds();
    turn->called = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&scheduler->lock);
    double patience = turn->patience_seconds > 0
                          ? turn->patience_seconds
                          : fmax(LONGEST_WAIT_SECONDS, 4 * scheduler->usual_seconds);
    bool has_turn = await_turn(scheduler, turn, now, patience);
    pthread_mutex_unlock(&scheduler->lock);
    pthread_cond_destroy(&turn->called);
    if (has_turn) {
        turn->queue_seconds = turn->start - now;
        return HTTP_OK;
    }
    error_set(error, CLEAVE_ERROR_LIMIT, "%s: it would wait more than %.3g ms",
              turn->is_live ? "the frame was dropped" : "the server is overloaded", 1e3 * patience);
    return turn->is_live ? HTTP_STALE : HTTP_OVERLOADED;
}

void scheduler_leave(Scheduler *scheduler, Turn *turn, double setup_seconds) {
    double now = clock_seconds(), seconds = now - turn->start;
    pthread_mutex_lock(&scheduler->lock);
    fair_queue_settle(&scheduler->queue, &turn->ticket, seconds);
    average_follow(&turn->flow->usual_seconds, fmax(seconds - setup_seconds, 0));
    average_follow(&scheduler->usual_seconds, fmax(seconds - setup_seconds, 0));
    scheduler->busy_seconds += seconds;
    call_next(scheduler, now);
    pthread_mutex_unlock(&scheduler->lock);
}

SchedulerState scheduler_state(Scheduler *scheduler) {
    pthread_mutex_lock(&scheduler->lock);
    SchedulerState state = {scheduler->queue.count,
                            expected_wait(scheduler, &(QueueFlow){1}, clock_seconds()),
                            scheduler->busy_seconds};
    pthread_mutex_unlock(&scheduler->lock);
    return state;
}
