/* The live state of this machine, as far as it changes a layer's time. */
#pragma once

#include <stddef.h>

typedef struct {
    double cores;                    /* in the affinity mask */
    double quota;                    /* in cores, at most those */
    double load;                     /* how many of them other work keeps busy */
    double megahertz;                /* now; 0 if the system does not say */
    double frequency_cap;            /* the share of the top frequency that heat or policy allows */
    double memory_free, memory_used; /* bytes, within this process's limits */
} SystemState;

/* Zeroed, it is ready for use. */
typedef struct {
    double time, busy_seconds;
    SystemState state;
} Monitor;

/* Reads the system at most twice a second. The load is the mean since it last did, and so is zero
 * the first time. */
SystemState monitor_read(Monitor *monitor);

/* The same, after watching the load for long enough to know it. */
SystemState monitor_watch(void);

/* The share of their full speed that so many threads can expect. */
double system_share(const SystemState *state, size_t threads);

SystemState system_idle(size_t cores);
