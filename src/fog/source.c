#include "fog/source.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "fog/document.h"
#include "fog/payload.h"
#include "fog/reading.h"

static const double COMPLAINT_SECONDS = 60, CLOCK_SLACK_SECONDS = 2, DAY = 86400,
                    YEAR = 365 * 86400;
static const char PLACE_FILE[] = "source.json";
enum { PLACE_BYTES = 320 };

static size_t row_count(const Source *source) { return source->rows.size / sizeof(double); }

static double pass_row(Source *source) {
    double value = ((const double *)source->rows.data)[source->rows_taken++];
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    Random random = {source->rows_tag ^ bits};
    source->rows_tag = (uint64_t)(random_fraction(&random) * 0x1p52);
    return value;
}

static void pass_rows(Source *source, size_t end) {
    while (source->rows_taken < MIN(end, row_count(source)))
        pass_row(source);
}

/* The journal that a table's rows go to, or 0. */
static uint64_t replay_series(const Source *source) {
    return source->journal && row_count(source) > 0 ? source->journal->series : 0;
}

/* Goes on after the rows that are recorded, unless the table has become another. */
static void resume_replay(Source *source, const json_t *place) {
    if (!replay_series(source) || json_whole(place, "series") != replay_series(source))
        return;
    pass_rows(source, (size_t)json_whole(place, "rows"));
    if (source->rows_tag != json_whole(place, "rows_tag")) {
        source->rows_tag = source->rows_taken = 0;
        return;
    }
    /* The journal is written first, and so may be ahead. */
    for (uint64_t end = json_whole(place, "records");
         end < source->journal->end && source->rows_taken < row_count(source);)
        end += !isnan(pass_row(source));
}

/* Overwrites one sector and does not sync it, so that it costs a memory card little. */
static bool save_place(const Source *source, Error *error) {
    char text[PLACE_BYTES];
    const Stamp *stamp = &source->stamp;
    int size = snprintf(text, sizeof text,
                        "{\"format\": %d, \"time\": %.17e, \"value\": %.17e, \"dated\": %.17e, "
                        "\"series\": %llu, \"records\": %llu, \"rows\": %zu, \"rows_tag\": %llu}",
                        STATE_FORMAT, stamp->time, stamp->value, stamp->dated,
                        (unsigned long long)replay_series(source),
                        (unsigned long long)(source->journal ? source->journal->end : 0),
                        source->rows_taken, (unsigned long long)source->rows_tag);
    memset(text + size, ' ', sizeof text - (size_t)size);
    text[sizeof text - 1] = '\n';
    return pwrite(source->place_file, text, sizeof text, 0) == sizeof text ||
           FAIL_ERRNO(error, "cannot write %s", PLACE_FILE);
}

static bool restore_place(Source *source, const Home *home, Error *error) {
    Path path;
    if (!home_file(&path, home, PLACE_FILE, error))
        return false;
    Error fault;
    json_t *place = nullptr;
    if (path_is_file(path.text) && file_stamp(path.text).size > 0 &&
        !(place = document_read(path.text, STATE_FORMAT, &fault)))
        note(source->notes, "%s; passing over it", fault.message);
    source->stamp = (Stamp){json_number_value(json_object_get(place, "time")),
                            json_number_value(json_object_get(place, "value")),
                            json_number_value(json_object_get(place, "dated"))};
    resume_replay(source, place);
    source->place_file =
        open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC | (place ? 0 : O_TRUNC), 0666);
    json_decref(place);
    source->has_place_file = source->place_file >= 0;
    return source->has_place_file ? save_place(source, error)
                                  : FAIL_ERRNO(error, "cannot open %s", path.text);
}

bool source_open(Source *source, const Home *home, Journal *journal, Notes notes, Error *error) {
    const Topology *topology = home->topology;
    const FogNode *node = home->node;
    *source =
        (Source){topology, node, notes, journal, .reads_input = node->source.kind == SOURCE_STDIN};
    Path path;
    if (node->source.kind == SOURCE_CSV &&
        !(topology_path(&path, topology, node->source.file, error) &&
          readings_load(&source->rows, path.text, topology, node, error)))
        return false;
    /* A full disk must not keep an actuator from starting in its safe state. */
    Error fault;
    if (node->source.kind != SOURCE_NONE && !restore_place(source, home, &fault))
        note(notes, "%s", fault.message);
    return true;
}

