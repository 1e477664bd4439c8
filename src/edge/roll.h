/* The server's clients, and the allocation among those that have enrolled as devices. Threads may
 * share it. */
#pragma once

#include <sys/queue.h>

#include "cleave/edge.h"
#include "edge/log.h"
#include "edge/scheduler.h"
#include "net/credentials.h"
#include "net/membership.h"

enum { MAX_DEVICES = 16384, MAX_DEVICES_PER_CREDENTIAL = 1024 };

typedef struct Client Client;

typedef struct {
    cleave_allocation allocation;
    double link_rate; /* or INFINITY */
    Log *log;
    pthread_mutex_t lock; /* for what follows */
    LIST_HEAD(, Client) clients;
    size_t device_count, sharing_count; /* enrolled, and granted some of the server */
    bool has_changed;
    /* The work of clients that have not enrolled, since it was last weighed; and as one member. */
    double other_seconds, other_requests, weighed_at;
    Member others;
} Roll;

/* Makes `*client`, which a connection keeps and is null at first, the sender of this request. The
 * application is null, and the ruling then unset, for a client that is no device. */
bool roll_meet(Roll *roll, Client **client, const Credential *credential,
               const Application *application, Ruling *ruling, Error *error);

/* The connection has closed. */
void roll_part(Roll *roll, Client *client);

/* The client's place in the scheduler. */
Turn roll_turn(Roll *roll, Client *client);
void roll_note_work(Roll *roll, const Client *client, double seconds);

/* A Tick: forgets silent devices, and allocates again if anything has changed. */
double roll_reallocate(void *argument);

/* Those of one owner, or all for null. */
json_t *roll_devices_json(Roll *roll, const char *owner);
size_t roll_device_count(Roll *roll);

/* Once every connection has closed. */
void roll_free(Roll *roll);
