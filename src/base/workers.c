/* A layer can take five microseconds, so handing it out may cost no system call and only a few
 * cache lines. And the caller never waits for a thread that has not begun: it does that share
 * itself. */
#include "base/workers.h"

#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/cpu_budget.h"
#include "base/memory.h"
#include "base/sizes.h"

/* A waiting thread spins, then lets others use its core, then sleeps. */
static const double SPIN_SECONDS = 20e-6, AWAKE_SECONDS = 300e-6;

typedef enum { IDLE, OFFERED, WORKING, STOPPING } State;

/* Two lines apart, because CPUs fetch them in pairs. */
typedef struct {
    alignas(2 * CACHE_LINE) _Atomic State state;
    atomic_bool is_asleep;
    atomic_size_t next;
    size_t end;
    WorkerTask *function;
    const void *job;
    Workers *workers;
    pthread_t thread;
    sem_t alarm;
} Share;

struct Workers {
    size_t count;
    int callers_core;
    Share shares[]; /* the first is the caller's */
};

static void work(Workers *workers, size_t thread) {
    WorkerTask *function = workers->shares[thread].function;
    const void *job = workers->shares[thread].job;
    for (size_t i = 0; i < workers->count; i++) {
        Share *share = &workers->shares[(thread + i) % workers->count];
        while (atomic_load_explicit(&share->next, memory_order_relaxed) < share->end) {
            size_t task = atomic_fetch_add_explicit(&share->next, 1, memory_order_relaxed);
            if (task < share->end)
                function(job, task, thread);
        }
    }
}

/* Returns the state that follows, or the same one once it has waited for `patience` seconds. */
static State await_change(Share *share, State from, double patience) {
    double start = 0;
    for (;;) {
        State state = atomic_load(&share->state);
        if (state != from)
            return state;
        double now = clock_seconds();
        start = start ? start : now;
        if (now - start > patience)
            return from;
        if (now - start > SPIN_SECONDS)
            sched_yield();
    }
}

static void *serve(void *argument) {
    Share *share = argument;
    for (State state; (state = await_change(share, IDLE, AWAKE_SECONDS)) != STOPPING;) {
        if (state == IDLE) {
            atomic_store(&share->is_asleep, true);
            if (atomic_load(&share->state) == IDLE)
                sem_wait(&share->alarm);
        } else if (atomic_compare_exchange_strong(&share->state, &state, WORKING)) {
            work(share->workers, (size_t)(share - share->workers->shares));
            atomic_store_explicit(&share->state, IDLE, memory_order_release);
        }
    }
    return nullptr;
}

static void tell(Share *share, State state) {
    atomic_store(&share->state, state);
    if (atomic_load(&share->is_asleep) && atomic_exchange(&share->is_asleep, false))
        sem_post(&share->alarm);
}

/* In a virtual machine, Linux often wakes a thread on its waker's core though another is idle, and
 * takes many milliseconds to move it. */
static void keep_off_callers_core(Workers *workers) {
    int core = sched_getcpu();
    cpu_set_t others;
    if (core == workers->callers_core || sched_getaffinity(0, sizeof others, &others) != 0)
        return;
    workers->callers_core = core;
    if ((size_t)CPU_COUNT(&others) >= workers->count)
        CPU_CLR(core, &others);
    for (size_t i = 1; i < workers->count; i++)
        pthread_setaffinity_np(workers->shares[i].thread, sizeof others, &others);
}

Workers *workers_create(int threads, Error *error) {
    if (threads < 0 || threads > MAX_THREADS) {
        error_set(error, CLEAVE_ERROR_USAGE, "the thread count is %d, but must be from 1 to %d",
                  threads, MAX_THREADS);
        return nullptr;
    }
    size_t count = (size_t)(threads ? threads : cpu_budget());
    count = MIN(count, (size_t)MAX_THREADS);
    Workers *workers = aligned_alloc(alignof(Workers), sizeof *workers + count * sizeof(Share));
    if (!workers) {
        (void)OUT_OF_MEMORY(error);
        return nullptr;
    }
    workers->callers_core = -1;
    workers->shares[0] = (Share){.state = IDLE};
    for (workers->count = 1; workers->count < count; workers->count++) {
        Share *share = &workers->shares[workers->count];
        *share = (Share){.state = IDLE, .workers = workers};
        if (sem_init(&share->alarm, 0, 0) != 0 ||
            pthread_create(&share->thread, nullptr, serve, share) != 0) {
            error_set(error, CLEAVE_ERROR_SYSTEM, "cannot start %zu threads", count);
            workers_free(workers);
            return nullptr;
        }
    }
    return workers;
}

void workers_free(Workers *workers) {
    for (size_t i = 1; i < workers_count(workers); i++) {
        tell(&workers->shares[i], STOPPING);
        pthread_join(workers->shares[i].thread, nullptr);
        sem_destroy(&workers->shares[i].alarm);
    }
    free(workers);
}

size_t workers_count(const Workers *workers) { return workers ? workers->count : 1; }

void workers_run(Workers *workers, WorkerTask *function, const void *job, size_t tasks) {
    if (workers_count(workers) == 1 || tasks <= 1) {
        for (size_t task = 0; task < tasks; task++)
            function(job, task, 0);
        return;
    }
    for (size_t i = 0; i < workers->count; i++) {
        Share *share = &workers->shares[i];
        Range range = even_share(tasks, workers->count, i);
        atomic_store_explicit(&share->next, range.begin, memory_order_relaxed);
        share->end = range.end;
        share->function = function;
        share->job = job;
    }
    keep_off_callers_core(workers);
    for (size_t i = 1; i < workers->count; i++)
        tell(&workers->shares[i], OFFERED);
    work(workers, 0);
    for (size_t i = 1; i < workers->count; i++) {
        Share *share = &workers->shares[i];
        State state = atomic_load(&share->state);
        if (state != OFFERED || !atomic_compare_exchange_strong(&share->state, &state, IDLE))
            await_change(share, WORKING, INFINITY);
    }
}
