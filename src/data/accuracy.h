/* What a change costs a classifier: the loss on each input, and what a sample of them shows. */
#pragma once

#include "data/scores.h"

/* What the unchanged model made of all the inputs so far. */
typedef struct {
    size_t count, labelled, correct, class_count, first_top;
    double confidence; /* the sum of the top probabilities */
    bool top_varies;
} Baseline;

/* What it made of one. */
typedef struct {
    Tensor scores;
    Odds odds;
    int label; /* negative if there is none */
} Reference;

typedef struct {
    double sum, squares;
} Moments;

/* Both kinds of loss are kept, since only the whole sample tells whether a model is flat. */
typedef struct {
    size_t count, agreed;
    Moments estimated, if_flat;
} Tally;

typedef struct {
    double mean, standard_error;
} AccuracyLoss;

/* Fewer inputs could not show that a loss is within the tolerance, even if none changed. */
double loss_fewest_inputs(double tolerance);

bool baseline_add(Baseline *baseline, const Reference *reference, Error *error);
bool baseline_is_flat(const Baseline *baseline);

/* Fails where any change would seem harmless, whatever it did. */
bool baseline_check(const Baseline *baseline, Error *error);

void tally_add(Tally *tally, const Reference *reference, const Tensor *scores);
AccuracyLoss tally_loss(const Tally *tally, const Baseline *baseline);
bool loss_is_within(AccuracyLoss loss, double tolerance);

/* Whether the rest of `total` inputs cannot, or almost surely will not, bring it within. */
bool tally_is_hopeless(const Tally *tally, const Baseline *baseline, size_t total,
                       double tolerance);
