/* Clocks, in seconds. */
#pragma once

#include <time.h>

static inline double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline double clock_seconds(void) { return seconds_on(CLOCK_MONOTONIC); }
