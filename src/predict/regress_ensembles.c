/* DT, RF, AdaBoost and GBRT: what each tree is grown on, and how much it counts. */
#include <stdlib.h>
#include <string.h>

#include "predict/regress_tree.h"

enum { FOREST_TREES = 40, ADABOOST_TREES = 40, GBRT_TREES = 300 };
static_assert((int)ADABOOST_TREES <= (int)MAX_MEDIAN_TREES, "AdaBoost predicts a median");

static const TreeRules DT_RULES = {.max_depth = 16, .min_leaf = 3};
static const TreeRules FOREST_RULES = {.max_depth = 16, .min_leaf = 2};
static const TreeRules ADABOOST_RULES = {.max_depth = 8, .min_leaf = 1};
static const TreeRules GBRT_RULES = {.max_depth = 4, .min_leaf = 3};
static const double GBRT_RATE = 0.05, GBRT_DRAWN_SHARE = 0.7, HUBER_QUANTILE = 0.9;

bool fit_dt(Fit *fit, const Dataset *data, Pool *scratch, Error *error) {
    Grower *grower = grower_create(fit, data, DT_RULES, scratch, error);
    return grower && tree_grow(grower, data->targets, nullptr, error) &&
           tree_set_weight(grower, 1, error);
}

bool fit_rf(Fit *fit, const Dataset *data, Pool *scratch, Error *error) {
    Grower *grower = grower_create(fit, data, FOREST_RULES, scratch, error);
    unsigned *draws = POOL_NEW(scratch, unsigned, data->count, error);
    Random random = {};
    bool ok = grower && draws;
    for (int tree = 0; ok && tree < FOREST_TREES; tree++) {
        memset(draws, 0, data->count * sizeof *draws);
        for (size_t i = 0; i < data->count; i++)
            draws[random_below(&random, data->count)]++;
        ok = tree_grow(grower, data->targets, draws, error) &&
             tree_set_weight(grower, 1.0 / FOREST_TREES, error);
    }
    return ok;
}

/* Draws `count` times with replacement. Returns the sum of the chances. */
static double draw_by_chance(unsigned *draws, const double *chances, double *running_sums,
                             size_t count, Random *random) {
    double total = 0;
    for (size_t i = 0; i < count; i++)
        running_sums[i] = total += chances[i];
    memset(draws, 0, count * sizeof *draws);
    for (size_t i = 0; i < count; i++) {
        double point = total * random_fraction(random);
        size_t low = 0, high = count - 1;
        while (low < high) {
            size_t middle = (low + high) / 2;
            if (running_sums[middle] > point)
                high = middle;
            else
                low = middle + 1;
        }
        draws[low]++;
    }
    return total;
}

/* The last tree's error on each sample, as a share of its largest. */
static void measure_losses(double *losses, const Grower *grower, const Dataset *data) {
    double largest = 0;
    for (size_t i = 0; i < data->count; i++) {
        losses[i] = fabs(tree_predict(grower, dataset_row(data, i)) - data->targets[i]);
        largest = fmax(largest, losses[i]);
    }
    for (size_t i = 0; largest > 0 && i < data->count; i++)
        losses[i] /= largest;
}

/* Drucker's AdaBoost.R2, with the linear loss. */
bool fit_adaboost(Fit *fit, const Dataset *data, Pool *scratch, Error *error) {
    size_t count = data->count;
    Grower *grower = grower_create(fit, data, ADABOOST_RULES, scratch, error);
    unsigned *draws = POOL_NEW(scratch, unsigned, count, error);
    double *chances = POOL_NEW(scratch, double, 3 * count, error);
    if (!grower || !draws || !chances)
        return false;
    double *running_sums = chances + count, *losses = running_sums + count;
    for (size_t i = 0; i < count; i++)
        chances[i] = 1;
    Random random = {};
    for (int tree = 0; tree < ADABOOST_TREES; tree++) {
        double total = draw_by_chance(draws, chances, running_sums, count, &random);
        if (!tree_grow(grower, data->targets, draws, error))
            return false;
        measure_losses(losses, grower, data);
        double loss = dot_product(losses, chances, count) / total;
        /* A perfect tree leaves nothing to learn, and one no better than chance has no say. */
        if (loss <= 0 || loss >= 0.5)
            return tree_set_weight(grower, loss <= 0 || tree == 0, error);
        double odds = loss / (1 - loss);
        if (!tree_set_weight(grower, -log(odds), error))
            return false;
        for (size_t i = 0; i < count; i++)
            chances[i] *= pow(odds, 1 - losses[i]) / total;
    }
    return true;
}

static int compare_numbers(const void *first, const void *second) {
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

/* Sorts the numbers. */
static double quantile(double *numbers, size_t count, double share) {
    qsort(numbers, count, sizeof *numbers, compare_numbers);
    double place = share * (double)(count - 1);
    return (numbers[(size_t)floor(place)] + numbers[(size_t)ceil(place)]) / 2;
}

typedef struct {
    double *residuals, *spare;
    double limit; /* a residual counts for no more than this */
} Huber;

/* One step from the median towards the least Huber loss. */
static double huber_leaf(const size_t *samples, size_t count, const void *context) {
    const Huber *huber = context;
    for (size_t i = 0; i < count; i++)
        huber->spare[i] = huber->residuals[samples[i]];
    double median = quantile(huber->spare, count, 0.5), sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += CLAMP(huber->spare[i] - median, -huber->limit, huber->limit);
    return median + sum / (double)count;
}

/* Friedman's stochastic gradient boosting, with Huber's loss so that outliers bend it little. */
bool fit_gbrt(Fit *fit, const Dataset *data, Pool *scratch, Error *error) {
    size_t count = data->count, drawn = MAX((size_t)(GBRT_DRAWN_SHARE * (double)count), 1);
    Huber huber = {pool_copy(scratch, data->targets, count * sizeof(double), error),
                   POOL_NEW(scratch, double, count, error)};
    TreeRules rules = {GBRT_RULES.max_depth, GBRT_RULES.min_leaf, huber_leaf, &huber};
    Grower *grower = grower_create(fit, data, rules, scratch, error);
    unsigned *draws = POOL_NEW(scratch, unsigned, count, error);
    size_t *order = POOL_NEW(scratch, size_t, count, error);
    double *clipped = POOL_NEW(scratch, double, count, error);
    if (!huber.residuals || !huber.spare || !grower || !draws || !order || !clipped)
        return false;
    Random random = {};
    for (int tree = 0; tree < GBRT_TREES; tree++) {
        random_order(&random, order, count);
        for (size_t i = 0; i < count; i++) {
            draws[order[i]] = i < drawn;
            huber.spare[i] = fabs(huber.residuals[order[i]]);
        }
        huber.limit = quantile(huber.spare, drawn, HUBER_QUANTILE);
        for (size_t i = 0; i < count; i++)
            clipped[i] = CLAMP(huber.residuals[i], -huber.limit, huber.limit);
        if (!tree_grow(grower, clipped, draws, error) || !tree_set_weight(grower, GBRT_RATE, error))
            return false;
        for (size_t i = 0; i < count; i++)
            huber.residuals[i] -= GBRT_RATE * tree_predict(grower, dataset_row(data, i));
    }
    return true;
}
