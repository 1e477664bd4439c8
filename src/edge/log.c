#include "edge/log.h"

#include <math.h>

#include "base/clock.h"

enum { BURST = 50 };

void log_event(Log *log, const char *event, json_t *details) {
    char moment[sizeof "2000-01-01T00:00:00Z"];
    strftime(moment, sizeof moment, "%FT%TZ", gmtime_r(&(time_t){time(nullptr)}, &(struct tm){}));
    json_t *line = json_pack("{ss, ss}", "time", moment, "event", event);
    json_object_update_new(line, details);
    char *text =
        log->write ? json_dumps(line, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6)) : nullptr;
    if (text)
        log->write(log->context, text);
    free(text);
    json_decref(line);
}

void log_frequent_event(Log *log, const char *event, json_t *details) {
    double now = clock_seconds();
    pthread_mutex_lock(&log->lock);
    bool is_written = log->quiet_until < now + BURST;
    size_t left_out = log->left_out;
    log->left_out = is_written ? 0 : left_out + 1;
    log->quiet_until = fmax(log->quiet_until, now) + is_written;
    pthread_mutex_unlock(&log->lock);
    if (left_out > 0)
        json_object_set_new(details, "left_out", json_integer((json_int_t)left_out));
    if (is_written)
        log_event(log, event, details);
    else
        json_decref(details);
}
