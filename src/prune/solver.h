/* Finds the sparse weights that best reproduce a layer's outputs, from the second moments of its
 * inputs. It alternates between a least-squares fit and the mask (ADMM), so every step is one
 * matrix product for all rows, and any pattern works. */
#pragma once

#include "prune/algebra.h"
#include "prune/mask.h"

/* Means over `samples` of products, with x a layer's inputs and y the outputs that it should give.
 */
typedef struct {
    float *inputs;  /* x x^T, depth by depth */
    float *targets; /* y x^T, laid out as the weights; null if y is what the weights give */
    size_t samples;
    double rounding; /* a variance below this may be no more than the sums' rounding */
} Covariance;

typedef struct {
    const Algebra *algebra;
    WeightMatrix weights;  /* the dense ones */
    Covariance covariance; /* which the solver overwrites */
} Regression;

/* Replaces the weights. */
bool solver_prune(Regression regression, Pattern pattern, double sparsity, Error *error);

typedef struct {
    const Pattern *patterns;
    const double *sparsities; /* rising */
    size_t pattern_count, sparsity_count;
    size_t kept_level;
} SurveyGrid;

/* A quicker, rougher solution at each point of the grid. It adds the squared errors to `errors`,
 * pattern by pattern, and leaves the weights of the first pattern at the kept level. */
bool solver_survey(Regression regression, const SurveyGrid *grid, double *errors, Error *error);