void source_close(Source *source) {
    if (source->has_place_file)
        close(source->place_file);
    source->has_place_file = false;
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

static void keep_place(Source *source) {
    Error error;
    if (source->has_place_file && !save_place(source, &error))
        complain(source, error.message);
}

static void use_reading(Source *source, double value, double read_at) {
    source->value = value;
    source->read_at = read_at;
    source->has_value = source->is_new = true;
}

static void accept_reading(Source *source, double value, double time, double read_at) {
    use_reading(source, value, read_at);
    record(source, (Record){time, value});
}

/* A clock that was ahead and has been set right must not shut its device out for good. A time that
 * is still ahead is more likely an old message, unless the last one was wildly wrong. */
static bool clock_was_reset(const Source *source, double time, double wall) {
    const Stamp *last = &source->stamp;
    double max_age = source->node->max_age, latest = wall + CLOCK_SLACK_SECONDS;
    bool is_outdated = wall > last->dated + max_age, own_clock_went_back = last->dated > latest;
    return last->time > wall && time > wall - max_age &&
           (time <= latest ? is_outdated || own_clock_went_back
                           : is_outdated && time < last->time - DAY);
}

/* The order goes by the device's clock, and a time in the future counts as the arrival. */
static void take_stamped(Source *source, Payload payload, bool is_retained) {
    double wall = seconds_on(CLOCK_REALTIME);
    Stamp last = source->stamp;
    if (payload.time > wall + CLOCK_SLACK_SECONDS) {
        complain(source, "a reading's timestamp is in the future, so its age is unknown; check the "
                         "device's clock and this node's time zone");
        if (is_retained)
            return;
    }
    if (payload.time < YEAR) {
        complain(source, "a reading is dated 1970; set the device's clock, or set the source's "
                         "\"time\" to \"\"");
        return;
    }
    if (payload.time < last.time && (is_retained || !clock_was_reset(source, payload.time, wall)))
        return;
    bool repeats_time = payload.time == last.time;
    bool is_resent = repeats_time && payload.value == last.value;
    if (is_resent && source->has_value)
        return;
    double dated = repeats_time ? last.dated : fmin(payload.time, wall),
           age = fmax(wall - dated, 0);
    if (age > source->node->max_age)
        complain(source, "a reading's timestamp is past its maximum age; if the device's clock is "
                         "wrong, set the source's \"time\" to \"\"");
    use_reading(source, payload.value,
                repeats_time && source->has_value ? source->read_at : clock_seconds() - age);
    if (is_resent) /* it was recorded before the restart */
        return;
    source->stamp = (Stamp){payload.time, payload.value, dated};
    record(source, (Record){dated, payload.value});
    keep_place(source);
}

void source_take_message(Source *source, Span bytes, bool is_retained) {
    Payload payload;
    Error error;
    if (!payload_parse(&payload, bytes, source->topology, source->node, &error))
        complain(source, error.message);
    else if (!isnan(payload.value) && !isnan(payload.time))
        take_stamped(source, payload, is_retained);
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
    return source->rows_taken < row_count(source) ? source->row_due_at : INFINITY;
}

void source_take_row(Source *source) {
    if (source_row_due_at(source) == INFINITY)
        return;
    double value = pass_row(source);
    source->row_due_at = clock_seconds() + source->node->source.period;
    if (!isnan(value))
        accept_reading(source, value, seconds_on(CLOCK_REALTIME), clock_seconds());
    if (source->journal)
        keep_place(source);
}

void source_skip_to_row(Source *source, size_t row) {
    /* A round that was cut short leaves some nodes a row behind, which they have yet to record. */
    if (source->rows_taken + 1 == row)
        source_take_row(source);
    pass_rows(source, row);
}

double source_seconds_left(const Source *source, double now) {
    return source->has_value ? fmax(source->read_at + source->node->max_age - now, 0) : 0;
}
