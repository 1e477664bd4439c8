/* Chooses how to send each tensor that crosses the link in the estimator's latest placement. */
#pragma once

#include "plan/prices.h"

typedef struct {
    const Estimator *estimator;
    size_t *coding_of; /* the answer: set only for the tensors that cross */
    size_t *trial;     /* scratch, as is the rest */
    Load *least_from;
    Estimate best, to_beat;
    size_t steps_left;
} CodingChooser;

bool codings_start(CodingChooser *chooser, const Estimator *estimator, Pool *pool, Error *error);

/* The cheapest at these prices. Returns the plan's whole load. */
Load codings_by_price(const CodingChooser *chooser, const Prices *prices, size_t *coding_of);

/* The best for the goal. It may stop early if they cannot match `rival`, which may be null. */
Estimate codings_choose(CodingChooser *chooser, const Estimate *rival);
