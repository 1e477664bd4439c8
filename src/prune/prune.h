/* Prunes a model to a goal, and reports what that gained and cost (docs/pruning.md). */
#pragma once

#include "prune/lesson.h"
#include "prune/timing.h"

typedef enum { PRUNE_TO_SPARSITY, PRUNE_TO_SPEEDUP, PRUNE_TO_LOSS } PruneGoal;

/* How a sparsity is divided among the layers. */
typedef enum { SCOPE_SEARCH, SCOPE_LAYER, SCOPE_GLOBAL } PruneScope;

typedef struct {
    PruneGoal goal;
    double amount;
    Pattern pattern; /* a block of 0 is chosen for each layer */
    PruneScope scope;
    NamePatterns included, excluded;
    bool is_magnitude_only; /* any examples only measure */

    /* Its optimiser, rate, ramp, steps and seed. A ramp replaces refitting; 0 is left to choose. */
    Lesson lesson;
    size_t batch;

    double seconds; /* may be infinite, if the steps are given */
    size_t memory;
    int threads;
    const Profile *profile;
    const Tensor *shapes; /* the inputs', for each value; used if there are no examples */
    const char *checkpoint;
    double checkpoint_seconds;                                          /* between two */
    void (*tell)(const char *stage, double share, double seconds_left); /* see Pace */
} PruneSettings;

typedef enum { METHOD_DENSE, METHOD_MAGNITUDE, METHOD_REFIT, METHOD_TRAINED } PruneMethod;

/* One model that was made and measured. */
typedef struct {
    PruneMethod method;
    double sparsity, speedup;
    Verdict verdict;
    double harm; /* that the menu foresaw */
} Attempt;

enum { MOST_ATTEMPTS = 24, WORST_CLASSES = 5 };

typedef struct {
    int node;
    size_t weight_count;
    double sparsity;
    Pattern pattern;
} PrunedLayer;

typedef struct {
    Pool pool;
    /* The first is the dense model. The baseline is magnitude pruning at the result's sparsity. */
    Attempt attempts[MOST_ATTEMPTS], result, baseline;
    size_t attempt_count;
    Footprint before, after;
    bool is_measured_here, is_classifier, is_flat;
    size_t threads, fitting_count, held_out_count, labelled_count;
    ClassLoss worst[WORST_CLASSES];
    size_t worst_count;
    PrunedLayer *layers;
    size_t layer_count;
    Lesson lesson;    /* of the result, if it was trained */
    bool has_trained; /* this or another attempt, so any checkpoint is this job's */
    Error miss;       /* its status is not CLEAVE_OK if the goal was missed */
} PruneReport;

/* Changes the weights of `sparse`, which is the same file as `dense`; neither has run yet.
 * `examples` may be null. A missed goal is in the report. Free its pool even on failure. */
bool prune_model(Model *dense, Model *sparse, const ExampleSource *examples,
                 const PruneSettings *settings, PruneReport *report, Error *error);
