#include "plan/fair_queue.h"

#include <math.h>

/* A request can arrive just after its flow lost its share, and must not make the time infinite. */
static const double LEAST_WEIGHT = 1e-6;

/* A refund must not let a request overtake one of its own flow. */
static double next_start(const FairQueue *queue, const QueueFlow *flow) {
    return fmax(fmax(queue->now, flow->finish), flow->waiting > 0 ? flow->last_start : 0);
}

double fair_queue_ahead(const FairQueue *queue, const QueueFlow *flow) {
    double start = next_start(queue, flow), seconds = 0;
    for (const Ticket *other = queue->first; other && other->start <= start; other = other->next)
        seconds += other->seconds;
    return seconds;
}

void fair_queue_add(FairQueue *queue, Ticket *ticket) {
    QueueFlow *flow = ticket->flow;
    ticket->start = flow->last_start = next_start(queue, flow);
    ticket->weight = fmax(flow->weight, LEAST_WEIGHT);
    flow->finish = ticket->start + ticket->seconds / ticket->weight;
    flow->waiting++;
    Ticket **place = &queue->first;
    while (*place && (*place)->start <= ticket->start)
        place = &(*place)->next;
    ticket->next = *place;
    *place = ticket;
    queue->count++;
}

static void unlink_ticket(FairQueue *queue, const Ticket *ticket) {
    Ticket **place = &queue->first;
    while (*place != ticket)
        place = &(*place)->next;
    *place = ticket->next;
    ticket->flow->waiting--;
    queue->count--;
}

void fair_queue_withdraw(FairQueue *queue, Ticket *ticket) {
    unlink_ticket(queue, ticket);
    ticket->flow->finish -= ticket->seconds / ticket->weight;
}

void fair_queue_take_early(FairQueue *queue, const Ticket *ticket) {
    unlink_ticket(queue, ticket);
    queue->now = fmax(queue->now, ticket->start);
}

Ticket *fair_queue_take(FairQueue *queue) {
    Ticket *ticket = queue->first;
    if (ticket)
        fair_queue_take_early(queue, ticket);
    return ticket;
}

/* Service that nobody else wanted is not held against a flow. */
void fair_queue_settle(FairQueue *queue, const Ticket *ticket, double seconds) {
    ticket->flow->finish += (seconds - ticket->seconds) / ticket->weight;
    if (!queue->first)
        queue->now = fmax(queue->now, ticket->flow->finish);
}
