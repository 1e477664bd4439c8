/* Takes many examples through a model one layer at a time, and keeps for each the tensors that
 * later layers still read. So a visit to every layer costs about one run of the model. */
#pragma once

#include "prune/feed.h"

/* What both models' processions share. A position is the number of the network's nodes that have
 * run. */
typedef struct {
    const Subject *subject;
    Feed *feed;
    size_t *made_at, *read_until; /* for each value: it is live from the one to the other */
    size_t *position_of;          /* for each node of the graph: just before it */
    const size_t *uses;           /* for each value */
    size_t *bytes_ahead;          /* for each position: one example's most, there or later */
} Trail;

bool trail_start(Trail *trail, Subject *subject, Feed *feed, Error *error);

typedef struct Traveller Traveller;

typedef struct {
    const Trail *trail;
    Model *model;
    Pool pool;
    Traveller *travellers;
    size_t capacity, position;
    IdList live;
    Runner *from_last, *from_start;
    IdList last_live;
    size_t last_position;
    Tensor *values; /* for each of the graph's */
} Procession;

bool procession_start(Procession *procession, const Trail *trail, Model *model, size_t capacity,
                      Error *error);
void procession_free(Procession *procession);

/* Sets where the next examples go: never back. */
bool procession_aim(Procession *procession, size_t position, Error *error);

/* Takes one there, from wherever it was left, and sets the live tensors in `values`. */
bool procession_take(Procession *procession, size_t example, Error *error);

/* Frees the runners, so that the model's weights may change. */
void procession_pause(Procession *procession);
