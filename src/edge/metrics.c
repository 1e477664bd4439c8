#include "edge/metrics.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "net/protocol.h"

static const struct {
    int status;
    const char *name;
} RESULTS[RESULT_COUNT] = {{HTTP_OK, "ok"},
                           {HTTP_OVERLOADED, "refused"},
                           {HTTP_STALE, "dropped"},
                           {HTTP_NOT_DEPLOYED, "not_deployed"},
                           {0, "failed"}};

static const double BOUND_SECONDS[LATENCY_BUCKETS - 1] = {
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10};

void metrics_count(Metrics *metrics, int status, double seconds) {
    size_t result = 0, bucket = 0;
    while (result + 1 < RESULT_COUNT && RESULTS[result].status != status)
        result++;
    metrics->results[result]++;
    if (status != HTTP_OK)
        return;
    while (bucket + 1 < LATENCY_BUCKETS && seconds > BOUND_SECONDS[bucket])
        bucket++;
    metrics->buckets[bucket]++;
    metrics->nanoseconds += (uint64_t)(1e9 * fmax(seconds, 0));
}

static void print_heading(FILE *stream, Reading reading) {
    fprintf(stream, "# HELP cleave_%s %s\n# TYPE cleave_%s %s\n", reading.name, reading.help,
            reading.name, reading.type);
}

static void print_counts(FILE *stream, const Metrics *metrics) {
    print_heading(
        stream, (Reading){"requests_total", "counter", "Requests to compute, by how they ended."});
    for (size_t i = 0; i < RESULT_COUNT; i++)
        fprintf(stream, "cleave_requests_total{result=\"%s\"} %ju\n", RESULTS[i].name,
                (uintmax_t)metrics->results[i]);
    print_heading(stream, (Reading){"request_seconds", "histogram",
                                    "Queueing and computing, without loading."});
    uintmax_t count = 0;
    for (size_t i = 0; i + 1 < LATENCY_BUCKETS; i++)
        fprintf(stream, "cleave_request_seconds_bucket{le=\"%g\"} %ju\n", BOUND_SECONDS[i],
                count += metrics->buckets[i]);
    count += metrics->buckets[LATENCY_BUCKETS - 1];
    fprintf(stream,
            "cleave_request_seconds_bucket{le=\"+Inf\"} %ju\ncleave_request_seconds_count "
            "%ju\ncleave_request_seconds_sum %.9f\n",
            count, count, 1e-9 * (double)metrics->nanoseconds);
}

bool metrics_write(Buffer *text, const Metrics *metrics, const Reading *readings, size_t count,
                   Error *error) {
    char *printed = nullptr;
    size_t size;
    FILE *stream = open_memstream(&printed, &size);
    if (!stream)
        return OUT_OF_MEMORY(error);
    print_counts(stream, metrics);
    for (const Reading *reading = readings; reading < readings + count; reading++) {
        print_heading(stream, *reading);
        fprintf(stream, "cleave_%s %.15g\n", reading->name, reading->value);
    }
    bool ok =
        (fclose(stream) == 0 || OUT_OF_MEMORY(error)) && buffer_append(text, printed, size, error);
    free(printed);
    return ok;
}
