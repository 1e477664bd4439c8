#include "predict/regress_tree.h"

#include <stdlib.h>
#include <string.h>

/* ROOTS and WEIGHTS have an entry for each tree, and the others for each node. A node's left child
 * follows it, and its right child is SKIPS further on. A leaf skips 0. VALUES holds a leaf's
 * prediction, or else the largest value of the feature that goes left. */
enum { ROOTS, WEIGHTS, FEATURES, SKIPS, VALUES };

struct Grower {
    Fit *fit;
    const Dataset *data;
    TreeRules rules;
    Random random;
    size_t *sorted; /* for each feature: all samples in its order */
    size_t *orders; /* the same for the drawn ones, with each node's together */
    size_t *spare;
    bool *goes_left;
    double *weights, *weighted_targets;
};

typedef struct {
    double weight, sum;
} Totals;

typedef struct {
    size_t feature, left_count;
    double threshold, gain;
} Split;

static double feature_of(const Dataset *data, size_t sample, size_t feature) {
    return dataset_row(data, sample)[feature];
}

typedef struct {
    double value;
    size_t index;
} SortKey;

static int compare_keys(const void *first, const void *second) {
    const SortKey *a = first, *b = second;
    if (a->value != b->value)
        return a->value < b->value ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

Grower *grower_create(Fit *fit, const Dataset *data, TreeRules rules, Pool *pool, Error *error) {
    size_t count = data->count;
    Grower *grower = POOL_NEW(pool, Grower, 1, error);
    SortKey *keys = POOL_NEW(pool, SortKey, count, error);
    if (!grower || !keys)
        return nullptr;
    *grower = (Grower){fit,
                       data,
                       rules,
                       .random = {1},
                       .sorted = POOL_NEW(pool, size_t, count * data->width, error),
                       .orders = POOL_NEW(pool, size_t, count * data->width, error),
                       .spare = POOL_NEW(pool, size_t, count, error),
                       .goes_left = POOL_NEW(pool, bool, count, error),
                       .weights = POOL_NEW(pool, double, count, error),
                       .weighted_targets = POOL_NEW(pool, double, count, error)};
    if (!grower->sorted || !grower->orders || !grower->spare || !grower->goes_left ||
        !grower->weights || !grower->weighted_targets)
        return nullptr;
    for (size_t f = 0; f < data->width; f++) {
        for (size_t i = 0; i < count; i++)
            keys[i] = (SortKey){feature_of(data, i, f), i};
        qsort(keys, count, sizeof *keys, compare_keys);
        for (size_t i = 0; i < count; i++)
            grower->sorted[f * count + i] = keys[i].index;
    }
    return grower;
}

static size_t *samples_by(const Grower *grower, size_t feature, Range node) {
    return grower->orders + feature * grower->data->count + node.begin;
}

static void add_sample(Totals *totals, const Grower *grower, size_t sample) {
    totals->weight += grower->weights[sample];
    totals->sum += grower->weighted_targets[sample];
}

/* The gain is the fall in the sum of squared errors. */
static void improve_split(Split *best, const Grower *grower, size_t feature, Range node,
                          Totals all) {
    /* Closer values would not stay apart once the threshold is rounded for storing. */
    const double least_gap = 2 / COARSE, mean = all.sum / all.weight;
    const size_t *samples = samples_by(grower, feature, node);
    size_t count = range_size(node), min_leaf = grower->rules.min_leaf;
    Totals left = {};
    for (size_t taken = 1; taken + min_leaf <= count; taken++) {
        add_sample(&left, grower, samples[taken - 1]);
        double excess = left.sum - mean * left.weight;
        double gain = excess * excess * all.weight / (left.weight * (all.weight - left.weight));
        if (gain <= best->gain || taken < min_leaf)
            continue;
        double below = feature_of(grower->data, samples[taken - 1], feature);
        double above = feature_of(grower->data, samples[taken], feature);
        if (above - below > least_gap)
            *best = (Split){feature, taken, (below + above) / 2, gain * (1 + 1e-9)};
    }
}

/* Features often tie. The first wins, whatever the rounding, so a random order varies the trees. */
static Split choose_split(Grower *grower, Range node, Totals all) {
    Split best = {.gain = 1e-12};
    size_t features[MAX_FEATURES], width = grower->data->width;
    random_order(&grower->random, features, width);
    for (size_t i = 0; i < width; i++)
        improve_split(&best, grower, features[i], node, all);
    return best;
}

/* Keeps each side sorted. It writes to both, since a branch would be unpredictable. */
static void partition(const Grower *grower, Range node, Split split) {
    size_t count = range_size(node);
    for (size_t i = 0; i < count; i++)
        grower->goes_left[samples_by(grower, split.feature, node)[i]] = i < split.left_count;
    for (size_t f = 0; f < grower->data->width; f++) {
        size_t *samples = samples_by(grower, f, node), left = 0;
        for (size_t i = 0; i < count; i++) {
            size_t sample = samples[i];
            samples[left] = grower->spare[i - left] = sample;
            left += grower->goes_left[sample];
        }
        memcpy(samples + left, grower->spare, (count - left) * sizeof *samples);
    }
}

static bool append_node(Fit *fit, size_t feature, double value, Error *error) {
    return fit_append(fit, FEATURES, &(double){(double)feature}, 1, error) &&
           fit_append(fit, SKIPS, &(double){}, 1, error) &&
           fit_append(fit, VALUES, &value, 1, error);
}

static bool grow_node(Grower *grower, Range node, size_t depth, Error *error) {
    Fit *fit = grower->fit;
    const TreeRules *rules = &grower->rules;
    const size_t *samples = samples_by(grower, 0, node);
    Totals all = {};
    for (size_t i = 0; i < range_size(node); i++)
        add_sample(&all, grower, samples[i]);
    Split split = depth < rules->max_depth ? choose_split(grower, node, all) : (Split){};
    if (split.left_count == 0) {
        double value = rules->leaf_value
                           ? rules->leaf_value(samples, range_size(node), rules->context)
                           : all.sum / all.weight;
        return append_node(fit, 0, value, error);
    }
    partition(grower, node, split);
    size_t index = fit_length(fit, SKIPS), middle = node.begin + split.left_count;
    if (!append_node(fit, split.feature, split.threshold, error) ||
        !grow_node(grower, (Range){node.begin, middle}, depth + 1, error))
        return false;
    fit_list(fit, SKIPS)[index] = (double)(fit_length(fit, SKIPS) - index);
    return grow_node(grower, (Range){middle, node.end}, depth + 1, error);
}

bool tree_grow(Grower *grower, const double *targets, const unsigned *draws, Error *error) {
    size_t count = grower->data->count, drawn = 0;
    for (size_t i = 0; i < count; i++) {
        grower->weights[i] = draws ? draws[i] : 1;
        grower->weighted_targets[i] = grower->weights[i] * targets[i];
    }
    for (size_t f = 0; f < grower->data->width; f++) {
        drawn = 0;
        for (size_t i = 0; i < count; i++) {
            size_t sample = grower->orders[f * count + drawn] = grower->sorted[f * count + i];
            drawn += grower->weights[sample] > 0;
        }
    }
    double root = (double)fit_length(grower->fit, SKIPS);
    return fit_append(grower->fit, ROOTS, &root, 1, error) &&
           grow_node(grower, (Range){0, drawn}, 0, error);
}

bool tree_set_weight(Grower *grower, double weight, Error *error) {
    return fit_append(grower->fit, WEIGHTS, &weight, 1, error);
}

static double descend(const Fit *fit, size_t tree, const double *features) {
    const double *tested = fit_list(fit, FEATURES), *skips = fit_list(fit, SKIPS);
    const double *values = fit_list(fit, VALUES);
    ptrdiff_t node = (ptrdiff_t)fit_list(fit, ROOTS)[tree];
    while (skips[node] > 0)
        node += features[(ptrdiff_t)tested[node]] <= values[node] ? 1 : (ptrdiff_t)skips[node];
    return values[node];
}

double tree_predict(const Grower *grower, const double *features) {
    return descend(grower->fit, fit_length(grower->fit, ROOTS) - 1, features);
}

static bool is_index(double number, size_t count) { return number >= 0 && number < (double)count; }

/* Every step leads forwards, so no walk is a cycle. */
static bool check_trees(const Fit *fit, Error *error) {
    size_t trees = fit_length(fit, ROOTS), nodes = fit_length(fit, SKIPS);
    if (trees == 0)
        return INVALID(error, "'roots' is empty");
    if (!fit_expect_length(fit, &form_tree_sum, WEIGHTS, trees, error) ||
        !fit_expect_length(fit, &form_tree_sum, FEATURES, nodes, error) ||
        !fit_expect_length(fit, &form_tree_sum, VALUES, nodes, error))
        return false;
    for (size_t tree = 0; tree < trees; tree++)
        if (!is_index(fit_list(fit, ROOTS)[tree], nodes))
            return INVALID(error, "the root of tree %zu is not a node", tree);
    for (size_t node = 0; node < nodes; node++) {
        if (!is_index(fit_list(fit, FEATURES)[node], fit->width))
            return INVALID(error, "node %zu tests a feature that does not exist", node);
        if (!is_index(fit_list(fit, SKIPS)[node], nodes - node))
            return INVALID(error, "the child of node %zu is not a later node", node);
    }
    return true;
}

static double predict_sum(const Fit *fit, const double *features) {
    double sum = 0;
    for (size_t tree = 0; tree < fit_length(fit, ROOTS); tree++)
        sum += fit_list(fit, WEIGHTS)[tree] * descend(fit, tree, features);
    return sum;
}

static bool check_median(const Fit *fit, Error *error) {
    return check_trees(fit, error) &&
           (fit_length(fit, ROOTS) <= MAX_MEDIAN_TREES ||
            INVALID(error, "'roots' has more than %d trees", MAX_MEDIAN_TREES));
}

/* The least prediction that has half of the weight at or below it. */
static double predict_median(const Fit *fit, const double *features) {
    const double *weights = fit_list(fit, WEIGHTS);
    size_t trees = fit_length(fit, ROOTS);
    SortKey votes[MAX_MEDIAN_TREES] = {{}};
    double remaining = 0;
    for (size_t tree = 0; tree < trees; tree++) {
        votes[tree] = (SortKey){descend(fit, tree, features), tree};
        remaining += weights[tree] / 2;
    }
    qsort(votes, trees, sizeof *votes, compare_keys);
    size_t place = 0;
    while (place + 1 < trees && (remaining -= weights[votes[place].index]) > 0)
        place++;
    return votes[place].value;
}

#define TREE_LISTS                                                                                 \
    {                                                                                              \
        [ROOTS] = {"roots", WHOLE}, [WEIGHTS] = {"weights", FINE},                                 \
        [FEATURES] = {"features", WHOLE}, [SKIPS] = {"skips", WHOLE}, [VALUES] = {                 \
            "values",                                                                              \
            COARSE                                                                                 \
        }                                                                                          \
    }

const Form form_tree_sum = {TREE_LISTS, check_trees, predict_sum};
const Form form_tree_median = {TREE_LISTS, check_median, predict_median};
