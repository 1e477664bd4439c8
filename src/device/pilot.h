/* Decides where each request runs with one server, from forecasts and from what earlier requests
 * showed. A session and its forks share one, from any thread. */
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
    /* By the objective: now, and if the server had the model. Vast while it is failing. */
    double score, hoped_score;
    bool is_local, may_run_locally, may_deploy, is_steady, wants_survey;
    uint64_t plan_number; /* changes with the plan, so that an unchanged one need not be copied */

    /* Set by pilot_begin. */
    bool wants_probe, takes_whole_frame, lacks_deployment;
} Decision;

bool decision_create(Decision *decision, const Graph *graph, Error *error);

static inline bool cut_is_word(const cleave_edge_options *options, const char *word) {
    return options->cut_count == 1 && text_equal(options->cuts[0], word);
}

/* The caller holds the model's weights until the last release. Without `url` it can only plan. */
Pilot *pilot_create(const Model *model, size_t threads, const char *url,
                    const cleave_edge_options *options, Error *error);
void pilot_hold(Pilot *pilot);
void pilot_release(Pilot *pilot);

bool pilot_is_pinned(const Pilot *pilot);
Terms *pilot_terms(Pilot *pilot);
bool pilot_open_remote(Pilot *pilot, Remote *remote, Error *error);

/* Planning for a new shape is setup. */
bool pilot_decide(Pilot *pilot, Decision *decision, IdList inputs, Tensor *values, Meter *meter,
                  Error *error);

/* A server's place among the session's, for one request. */
typedef struct {
    bool is_chosen, is_most_hopeful;
    double score; /* of the chosen one */
} Standing;

/* Each request that begins also finishes. */
void pilot_begin(Pilot *pilot, Decision *decision, Standing standing);
void pilot_finish(Pilot *pilot, const Decision *decision, double seconds, size_t bytes);

/* Transfers in the background pause between the two. */
void pilot_take_link(Pilot *pilot);
void pilot_yield_link(Pilot *pilot);

/* How long to wait before sending, to keep to the link's share. If that is within `most_seconds`,
 * the bytes are counted. */
double pilot_pace(Pilot *pilot, double bytes, double most_seconds);

/* Adds what the server needs for its allocation to a message's header. */
void pilot_apply(Pilot *pilot, json_t *header);

void pilot_note_local(Pilot *pilot, double wall_seconds, Work cpu, Work predicted, Work whole);
void pilot_note_coding(Pilot *pilot, int value, double share);
void pilot_note_receipt(Pilot *pilot, const Receipt *receipt, Work predicted, Work whole,
                        double expected_seconds);

/* Greets the server, asks what it has if that matters, and measures the link within its budget. */
bool pilot_probe(Pilot *pilot, Remote *remote, Error *error);
bool pilot_has_met_server(Pilot *pilot);

/* Leaves the server alone for a while. Returns whether this begins an outage. */
bool pilot_note_failure(Pilot *pilot, double wasted_seconds);
bool pilot_may_call(Pilot *pilot);

/* The last failure was the input's. */
void pilot_forgive(Pilot *pilot);

/* Why transfers in the background have stopped, given once; false if they have not. */
bool pilot_take_transfer_problem(Pilot *pilot, Error *problem);
