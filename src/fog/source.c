#include "fog/source.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "fog/payload.h"
#include "fog/reading.h"

static const double COMPLAINT_SECONDS = 60;

bool source_open(Source *source, const Topology *topology, const FogNode *node, Journal *journal,
                 Notes notes, Error *error) {
    *source =
        (Source){topology, node, notes, journal, .reads_input = node->source.kind == SOURCE_STDIN};
    Path path;
    return node->source.kind != SOURCE_CSV ||
           (topology_path(&path, topology, node->source.file, error) &&
            readings_load(&source->rows, path.text, topology, node, error));
}

void source_close(Source *source) {
    buffer_free(&source->rows);
    buffer_free(&source->input.bytes);
}

static void complain(Source *source, const char *fault) {
    double now = clock_seconds();
    if (now < source->complain_at)
        return;
    source->complain_at = now + COMPLAINT_SECONDS;
    note(source->notes, "%s", fault);
}

static void record(Source *source, Record reading) {
    Journal *journal = source->journal;
    Error error;
    if (journal && journal->end - journal->first >= MAX_JOURNAL_RECORDS) {
        note(source->notes, "%d readings are on disk; dropping the older half",
             MAX_JOURNAL_RECORDS);
        if (!journal_forget_before(journal, journal->end - MAX_JOURNAL_RECORDS / 2, &error))
            complain(source, error.message);
    }
    if (journal && !journal_add(journal, reading, &error))
        complain(source, error.message);
}

static void accept_reading(Source *source, double value, double time, double read_at) {
    source->value = value;
    source->read_at = read_at;
    source->has_value = source->is_new = true;
    record(source, (Record){time, value});
}

/* A time in the future makes a reading no younger than new, and holds up no later reading. */
static void take_stamped(Source *source, Payload payload) {
    double wall = seconds_on(CLOCK_REALTIME), age = fmax(wall - payload.time, 0);
    bool repeats_time = source->has_value && payload.time == source->stamp;
    if ((repeats_time && payload.value == source->value) || payload.time <= 0 ||
        (payload.time < source->stamp && source->stamp <= wall))
        return;
    if (age > source->node->max_age)
        complain(source, "a reading's timestamp is past its maximum age; if the device's clock is "
                         "wrong, set the source's \"time\" to \"\"");
    source->stamp = payload.time;
    accept_reading(source, payload.value, payload.time,
                   repeats_time ? source->read_at : clock_seconds() - age);
}

void source_take_message(Source *source, Span bytes, bool is_retained) {
    Payload payload;
    Error error;
    if (!payload_parse(&payload, bytes, source->topology, source->node, &error))
        complain(source, error.message);
    else if (!isnan(payload.value) && !isnan(payload.time))
        take_stamped(source, payload);
    else if (!isnan(payload.value) && !is_retained) /* which could be of any age */
        accept_reading(source, payload.value, seconds_on(CLOCK_REALTIME), clock_seconds());
}

struct pollfd source_waits_for(const Source *source) {
    return (struct pollfd){source->reads_input ? STDIN_FILENO : -1, POLLIN};
}

void source_read_input(Source *source) {
    char piece[4096];
    ssize_t size = read(STDIN_FILENO, piece, sizeof piece);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size <= 0) {
        note(source->notes, "standard input has ended");
        source->reads_input = false;
        *piece = '\n';
        size = 1;
    }
    Queue *input = &source->input;
    Error error;
    if (!queue_add(input, piece, (size_t)size, &error)) {
        complain(source, error.message);
        return;
    }
    for (const uint8_t *end; (end = memchr(queue_front(input), '\n', queue_size(input)));) {
        Span line = {queue_front(input), (size_t)(end - queue_front(input))};
        if (!source->skips_line)
            source_take_message(source, line, false);
        source->skips_line = false;
        input->taken += line.size + 1;
    }
    if (queue_size(input) > MAX_PAYLOAD_BYTES) {
        complain(source, "passing over a line of more than 64 KiB");
        source->skips_line = true;
        queue_clear(input);
    }
}

double source_row_due_at(const Source *source) {
    return source->rows_taken < source->rows.size / sizeof(double) ? source->row_due_at : INFINITY;
}

void source_take_row(Source *source) {
    if (source_row_due_at(source) == INFINITY)
        return;
    double value = ((const double *)source->rows.data)[source->rows_taken++];
    source->row_due_at = clock_seconds() + source->node->source.period;
    if (!isnan(value))
        accept_reading(source, value, seconds_on(CLOCK_REALTIME), clock_seconds());
}

double source_seconds_left(const Source *source, double now) {
    return source->has_value ? fmax(source->read_at + source->node->max_age - now, 0) : 0;
}
