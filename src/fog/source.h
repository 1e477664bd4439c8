/* A sensor's readings or an actuator's labels as they arrive, and how old the latest is. */
#pragma once

#include <poll.h>

#include "base/queue.h"
#include "fog/journal.h"

/* The latest message that carried a time. Both times are in seconds since 1970. */
typedef struct {
    double time; /* by the device's clock */
    double value;
    double dated; /* by this machine's: the same, or the arrival if that is earlier */
} Stamp;

/* Zeroed, it gives nothing. Times are those of clock_seconds. */
typedef struct {
    const Topology *topology;
    const FogNode *node;
    Notes notes;
    Journal *journal; /* or null */

    double value, read_at;
    bool has_value, is_new;
    Stamp stamp;
    int place_file; /* source.json, which lets a restart go on from here */
    bool has_place_file;
    double complain_at;

    Queue input;
    bool reads_input, skips_line;

    Buffer rows; /* of doubles */
    size_t rows_taken;
    uint64_t rows_tag; /* of those that were taken, to know the table again */
    double row_due_at;
} Source;

bool source_open(Source *source, const Home *home, Journal *journal, Notes notes, Error *error);
void source_close(Source *source);

/* A message that holds no reading changes nothing: the last one goes on ageing. */
void source_take_message(Source *source, Span bytes, bool is_retained);

struct pollfd source_waits_for(const Source *source);

/* Takes each line that has arrived on standard input as a message. */
void source_read_input(Source *source);

/* A CSV gives one row to each round. Returns INFINITY if no row is left. */
double source_row_due_at(const Source *source);
void source_take_row(Source *source);

/* Catches up with the other nodes' tables. */
void source_skip_to_row(Source *source, size_t row);

/* How much longer the reading is young enough; 0 if it is not, or if there is none. */
double source_seconds_left(const Source *source, double now);
