#include "data/scores.h"

#include <math.h>

bool tensor_is_scores(const Tensor *tensor) {
    const Shape *shape = &tensor->shape;
    return tensor->type == CLEAVE_FLOAT32 && shape->rank >= 2 && shape->dims[1] >= 2 &&
           (size_t)shape->dims[1] == shape_count(shape);
}

Odds scores_odds(const Tensor *scores) {
    const float *values = scores->data;
    size_t count = shape_count(&scores->shape);
    Odds odds = {0};
    for (size_t c = 1; c < count; c++)
        odds.top = values[c] > values[odds.top] ? c : odds.top;
    odds.peak = values[odds.top];
    double least = odds.peak, sum = 0;
    for (size_t c = 0; c < count; c++) {
        least = fmin(least, values[c]);
        sum += values[c];
        odds.exponentials += exp(values[c] - odds.peak);
    }
    /* Scores that are not negative and add up to one have been through a softmax already. */
    odds.are_probabilities = least >= 0 && fabs(sum - 1) < 1e-3;
    odds.is_valid = isfinite(odds.exponentials);
    return odds;
}

double odds_probability(const Odds *odds, double score) {
    return odds->are_probabilities ? score : exp(score - odds->peak) / odds->exponentials;
}
