/* A thread that calls a function at intervals. */
#pragma once

#include <pthread.h>

#include "base/error.h"

/* Returns the seconds until it should be called again. */
typedef double Tick(void *context);

/* Zeroed, it can be stopped. */
typedef struct {
    Tick *tick;
    void *context;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_running;
} Ticker;

bool ticker_start(Ticker *ticker, Tick *tick, void *context, Error *error);
void ticker_stop(Ticker *ticker);
