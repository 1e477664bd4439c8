/* One job at a time on a thread of its own, so that the device can compute while it waits. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

typedef bool FlightJob(void *argument);

/* Zeroed, it is ready for use. The thread starts with the first job. */
typedef struct {
    bool has_thread, stops;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    FlightJob *job; /* Null once it has landed */
    void *argument;
    atomic_bool has_succeeded;
} Flight;

/* The last job must have landed. */
bool flight_launch(Flight *flight, FlightJob *job, void *argument, Error *error);

/* Returns whether it has landed. */
bool flight_wait(Flight *flight, double seconds);

/* Waits for the job. */
void flight_stop(Flight *flight);
