/* Searches for the offers that score best together. A small fleet is enumerated. In a larger one,
 * members choose for themselves at prices for the server and the link, and the prices are tuned;
 * then single members are moved. Only the model's full score ever accepts a choice. */
#include "plan/allocate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/sizes.h"
#include "plan/allocate_search.h"

/* Enumerating, or moving members, takes WORK / members scores, kept within these limits. */
enum { WORK = 100000, FEWEST_SCORES = 40, MOST_SCORES = 8192 };

static void copy_choice(const Allocator *allocator, Choice *to, const Choice *from) {
    memcpy(to->offers, from->offers, allocator->count);
    to->score = from->score;
}

bool allocator_try(Allocator *allocator) {
    Choice *trial = &allocator->trial;
    allocator->scores_left--;
    trial->score = fleet_model_score(&allocator->model, trial->offers);
    if (score_is_better(trial->score, allocator->best.score))
        copy_choice(allocator, &allocator->best, trial);
    /* A miss counts the same however near it is, which gives the search no slope to follow. */
    size_t helped = allocator->helped;
    if (helped != SIZE_MAX && allocator->members[helped].deadline_seconds > 0) {
        double kept =
            allocator->members[helped].deadline_seconds / allocator->model.seconds[helped];
        trial->score.missed += 10 * allocator->model.options[helped][0].priority * MAX(1 - kept, 0);
    }
    if (!score_is_better(trial->score, allocator->current.score))
        return false;
    copy_choice(allocator, &allocator->current, trial);
    return true;
}

static void enumerate(Allocator *allocator) {
    uint8_t *offers = memset(allocator->trial.offers, 0, allocator->count);
    for (size_t m = 0; m < allocator->count;) {
        allocator_try(allocator);
        for (m = 0; m < allocator->count && ++offers[m] == allocator->members[m].offer_count; m++)
            offers[m] = 0;
    }
}

static int compare_moves(const void *a, const void *b) {
    const Move *first = a, *second = b;
    if (first->saving != second->saving)
        return first->saving > second->saving ? -1 : 1;
    size_t x = first->member * MAX_OFFERS + first->offer;
    size_t y = second->member * MAX_OFFERS + second->offer;
    return (x > y) - (x < y);
}

/* Tries moves, the most promising first, in batches that grow while they succeed. */
static bool move_members(Allocator *allocator) {
    const uint8_t *current = allocator->current.offers;
    Move *moves = allocator->moves;
    size_t count = 0;
    for (size_t m = 0; m < allocator->count; m++) {
        double now = allocator_price(allocator, &allocator->terms, m, current[m]);
        for (size_t o = 0; m != allocator->helped && o < allocator->members[m].offer_count; o++)
            if (o != current[m])
                moves[count++] =
                    (Move){now - allocator_price(allocator, &allocator->terms, m, o), m, o};
    }
    qsort(moves, count, sizeof *moves, compare_moves);
    bool improved = false;
    for (size_t next = 0, batch = 1; next < count && allocator->scores_left > 0;) {
        copy_choice(allocator, &allocator->trial, &allocator->current);
        for (size_t i = MIN(next + batch, count); i-- > next;)
            allocator->trial.offers[moves[i].member] = (uint8_t)moves[i].offer;
        bool adopted = allocator_try(allocator);
        next += adopted || batch == 1 ? batch : 0;
        batch = adopted ? 2 * batch : (batch + 1) / 2;
        improved |= adopted;
    }
    return improved;
}

static uint8_t lightest_offer(const Allocator *allocator, size_t m, double server_part) {
    double least = INFINITY;
    uint8_t lightest = 0;
    for (size_t o = 0; o < allocator->members[m].offer_count; o++) {
        const Demand *on = allocator->model.options[m][o].on;
        double load = server_part * on[SERVER].load + (1 - server_part) * on[LINK].load;
        lightest = load < least ? (uint8_t)o : lightest;
        least = MIN(load, least);
    }
    return lightest;
}

