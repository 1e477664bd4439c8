#include "data/scores.h"

#include <math.h>

#include "graph/number.h"

bool tensor_is_scores(const Tensor *tensor) {
    const Shape *shape = &tensor->shape;
    return type_is_real(tensor->type) && shape->rank >= 2 && shape->dims[1] >= 2 &&
           (size_t)shape->dims[1] == shape_count(shape);
}

Odds scores_odds(const Tensor *scores) {
    size_t count = shape_count(&scores->shape);
    Odds odds = {};
    for (size_t c = 1; c < count; c++)
        odds.top = tensor_real(scores, c) > tensor_real(scores, odds.top) ? c : odds.top;
    odds.peak = tensor_real(scores, odds.top);
    double least = odds.peak, sum = 0;
    for (size_t c = 0; c < count; c++) {
        double score = tensor_real(scores, c);
        least = fmin(least, score);
        sum += score;
        odds.exponentials += exp(score - odds.peak);
    }
    /* Scores that are not negative and add up to one have been through a softmax already. */
    odds.are_probabilities =
        least >= 0 && fabs(sum - 1) < (type_is_narrow(scores->type) ? 1e-2 : 1e-3);
    odds.is_valid = isfinite(odds.exponentials);
    return odds;
}

double odds_probability(const Odds *odds, double score) {
    return odds->are_probabilities ? score : exp(score - odds->peak) / odds->exponentials;
}
