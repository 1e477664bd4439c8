/* Plans the arena: each slot takes the lowest gap that is free for as long as it lives, which keeps
 * the memory in use small enough to stay in the cache. */
#include "engine/schedule.h"

typedef struct {
    size_t begin, end, last_step;
} Lease;

typedef struct {
    Schedule *schedule;
    size_t *last_step; /* for each slot */
    Lease *leases;     /* those that are running, by address */
    size_t lease_count;
} Planner;

static void note_uses(size_t *last_step, IdList slots, size_t step) {
    for (size_t i = 0; i < slots.count; i++)
        if (slots.ids[i] != NONE)
            last_step[slots.ids[i]] = step;
}

static void end_leases(Planner *planner, size_t step) {
    size_t kept = 0;
    for (size_t i = 0; i < planner->lease_count; i++)
        if (planner->leases[i].last_step >= step)
            planner->leases[kept++] = planner->leases[i];
    planner->lease_count = kept;
}

static void take_first_gap(Planner *planner, int id) {
    Slot *slot = &planner->schedule->slots[id];
    size_t bytes = round_up(CLAMP(slot->bytes, 1, MEMORY_LIMIT), CACHE_LINE), at = 0;
    for (; at < planner->lease_count && planner->leases[at].begin - slot->offset < bytes; at++)
        slot->offset = planner->leases[at].end;
    memmove(planner->leases + at + 1, planner->leases + at,
            (planner->lease_count++ - at) * sizeof(Lease));
    planner->leases[at] =
        (Lease){slot->offset, add_sizes(slot->offset, bytes), planner->last_step[id]};
    planner->schedule->arena_bytes = MAX(planner->schedule->arena_bytes, planner->leases[at].end);
}

/* The input that the step's result may overwrite, or NONE. */
static int overwritable(const Planner *planner, size_t index) {
    const Step *step = &planner->schedule->steps[index];
    const Layer *layer = step->layer;
    bool in_place =
        layer->op->works_in_place && shape_equal(&layer->inputs[0]->shape, &layer->outputs->shape);
    if (!in_place && !layer->epilogue.has_residual)
        return NONE;
    int id = step->inputs.ids[in_place ? 0 : layer->input_count];
    size_t reads = 0;
    for (size_t i = 0; i < step->inputs.count; i++)
        reads += step->inputs.ids[i] == id;
    bool is_free =
        planner->schedule->slots[id].kind == SLOT_ARENA && planner->last_step[id] == index;
    return is_free && reads == 1 ? id : NONE;
}

static void take_over(Planner *planner, int id, int previous) {
    Slot *slots = planner->schedule->slots;
    slots[id].offset = slots[previous].offset;
    for (size_t i = 0; i < planner->lease_count; i++)
        if (planner->leases[i].begin == slots[id].offset)
            planner->leases[i].last_step = planner->last_step[id];
}

bool schedule_plan_arena(Schedule *schedule, Error *error) {
    Pool pool = {0};
    Planner planner = {schedule, POOL_NEW(&pool, size_t, schedule->slot_count, error),
                       POOL_NEW(&pool, Lease, schedule->slot_count, error)};
    bool ok = planner.last_step && planner.leases;
    for (size_t s = 0; ok && s < schedule->step_count; s++) {
        note_uses(planner.last_step, schedule->steps[s].outputs, s);
        note_uses(planner.last_step, schedule->steps[s].inputs, s);
    }
    if (ok)
        note_uses(planner.last_step, schedule->outputs, schedule->step_count);
    for (size_t s = 0; ok && s < schedule->step_count; s++) {
        IdList outputs = schedule->steps[s].outputs;
        int previous = overwritable(&planner, s);
        end_leases(&planner, s);
        if (previous != NONE)
            take_over(&planner, outputs.ids[0], previous);
        for (size_t i = previous != NONE; i < outputs.count; i++)
            if (outputs.ids[i] != NONE)
                take_first_gap(&planner, outputs.ids[i]);
    }
    pool_free(&pool);
    return ok;
}
