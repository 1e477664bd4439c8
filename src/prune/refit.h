/* Passes over the layers, in running order, that solve for each one's sparse weights. */
#pragma once

#include "prune/pace.h"
#include "prune/procession.h"
#include "prune/solver.h"

typedef struct {
    Subject *subject;
    Trail trail;
    Algebra algebra;
    Pace *pace;
    size_t memory; /* for the examples' tensors; layers with large ones get fewer examples */
} Refitter;

/* Prunes the sparse model from the dense weights. Each layer is fitted to give the dense model's
 * outputs from the inputs that it now gets, so it also makes up for the layers before it. */
bool refit_layers(Refitter *refitter, const Dose *doses, size_t examples, Error *error);

typedef struct {
    SurveyGrid grid;
    double *errors; /* for each layer, pattern and sparsity; zeroed */
    /* Or null. Called for each layer, while it alone is pruned, to the grid's kept level; or to
     * a higher one, if it has most of those zeros already. */
    bool (*probe)(void *state, size_t layer, size_t level, Error *error);
    void *state;
} Survey;

static inline double *survey_errors(const Survey *survey, size_t layer) {
    return survey->errors + layer * survey->grid.pattern_count * survey->grid.sparsity_count;
}

/* Finds each layer's own error at each sparsity, if all others were dense. With no examples, its
 * inputs are taken to be uncorrelated. */
bool refit_survey(Refitter *refitter, const Survey *whole, size_t examples, Error *error);

/* Sets the input means of the layers that have a bias of their own. */
bool refit_find_means(Refitter *refitter, size_t examples, Error *error);
