#include "base/workers.h"

#include <pthreadpool.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/cpu_budget.h"
#include "base/memory.h"
#include "base/sizes.h"

typedef struct {
    alignas(CACHE_LINE) atomic_size_t next;
    size_t end;
} Share;

struct Workers {
    pthreadpool_t pool;
    size_t count;
    bool spinning;
    WorkerTask *function;
    const void *job;
    Share shares[];
};

Workers *workers_create(int threads, Error *error) {
    if (threads < 0 || threads > MAX_THREADS) {
        error_set(error, CLEAVE_ERROR_USAGE, "the thread count is %d, but must be from 1 to %d",
                  threads, MAX_THREADS);
        return NULL;
    }
    size_t count = (size_t)(threads ? threads : cpu_budget());
    count = MIN(count, (size_t)MAX_THREADS);
    Workers *workers = memory_aligned(sizeof *workers + count * sizeof(Share), error);
    if (!workers)
        return NULL;
    *workers = (Workers){.pool = pthreadpool_create(count), .count = count, .spinning = true};
    if (!workers->pool) {
        error_set(error, CLEAVE_ERROR_SYSTEM, "cannot start %zu threads", count);
        free(workers);
        return NULL;
    }
    workers_rest(workers);
    return workers;
}

void workers_free(Workers *workers) {
    if (workers)
        pthreadpool_destroy(workers->pool);
    free(workers);
}

size_t workers_count(const Workers *workers) { return workers ? workers->count : 1; }

/* pthreadpool deals out the shares, not the tasks, because it does not tell a task which thread
 * runs it, and tasks need scratch memory of their own. */
static void work_through_shares(void *argument, size_t thread) {
    Workers *workers = argument;
    for (size_t i = 0; i < workers->count; i++) {
        Share *share = &workers->shares[(thread + i) % workers->count];
        size_t task;
        while ((task = atomic_fetch_add_explicit(&share->next, 1, memory_order_relaxed)) <
               share->end)
            workers->function(workers->job, task, thread);
    }
}

void workers_run(Workers *workers, WorkerTask *function, const void *job, size_t tasks) {
    if (workers_count(workers) == 1 || tasks <= 1) {
        for (size_t task = 0; task < tasks; task++)
            function(job, task, 0);
        return;
    }
    workers->function = function;
    workers->job = job;
    workers->spinning = true;
    for (size_t i = 0; i < workers->count; i++) {
        Range range = even_share(tasks, workers->count, i);
        atomic_store_explicit(&workers->shares[i].next, range.begin, memory_order_relaxed);
        workers->shares[i].end = range.end;
    }
    pthreadpool_parallelize_1d(workers->pool, work_through_shares, workers, workers->count, 0);
}

static void do_nothing(void *argument, size_t thread) { (void)argument, (void)thread; }

void workers_rest(Workers *workers) {
    if (!workers || !workers->spinning)
        return;
    pthreadpool_parallelize_1d(workers->pool, do_nothing, NULL, workers->count,
                               PTHREADPOOL_FLAG_YIELD_WORKERS);
    workers->spinning = false;
}
