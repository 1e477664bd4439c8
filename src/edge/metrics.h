/* Counts for Prometheus. Threads may share them. */
#pragma once

#include <stdatomic.h>

#include "base/memory.h"

enum { RESULT_COUNT = 5, LATENCY_BUCKETS = 14 };

/* Zeroed, they are ready for use. */
typedef struct {
    atomic_uint_least64_t results[RESULT_COUNT], buckets[LATENCY_BUCKETS], nanoseconds,
        bytes_uploaded;
} Metrics;

/* A request to compute ended with this HTTP status. */
void metrics_count(Metrics *metrics, int status, double seconds);

typedef struct {
    const char *name, *type, *help;
    double value;
} Reading;

/* Appends the counts and the readings, in the text format. */
bool metrics_write(Buffer *text, const Metrics *metrics, const Reading *readings, size_t count,
                   Error *error);
