/* The order in which a server takes requests: start-time fair queueing. A flow that has had more
 * than its share waits behind one that has not. No locks and no clock. */
#pragma once

#include <stddef.h>

/* One device or client. Zeroed but for its weight, it is ready for use. */
typedef struct {
    double weight; /* may change at any time; 0 counts as very little */
    double finish; /* the virtual time up to which it has had or asked for service */
    double last_start;
    size_t waiting;
} QueueFlow;

typedef struct Ticket {
    QueueFlow *flow;
    double seconds; /* expected */
    double start;
    double weight; /* at which the flow was charged */
    struct Ticket *next;
} Ticket;

/* Zeroed, it is empty. */
typedef struct {
    Ticket *first;
    size_t count;
    double now; /* virtual */
} FairQueue;

/* The expected seconds of the waiting requests that would go before a new one of this flow. */
double fair_queue_ahead(const FairQueue *queue, const QueueFlow *flow);

/* The ticket has its flow and seconds, and lives until it is taken or withdrawn. */
void fair_queue_add(FairQueue *queue, Ticket *ticket);
void fair_queue_withdraw(FairQueue *queue, Ticket *ticket);

/* Null if nobody waits. */
Ticket *fair_queue_take(FairQueue *queue);
void fair_queue_take_early(FairQueue *queue, const Ticket *ticket);

/* Charges the flow for what a taken request really took. */
void fair_queue_settle(FairQueue *queue, const Ticket *ticket, double seconds);
