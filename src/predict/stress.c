#include "predict/stress.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/sizes.h"

static const double BALLAST_BYTES = 256e6, ROOM_UNDER_LIMIT = 400e6;

const char *stress_name(StressKind kind) {
    static const char *const NAMES[] = {"idle",        "half load",       "full load",
                                        "shared core", "memory pressure", "memory limit"};
    return NAMES[kind];
}

static void *keep_busy(void *argument) {
    Stress *stress = argument;
    unsigned short random[3] = {(unsigned short)gettid()};
    while (!stress->stops) {
        double turn = 0.002 + 0.008 * erand48(random),
               end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + turn;
        if (stress->ballast)
            memset(stress->ballast, (int)(turn * 1e6), stress->ballast_bytes);
        while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < end)
            continue;
        if (stress->kind == STRESS_HALF_LOAD)
            usleep((useconds_t)(turn * 1e6));
    }
    return nullptr;
}

static size_t keep_to_one_core(Stress *stress) {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    stress->state.cores = 1;
    stress->state.quota = fmin(stress->state.quota, 1);
    return 2;
}

static void limit_memory(Stress *stress) {
    enum { DATA_PAGES = 5 };
    double used = file_number("/proc/self", "statm", DATA_PAGES) * getpagesize();
    struct rlimit limit = {MIN((rlim_t)(used + ROOM_UNDER_LIMIT), stress->limit.rlim_cur),
                           stress->limit.rlim_max};
    setrlimit(RLIMIT_DATA, &limit);
    stress->state.memory_free = fmin(stress->state.memory_free, ROOM_UNDER_LIMIT);
}

bool stress_start(Stress *stress, StressKind kind, SystemState calm, Error *error) {
    *stress = (Stress){kind, calm};
    sched_getaffinity(0, sizeof stress->affinity, &stress->affinity);
    getrlimit(RLIMIT_DATA, &stress->limit);
    size_t threads = 0;
    if (kind == STRESS_HALF_LOAD || kind == STRESS_FULL_LOAD)
        threads = MIN((size_t)calm.cores, MAX_THREADS);
    if (kind == STRESS_SHARE)
        threads = keep_to_one_core(stress);
    if (kind == STRESS_MEMORY_LIMIT)
        limit_memory(stress);
    if (kind == STRESS_MEMORY_PRESSURE) {
        threads = 1;
        stress->ballast_bytes = (size_t)fmin(BALLAST_BYTES, calm.memory_free / 4);
        stress->state.memory_free -= (double)stress->ballast_bytes;
        if (!(stress->ballast = memory_aligned(stress->ballast_bytes, error)))
            return false;
    }
    stress->state.load += (double)threads * (kind == STRESS_HALF_LOAD ? 0.5 : 1);
    for (; stress->thread_count < threads; stress->thread_count++)
        if (pthread_create(&stress->threads[stress->thread_count], nullptr, keep_busy, stress) != 0)
            return FAIL(error, CLEAVE_ERROR_SYSTEM, "cannot start %zu threads", threads);
    return true;
}

void stress_stop(Stress *stress) {
    stress->stops = true;
    for (size_t i = 0; i < stress->thread_count; i++)
        pthread_join(stress->threads[i], nullptr);
    free(stress->ballast);
    sched_setaffinity(0, sizeof stress->affinity, &stress->affinity);
    setrlimit(RLIMIT_DATA, &stress->limit);
}
