#include "edge/scheduler.h"

#include <math.h>

#include "base/clock.h"
#include "base/statistics.h"
#include "base/text.h"
#include "net/protocol.h"

static const double UNBROKEN_SECONDS = 0.1, OFFER_SECONDS = 0.005;

static bool may_cut_in(const Turn *guest, const Turn *host, double host_seconds) {
    bool shares_model = text_equal(guest->model, host->model) &&
                        (!*host->owner || text_equal(guest->owner, host->owner));
    return !shares_model && guest->flow != host->flow &&
           guest->flow->usual_seconds < host_seconds / 2;
}

/* `turn` is null for a newcomer of which nothing is known. */
static double expected_wait(const Scheduler *scheduler, const Turn *turn, double now) {
    const Turn *host = scheduler->running;
    if (!host)
        return 0;
    double end = scheduler->expected_end;
    if (turn && !scheduler->paused && may_cut_in(turn, host, end - host->start))
        end = fmin(end, host->start + UNBROKEN_SECONDS);
    return fmax(end - now, 0) +
           fair_queue_ahead(&scheduler->queue, turn ? &turn->flow->queued : &(QueueFlow){1});
}

static Turn *take_guest(Scheduler *scheduler, const Turn *host) {
    double seconds = scheduler->paused_at - host->start;
    double reached = host->ticket.start + seconds / host->ticket.weight;
    for (Ticket *ticket = scheduler->queue.first; ticket && ticket->start < reached;
         ticket = ticket->next)
        if (may_cut_in((Turn *)ticket, host, seconds)) {
            fair_queue_take_early(&scheduler->queue, ticket);
            return (Turn *)ticket;
        }
    return nullptr;
}

static void call_next(Scheduler *scheduler, double now) {
    Turn *host = scheduler->paused;
    Turn *next = host ? take_guest(scheduler, host) : (Turn *)fair_queue_take(&scheduler->queue);
    if (next) {
        next->start = now;
        next->next_offer = host ? INFINITY : now + UNBROKEN_SECONDS;
    } else if ((next = host)) {
        host->start += now - scheduler->paused_at;
        scheduler->paused = nullptr;
    }
    if (!(scheduler->running = next))
        return;
    next->is_called = true;
    scheduler->expected_end = next->start + next->ticket.seconds;
    pthread_cond_signal(&next->called);
}

/* Others may yet go before it, so its patience is also watched while it waits. */
static bool await_turn(Scheduler *scheduler, Turn *turn, double now, double patience) {
    ClientFlow *flow = turn->flow;
    if (scheduler->queue.count >= MOST_WAITING || expected_wait(scheduler, turn, now) > patience)
        return false;
    if (flow->queued.waiting == 0)
        flow->queued.weight = turn->weight;
    turn->ticket = (Ticket){&flow->queued,
                            flow->usual_seconds ? flow->usual_seconds : scheduler->usual_seconds};
    fair_queue_add(&scheduler->queue, &turn->ticket);
    if (!scheduler->running)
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
    if (has_turn) {
        turn->queue_seconds = turn->start - now;
        return HTTP_OK;
    }
    pthread_cond_destroy(&turn->called);
    error_set(error, CLEAVE_ERROR_LIMIT, "%s: it would wait more than %.3g ms",
              turn->is_live ? "the frame was dropped" : "the server is overloaded", 1e3 * patience);
    return turn->is_live ? HTTP_STALE : HTTP_OVERLOADED;
}

double scheduler_offer(Scheduler *scheduler, Turn *turn, bool is_everyones) {
    pthread_mutex_lock(&scheduler->lock);
    double start = turn->start;
    if (is_everyones)
        *turn->owner = 0;
    turn->is_called = false;
    scheduler->paused = turn;
    scheduler->paused_at = clock_seconds();
    call_next(scheduler, scheduler->paused_at);
    while (!turn->is_called)
        pthread_cond_wait(&turn->called, &scheduler->lock);
    pthread_mutex_unlock(&scheduler->lock);
    turn->next_offer = clock_seconds() + OFFER_SECONDS;
    turn->queue_seconds += turn->start - start;
    return turn->start - start;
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
    pthread_cond_destroy(&turn->called);
}

SchedulerState scheduler_state(Scheduler *scheduler) {
    pthread_mutex_lock(&scheduler->lock);
    SchedulerState state = {scheduler->queue.count,
                            expected_wait(scheduler, nullptr, clock_seconds()),
                            scheduler->busy_seconds};
    pthread_mutex_unlock(&scheduler->lock);
    return state;
}
