/* Clocks, in seconds. */
#pragma once

#include <pthread.h>
#include <time.h>

static inline double seconds_in_timespec(struct timespec time) {
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return seconds_in_timespec(now);
}

static inline double clock_seconds(void) { return seconds_on(CLOCK_MONOTONIC); }

static inline struct timespec timespec_of(double seconds) {
    seconds = seconds < 0 ? 0 : seconds < 2e9 ? seconds : 2e9;
    time_t whole = (time_t)seconds;
    return (struct timespec){whole, (long)(1e9 * (seconds - (double)whole))};
}

static inline void sleep_seconds(double seconds) {
    struct timespec left = timespec_of(seconds);
    while (seconds > 0 && nanosleep(&left, &left) != 0)
        continue;
}

/* False once clock_seconds() has passed `end`. */
static inline bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock,
                                        double end) {
    struct timespec until = timespec_of(end);
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until) == 0;
}
