/* Compares the sparse model with the dense one, on the examples that are held out. */
#pragma once

#include "data/accuracy.h"
#include "prune/feed.h"

typedef struct {
    /* The squared error of the outputs, or of a classifier's rivals, over their variance. It is far
     * less noisy than accuracy. */
    double distortion;
    double output_error; /* the root of that, of the whole outputs even for a classifier */
    /* For a classifier. The second is of the labelled examples. */
    double agreement, accuracy;
    AccuracyLoss loss;
} Verdict;

typedef struct {
    Tensor *outputs; /* the dense model's, as float32 */
    Reference reference;
    size_t top; /* the sparse model's class, when it was last assessed */
} Exhibit;

typedef struct {
    Subject *subject;
    Feed *feed;
    Pool pool;
    Exhibit *exhibits;
    size_t count;
    bool is_classifier;
    size_t scores_output;
    Baseline baseline;
} Judge;

/* It holds out fewer examples than the feed if their outputs outgrow the memory, or if running
 * more than the fewest takes too long. */
typedef struct {
    size_t memory, fewest;
    double seconds;
} JudgeLimits;

bool judge_start(Judge *judge, Subject *subject, Feed *feed, JudgeLimits limits, Error *error);
void judge_free(Judge *judge);

/* On the first `count` examples at most. */
bool judge_assess(Judge *judge, size_t count, Verdict *verdict, Error *error);

/* An example's class is its label, or else the dense model's answer. */
typedef struct {
    size_t class_index, count;
    size_t right_before, right_after;
} ClassLoss;

/* Those that lost most in the last assessment of all examples, worst first. */
bool judge_worst_classes(const Judge *judge, ClassLoss *worst, size_t room, size_t *count,
                         Error *error);
