/* The threads that share a layer's work. */
#pragma once

#include "base/error.h"

enum { MAX_THREADS = 256 };

typedef struct Workers Workers;

/* `thread` is below the thread count, and no two tasks that run at once have the same one. */
typedef void WorkerTask(const void *job, size_t task, size_t thread);

/* `threads` of 0 means cpu_budget(). */
Workers *workers_create(int threads, Error *error);
void workers_free(Workers *workers);

/* Null stands for the calling thread alone, here and below. */
size_t workers_count(const Workers *workers);

/* Runs every task and waits. Each thread starts on its own run of consecutive tasks, so that it
 * finds in its cache what it wrote in the layer before; then it helps the others. */
void workers_run(Workers *workers, WorkerTask *function, const void *job, size_t tasks);
