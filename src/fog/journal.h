/* A node's readings on its own disk: the cloud's buffer, and data to train on later. */
#pragma once

#include "fog/shelf.h"

enum { MAX_JOURNAL_RECORDS = 1000000, MAX_RECORDED_ROWS = 50000 };

typedef struct {
    double time; /* in seconds since 1970; it comes first, for compare_numbers */
    double value;
} Record;

/* Records are numbered for the life of the file, whose `series` is random. Zeroed, it can be
 * closed. */
typedef struct {
    const Home *home;
    int descriptor;
    bool is_open, is_synced;
    uint64_t series, first, end;
    Record last;
} Journal;

bool journal_open(Journal *journal, const Home *home, Error *error);
void journal_close(Journal *journal);

/* The record outlasts the process at once, and a power cut after journal_sync. */
bool journal_add(Journal *journal, Record record, Error *error);
bool journal_sync(Journal *journal, Error *error);

bool journal_read(const Journal *journal, uint64_t first, size_t count, Record *records,
                  Error *error);
bool journal_forget_before(Journal *journal, uint64_t number, Error *error);

/* Sorts the labels, and gives the times of the latest: one row to train on for each. */
size_t records_row_times(double times[MAX_RECORDED_ROWS], Record *labels, size_t count);

/* Sorts the records, and gives the nearest to each time, or NaN if none is within `max_age`. */
void records_align(double *readings, const double *times, size_t rows, Record *records,
                   size_t count, double max_age);
