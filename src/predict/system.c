#include "predict/system.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cpu_budget.h"
#include "base/file.h"
#include "base/sizes.h"
#include "base/text.h"

static const double FRESH_SECONDS = 0.5, WATCH_SECONDS = 0.2;

/* The kernel samples load a hundred times a second, so a little of it is noise. */
static const double LEAST_LOAD = 0.2;

/* Of the allowed cores, by others than this process. */
static double busy_seconds(const cpu_set_t *allowed) {
    FILE *file = fopen("/proc/stat", "re");
    if (!file)
        return 0;
    enum { IDLE = 3, WAITING = 4, FIELDS = 8 };
    double ticks = 0;
    for (char line[256]; fgets(line, sizeof line, file) && strncmp(line, "cpu", 3) == 0;) {
        char *at = line + 3;
        if (*at == ' ')
            continue;
        long core = strtol(at, &at, 10);
        for (int field = 0; CPU_ISSET(core, allowed) && field < FIELDS; field++) {
            double spent = strtod(at, &at);
            ticks += field == IDLE || field == WAITING ? 0 : spent;
        }
    }
    fclose(file);
    return ticks / (double)sysconf(_SC_CLK_TCK) - seconds_on(CLOCK_PROCESS_CPUTIME_ID);
}

static void read_frequency(SystemState *state) {
    ShortText folder = {""};
    text_append(folder.text, sizeof folder.text, "/sys/devices/system/cpu/cpu%d/cpufreq",
                sched_getcpu());
    double cap = file_number(folder.text, "scaling_max_freq", 0) /
                 file_number(folder.text, "cpuinfo_max_freq", 0);
    state->megahertz = file_number(folder.text, "scaling_cur_freq", 0) / 1e3;
    state->frequency_cap = cap > 0 && cap < 1 ? cap : 1;
}

static void read_memory(SystemState *state, double limit) {
    enum { AVAILABLE_KB = 7, RESIDENT_PAGES = 1 }; /* which word of the file */
    struct rlimit data;
    if (getrlimit(RLIMIT_DATA, &data) == 0)
        limit = fmin(limit, (double)data.rlim_cur);
    state->memory_used = file_number("/proc/self", "statm", RESIDENT_PAGES) * getpagesize();
    state->memory_free = fmax(
        fmin(1024 * file_number("/proc", "meminfo", AVAILABLE_KB), limit - state->memory_used), 0);
}

static SystemState read_now(Monitor *monitor) {
    cpu_set_t allowed = {};
    sched_getaffinity(0, sizeof allowed, &allowed);
    double now = clock_seconds(), busy = busy_seconds(&allowed);
    double load = monitor->time ? (busy - monitor->busy_seconds) / (now - monitor->time) : 0;
    Quota quota = process_quota();
    SystemState state = system_idle((size_t)MAX(CPU_COUNT(&allowed), 1));
    state.quota = fmin(quota.cores, state.cores);
    state.load = load < LEAST_LOAD ? 0 : fmin(load, state.cores);
    read_frequency(&state);
    read_memory(&state, quota.memory_bytes);
    *monitor = (Monitor){now, busy, state};
    return state;
}

SystemState monitor_read(Monitor *monitor) {
    return monitor->time && clock_seconds() - monitor->time < FRESH_SECONDS ? monitor->state
                                                                            : read_now(monitor);
}

SystemState monitor_watch(void) {
    Monitor monitor = {};
    read_now(&monitor);
    usleep((useconds_t)(WATCH_SECONDS * 1e6));
    return read_now(&monitor);
}

/* Runnable threads share the cores evenly. */
double system_share(const SystemState *state, size_t threads) {
    double share =
        fmin(state->cores / ((double)threads + state->load), state->quota / (double)threads);
    return fmin(share, 1) * state->frequency_cap;
}

SystemState system_idle(size_t cores) {
    return (SystemState){(double)cores, (double)cores, .frequency_cap = 1, .memory_free = INFINITY};
}
