/* What the files of `cleave prune` share. */
#pragma once

#include "cli/commands.h"
#include "prune/prune.h"

bool read_prune_settings(PruneSettings *settings, const Options *options, Error *error);

typedef struct {
    const Model *model;
    PruneGoal goal;
    bool stores_zeros; /* the output does */
    PruneReport report;
    size_t bytes_before, bytes_after; /* of the files */
} Outcome;

void print_prune_report(const Outcome *outcome);
json_t *prune_report_json(const Outcome *outcome);
bool write_prune_page(const Outcome *outcome, const char *path, Error *error);

const char *method_name(PruneMethod method);
const char *pruned_layer_name(const Outcome *outcome, const PrunedLayer *layer);
ShortText pattern_text(Pattern pattern);

/* The one figure for how right a model is, in percent, and its name. There are examples. */
double attempt_quality(const PruneReport *report, const Attempt *attempt);
const char *quality_name(const PruneReport *report);

/* The report's figures as text, for the terminal and the page alike. */
enum { MOST_REPORT_ROWS = 8, MOST_REPORT_LINES = 10 };
typedef struct {
    struct {
        const char *name;
        ShortText before, after;
    } rows[MOST_REPORT_ROWS];
    struct {
        char text[1000];
    } lines[MOST_REPORT_LINES];
    size_t row_count, line_count;
} Summary;

void summarise(Summary *summary, const Outcome *outcome);
