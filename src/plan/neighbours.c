/* Local search, for what prices cannot express. Its choices are pseudo-random from a fixed seed, so
 * a problem always gets the same plan. */
#include <string.h>

#include "plan/search.h"

enum {
    PATIENCE_PER_LAYER = 6,
    SHAKE_MOVES = 4,
    MOST_ENUMERATED_LAYERS = 20,
    SEEN_SLOTS = 8192,
    PERSISTENCE = 8,
    REPEATS_PER_TRIAL = 6 /* how much cheaper it is to skip a proposal than to score it */
};

typedef struct {
    Search *search;
    uint64_t random;
    uint8_t *sides; /* where the walk stands */
    uint32_t *seen;
} Walk;

static uint64_t scramble(uint64_t bits) {
    return bits * 6364136223846793005U + 1442695040888963407U;
}

static size_t pick(Walk *walk, size_t count) {
    walk->random = scramble(walk->random);
    return (size_t)((walk->random >> 32) * count >> 32);
}

/* Short lengths are the likeliest, but any can come up. */
static size_t pick_length(Walk *walk, size_t limit) {
    size_t scale = 1;
    while (scale < limit && pick(walk, 3) > 0)
        scale *= 2;
    return 1 + pick(walk, MIN(scale, limit));
}

static void set_run(Walk *walk, size_t from, bool forwards, uint8_t side) {
    size_t length =
        pick_length(walk, forwards ? walk->search->problem->layer_count - from : from + 1);
    memset(walk->search->sides + (forwards ? from : from + 1 - length), side, length);
}

/* Moves the next place where the sides change, or an end of the network, either way. */
static void shift_boundary(Walk *walk) {
    const uint8_t *sides = walk->search->sides;
    size_t count = walk->search->problem->layer_count, layer = pick(walk, count);
    bool forwards = pick(walk, 2);
    size_t last = forwards ? 0 : count - 1, step = forwards ? SIZE_MAX : 1;
    while (layer != last && sides[layer + step] == sides[layer])
        layer += step;
    set_run(walk, layer, forwards, !sides[layer]);
}

/* A tensor stops crossing only when its writer and all its readers move together. */
static void gather_tensor(Walk *walk) {
    const Problem *problem = walk->search->problem;
    if (problem->tensor_count == 0)
        return;
    const PlanTensor *tensor = &problem->tensors[pick(walk, problem->tensor_count)];
    uint8_t side = (uint8_t)pick(walk, 2);
    if (tensor->writer != NONE)
        walk->search->sides[tensor->writer] = side;
    for (size_t r = 0; r < tensor->readers.count; r++)
        walk->search->sides[tensor->readers.ids[r]] = side;
}

static void move(Walk *walk) {
    uint8_t *sides = walk->search->sides;
    size_t layer = pick(walk, walk->search->problem->layer_count);
    switch (pick(walk, 5)) {
    case 0: sides[layer] = !sides[layer]; break;
    case 1: set_run(walk, layer, pick(walk, 2), !sides[layer]); break;
    case 2: gather_tensor(walk); break;
    default: shift_boundary(walk);
    }
}

/* Remembers the proposal by its hash. A collision costs only a missed or a repeated trial. */
static bool is_new(Walk *walk) {
    const Search *search = walk->search;
    size_t count = search->problem->layer_count;
    uint64_t hash = 1;
    for (size_t i = 0; i < count; i += sizeof hash) {
        uint64_t sides = 0;
        for (size_t k = i; k < MIN(i + sizeof hash, count); k++)
            sides = sides << 1 | (search->sides[k] && !search->problem->layers[k].stays_on_device);
        hash = scramble(hash ^ sides);
        hash ^= hash >> 32;
    }
    uint32_t *slot = &walk->seen[hash % SEEN_SLOTS], tag = (uint32_t)(hash >> 32);
    bool was_seen = *slot == tag;
    *slot = tag;
    return !was_seen;
}

static void walk_from_best(Walk *walk, size_t trials) {
    Search *search = walk->search;
    size_t count = search->problem->layer_count, failures = 0, spent = 0;
    Estimate current = search->best;
    memcpy(walk->sides, search->best_sides, count);
    /* To fail is worse than to be slow, so it looks longer while it has no feasible plan. */
    while (spent++ < trials * REPEATS_PER_TRIAL * (search->best.is_feasible ? 1 : PERSISTENCE)) {
        bool shakes = failures++ > PATIENCE_PER_LAYER * count;
        memcpy(search->sides, shakes && pick(walk, 2) ? search->best_sides : walk->sides, count);
        /* Under a limit, one layer can often move only if another moves the other way. */
        for (size_t moves = shakes ? SHAKE_MOVES : 1 + pick(walk, 2); moves > 0; moves--)
            move(walk);
        if (!is_new(walk))
            continue;
        spent += REPEATS_PER_TRIAL - 1;
        Estimate estimate = search_try(search, shakes ? nullptr : &current);
        if (shakes || estimate_compare(&estimate, &current, &search->problem->goal) < 0) {
            current = estimate;
            memcpy(walk->sides, search->sides, count);
            failures = 0;
        }
    }
}

static void try_every_plan(Search *search) {
    size_t count = search->problem->layer_count;
    for (size_t plan = 1; plan < (size_t)1 << count; plan++) {
        for (size_t i = 0; i < count; i++)
            search->sides[i] = plan >> i & 1;
        search_try(search, &search->best);
    }
}

bool propose_neighbours(Search *search, size_t trials, Error *error) {
    size_t count = search->problem->layer_count;
    if (count <= MOST_ENUMERATED_LAYERS && (size_t)1 << count <= trials) {
        try_every_plan(search);
        return true;
    }
    Pool pool = {};
    Walk walk = {.search = search};
    bool ok = (walk.sides = POOL_NEW(&pool, uint8_t, count, error)) &&
              (walk.seen = POOL_NEW(&pool, uint32_t, SEEN_SLOTS, error));
    if (ok)
        walk_from_best(&walk, trials);
    pool_free(&pool);
    return ok;
}
