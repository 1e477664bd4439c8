/* The state that the allocator's searches share. */
#pragma once

#include <math.h>

#include "plan/allocate_model.h"

#define UNSCORED ((Score){INFINITY, INFINITY})

typedef struct {
    uint8_t *offers;
    Score score;
} Choice;

/* A price for each resource, then the cost that no member should exceed for the worst latency. */
enum { CEILING = RESOURCES, TERMS };
typedef struct {
    double of[TERMS];
} Terms;

typedef struct {
    double saving;
    size_t member, offer;
} Move;

typedef struct {
    FleetModel model;
    const Member *members;
    size_t count;
    size_t helped; /* a member that stays put while the others make room, or SIZE_MAX */
    Choice best, current, trial;
    Outcome (*guesses)[MAX_OFFERS];
    double miss_cost;
    Terms terms;
    Move *moves;
    long scores_left;
} Allocator;

/* Scores the trial, keeps it if it is the best yet, and adopts it if it beats the current one. */
bool allocator_try(Allocator *allocator);

/* Guesses every offer's outcome, among the queues of the choice that was scored last. */
void allocator_guess(Allocator *allocator);

/* What offer `o` is guessed to cost member `m`, with what it pays for its load. */
double allocator_price(const Allocator *allocator, const Terms *terms, size_t m, size_t o);

void allocator_choose_by_price(Allocator *allocator);