/* Forces a few members elsewhere, and returns one of them. Often it also clears others out of the
 * way, since a deadline may be met only if many make room at once. */
static size_t shake(Allocator *allocator, Random *random) {
    uint8_t *offers = allocator->trial.offers;
    double cleared = 2 * random_fraction(random) - 0.5, server_part = random_fraction(random);
    for (size_t m = 0; m < allocator->count; m++)
        if (random_fraction(random) < cleared)
            offers[m] = lightest_offer(allocator, m, server_part);
    size_t m = 0;
    for (size_t forced = 1 + random_below(random, 3); forced > 0; forced--) {
        m = random_below(random, allocator->count);
        size_t count = allocator->members[m].offer_count;
        offers[m] = (uint8_t)((offers[m] + 1 + random_below(random, count - 1)) % count);
    }
    return m;
}

static void descend(Allocator *allocator, size_t helped) {
    allocator->helped = helped;
    allocator->current.score = UNSCORED;
    allocator_try(allocator);
    allocator_guess(allocator);
    while (allocator->scores_left > 0 && move_members(allocator))
        continue;
    copy_choice(allocator, &allocator->trial, &allocator->current);
}

static void improve(Allocator *allocator, long scores) {
    Random random = {};
    allocator->scores_left = scores;
    copy_choice(allocator, &allocator->trial, &allocator->best);
    descend(allocator, SIZE_MAX);
    while (allocator->scores_left > 0) {
        /* The other half of the time, it wanders on from where the last descent ended. */
        if (random_below(&random, 2))
            copy_choice(allocator, &allocator->trial, &allocator->best);
        descend(allocator, shake(allocator, &random));
        descend(allocator, SIZE_MAX);
    }
}

static void search(Allocator *allocator, const Grant *now) {
    size_t combinations = 1;
    for (size_t m = 0; m < allocator->count; m++)
        combinations = multiply_sizes(combinations, allocator->members[m].offer_count);
    allocator->best.score = allocator->current.score = UNSCORED;
    size_t scores = CLAMP(WORK / MAX(allocator->count, 1), FEWEST_SCORES, MOST_SCORES);
    if (combinations <= scores) {
        enumerate(allocator);
        return;
    }
    allocator_choose_by_price(allocator);
    /* The rival: nobody changes, and new members follow the prices. */
    for (size_t m = 0; m < allocator->count; m++)
        allocator->trial.offers[m] = now[m].offer < allocator->members[m].offer_count
                                         ? (uint8_t)now[m].offer
                                         : allocator->best.offers[m];
    allocator_try(allocator);
    improve(allocator, (long)scores);
}

bool fleet_allocate(Grant *grants, const Fleet *fleet, Error *error) {
    size_t count = fleet->member_count;
    if (!(fleet->link_rate > 0))
        return INVALID(error, "the link's rate must be above zero");
    for (size_t m = 0; m < count; m++)
        if (fleet->members[m].offer_count < 1 || fleet->members[m].offer_count > MAX_OFFERS)
            return INVALID(error, "device %zu makes %zu offers, not 1 to %d", m,
                           fleet->members[m].offer_count, MAX_OFFERS);
    if (count == 0)
        return true;
    Pool pool = {};
    Allocator allocator = {.members = fleet->members, .count = count, .helped = SIZE_MAX};
    bool ok = fleet_model_start(&allocator.model, fleet, grants, &pool, error) &&
              (allocator.best.offers = POOL_NEW(&pool, uint8_t, count, error)) &&
              (allocator.current.offers = POOL_NEW(&pool, uint8_t, count, error)) &&
              (allocator.trial.offers = POOL_NEW(&pool, uint8_t, count, error)) &&
              (allocator.guesses = pool_array(&pool, count, sizeof *allocator.guesses, error)) &&
              (allocator.moves = POOL_NEW(&pool, Move, count * MAX_OFFERS, error));
    if (ok) {
        search(&allocator, grants);
        fleet_model_grant(&allocator.model, allocator.best.offers, grants);
    }
    pool_free(&pool);
    return ok;
}
