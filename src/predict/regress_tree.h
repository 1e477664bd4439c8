/* The regression tree (CART) behind DT, RF, AdaBoost and GBRT. */
#pragma once

#include "predict/regress_fit.h"

typedef struct Grower Grower;

typedef struct {
    size_t max_depth, min_leaf; /* min_leaf counts distinct samples */
    /* Optional. A leaf's value, in place of the mean of its targets. */
    double (*leaf_value)(const size_t *samples, size_t count, const void *context);
    const void *context;
} TreeRules;

/* Sorts the samples by each feature, once for all the trees that it adds to `fit`. */
Grower *grower_create(Fit *fit, const Dataset *data, TreeRules rules, Pool *pool, Error *error);

/* Appends a tree to the fit. Each sample counts as often as `draws` says, or once if that is null.
 * At least one is drawn. */
bool tree_grow(Grower *grower, const double *targets, const unsigned *draws, Error *error);

/* These are about the tree that was grown last. Each tree needs to be given its weight. */
double tree_predict(const Grower *grower, const double *features);
bool tree_set_weight(Grower *grower, double weight, Error *error);

/* The most trees that form_tree_median takes. */
enum { MAX_MEDIAN_TREES = 64 };
