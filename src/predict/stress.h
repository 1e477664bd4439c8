/* System states that the profiler sets up for itself, with no privileges. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "base/workers.h"
#include "predict/system.h"

typedef enum {
    STRESS_NONE,
    STRESS_HALF_LOAD,       /* on each core, a thread that is busy half of the time */
    STRESS_FULL_LOAD,       /* all of the time */
    STRESS_SHARE,           /* one core, shared with two busy threads */
    STRESS_MEMORY_PRESSURE, /* a thread that streams through more memory than the caches hold */
    STRESS_MEMORY_LIMIT,    /* little memory left under the process's own limit */
    STRESS_COUNT
} StressKind;

const char *stress_name(StressKind kind);

typedef struct {
    StressKind kind;
    SystemState state; /* as a monitor would read it if the threads were another process's */
    atomic_bool stops;
    pthread_t threads[MAX_THREADS];
    size_t thread_count, ballast_bytes;
    char *ballast;
    cpu_set_t affinity;
    struct rlimit limit;
} Stress;

/* It affects the calling thread, and for a limit the whole process. Stop it even on failure. */
bool stress_start(Stress *stress, StressKind kind, SystemState calm, Error *error);
void stress_stop(Stress *stress);
