/* The state of one pruning, and the steps that its goals are reached by. */
#pragma once

#include "prune/menu.h"
#include "prune/prune.h"

/* All that a checkpoint needs beside the weights. */
typedef struct {
    uint32_t fingerprint; /* of the model, the settings and the examples */
    double seconds_spent, harm;
    Lesson lesson;
    size_t round, attempt_count;
    Attempt attempts[MOST_ATTEMPTS];
    Dose doses[];
} Record;

typedef struct {
    const PruneSettings *settings;
    Subject subject;
    Target target;
    Pace pace;
    double request_seconds;   /* of the dense model, here */
    double measuring_seconds; /* of one attempt */
    Menu menu;                /* written when first needed */
    Refitter refitter;
    Record *record;
    size_t record_bytes;

    /* With examples. The tutor has a student only if the model can be trained. */
    bool has_examples, has_trained;
    Feed feed;
    Judge judge;
    Tutor tutor;
} Job;

static inline const Attempt *job_last_attempt(const Job *job) {
    return &job->record->attempts[job->record->attempt_count - 1];
}

/* Sets the record's doses from the menu. */
bool job_order(Job *job, Bound bound, double limit, Bill *bill, Error *error);

/* Measures the sparse model as it is. The second also enters it in the record. */
bool job_measure(Job *job, PruneMethod method, Attempt *attempt, Error *error);
bool job_attempt(Job *job, PruneMethod method, Error *error);

/* Prunes to the record's doses, as well as the examples and the settings allow, and enters what
 * results. It trains for a share of the time that is left. */
bool job_prune(Job *job, double training_share, Error *error);

/* Goes on with the training in the checkpoint, if that is of this same job. */
bool job_resume(Job *job, bool *has_resumed, Error *error);

/* Leaves the sparse model and the record's doses at the result, or sets `miss`. */
bool job_reach_goal(Job *job, Attempt *result, Error *miss, Error *error);
