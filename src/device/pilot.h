/* Decides where each request runs, from forecasts and from what earlier requests showed. A session
 * and its forks share one, from any thread. */
#pragma once

#include "device/experience.h"
#include "device/remote.h"

typedef struct Pilot Pilot;

/* One request's plan, in memory of the session's own. */
typedef struct {
    Pool pool;
    size_t *piece_of; /* for each node */
    Codec *codec_of;  /* for each value */
    size_t piece_count;
    Work (*work)[2], whole[2]; /* uncorrected, for each piece and side */
    Conditions conditions;
    double bytes_down;
    bool is_local, may_run_locally, is_steady, wants_probe, takes_whole_frame;
    uint64_t plan_number; /* changes with the plan, so that an unchanged one need not be copied */
} Decision;

bool decision_create(Decision *decision, const Graph *graph, Error *error);

static inline bool cut_is_word(const cleave_edge_options *options, const char *word) {
    return options->cut_count == 1 && text_equal(options->cuts[0], word);
}

/* The caller holds the model's weights until the last release. */
Pilot *pilot_create(const Model *model, size_t threads, const cleave_edge_options *options,
                    Error *error);
void pilot_hold(Pilot *pilot);
void pilot_release(Pilot *pilot);

bool pilot_is_pinned(const Pilot *pilot);
Goal pilot_goal(const Pilot *pilot);
const Manifest *pilot_manifest(Pilot *pilot, Workers *workers, Error *error);

/* Each request that has a decision ends with pilot_finish. Planning for a new shape is setup. */
bool pilot_decide(Pilot *pilot, Decision *decision, IdList inputs, Tensor *values, Meter *meter,
                  Error *error);
void pilot_finish(Pilot *pilot, const Decision *decision);

void pilot_note_local(Pilot *pilot, double wall_seconds, Work cpu, Work predicted, Work whole);
void pilot_note_coding(Pilot *pilot, int value, double share);
void pilot_note_receipt(Pilot *pilot, const Receipt *receipt, Work predicted, Work whole,
                        double expected_seconds);

/* Greets the server and, unless pinned, measures the link within its budget. */
bool pilot_probe(Pilot *pilot, Remote *remote, Error *error);
bool pilot_has_met_server(Pilot *pilot);

/* Leaves the server alone for a while. Returns whether this begins an outage. */
bool pilot_note_failure(Pilot *pilot, double wasted_seconds);
bool pilot_may_call(Pilot *pilot);

/* The last failure was the input's. */
void pilot_forgive(Pilot *pilot);
