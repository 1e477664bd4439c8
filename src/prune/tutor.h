/* Trains the sparse model to do what the dense one does, and to give any labels. */
#pragma once

#include "prune/judge.h"
#include "train/optimizer.h"

enum { MOST_TAPS = 8 };

typedef struct {
    Subject *subject;
    Feed *feed;
    Pool pool;
    Backprop *student;
    Runner *teacher;
    Optimizer optimizer;
    Pool optimizer_pool;
    size_t batch;
    bool has_logits; /* the first tap */
    /* The values that the two models should agree on, and the teacher's for a batch. */
    int taps[MOST_TAPS];
    size_t tap_count;
    float *targets[MOST_TAPS];
    int *labels;
} Tutor;

/* Fails as unsupported if the model cannot be trained. Free it even on failure. */
bool tutor_start(Tutor *tutor, const Judge *judge, size_t batch, Error *error);
void tutor_free(Tutor *tutor);

/* Starts it afresh. It keeps the pruned layers' zeros, and AdamW's steps are a share of the size of
 * each parameter's weights, which batch norm folded into them makes differ widely. */
bool tutor_start_optimizer(Tutor *tutor, OptimizerKind kind, Error *error);

/* Leaves the gradients of one random batch in the student's parameters. The loss is not finite if
 * training has diverged. */
bool tutor_step(Tutor *tutor, Random *random, double *loss, Error *error);

/* Moves the weights along those gradients. */
void tutor_descend(Tutor *tutor, float rate);
