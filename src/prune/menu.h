/* Each layer's choices of sparsity and pattern, with the harm and the cost of each; and the best
 * choice for all layers together. */
#pragma once

#include "prune/judge.h"
#include "prune/refit.h"
#include "prune/timing.h"

/* The sparsities are whole percents. */
enum { MENU_LEVELS = 100, MOST_PATTERNS = 2 };

typedef struct {
    Subject *subject;
    const Target *target; /* the cost is its time; or null, and it is the weights that are left */
    Pattern patterns[MOST_PATTERNS];
    size_t pattern_count;
    /* For each layer, pattern and level. Harm is the distortion of the model's outputs, which is
     * taken to add up over the layers. */
    double *harms, *costs;
} Menu;

typedef struct {
    size_t fitting, probing;
} SurveyExamples;

/* Fills the tables. With no examples there is no judge, and the weights alone tell the harm. */
bool menu_write(Menu *menu, Refitter *refitter, Judge *judge, SurveyExamples examples,
                Error *error);

typedef enum { BOUND_COST, BOUND_HARM } Bound;

typedef struct {
    double harm, cost; /* the second as a share of the dense model's */
} Bill;

/* The doses that make the other least while one is within `limit`, or else as near as it gets. */
bool menu_order(const Menu *menu, Bound bound, double limit, Dose *doses, Bill *bill, Error *error);
