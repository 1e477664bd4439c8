/* A classifier's output, and the probabilities that it stands for. */
#pragma once

#include "graph/tensor.h"

/* One row with a float for each of two or more classes. */
bool tensor_is_scores(const Tensor *tensor);

typedef struct {
    size_t top; /* the first class with the greatest score */
    double peak, exponentials;
    bool are_probabilities;
    bool is_valid; /* no score is NaN, and the peak is finite */
} Odds;

Odds scores_odds(const Tensor *scores);
double odds_probability(const Odds *odds, double score);
