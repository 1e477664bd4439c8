/* The server's events, as lines of JSON. */
#pragma once

#include <pthread.h>

#include "base/json.h"

typedef struct {
    void (*write)(void *context, const char *line); /* or null */
    void *context;
    pthread_mutex_t lock; /* for what follows */
    double quiet_until;
    size_t left_out;
} Log;

/* Takes over the details, an object or null. */
void log_event(Log *log, const char *event, json_t *details);

/* For what clients can cause at will: after a burst, one a second is written, with a count of the
 * rest. */
void log_frequent_event(Log *log, const char *event, json_t *details);
