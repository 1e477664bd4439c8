/* Plans the arena: each slot takes the lowest gap that is free for as long as it lives, which keeps
 * the memory in use small enough to stay in the cache.
 *
 * Each thread's strips have a region to themselves, and so has its scratch memory. Regions are far
 * apart, or else one core's prefetcher would keep taking the lines that another is writing. */
#include "engine/schedule.h"

enum { REGION_GAP = 256 << 10 };

typedef struct {
    size_t begin, end, last_use;
} Lease;

/* Plans one region. Time counts two for each step, so that there is a moment after it. */
typedef struct {
    Schedule *schedule;
    size_t *last_use; /* for each slot */
    Lease *leases;    /* those that are running, by address */
    size_t lease_count, start;
    int thread;
} Planner;

static void note_uses(const Planner *planner, IdList slots, int thread, size_t now,
                      size_t batch_end) {
    for (size_t i = 0; i < slots.count; i++) {
        int id = slots.ids[i];
        /* Another thread may read it at any time until the batch ends. */
        if (id != NONE)
            planner->last_use[id] =
                MAX(planner->last_use[id],
                    planner->schedule->slots[id].thread == thread ? now : batch_end);
    }
}

static void find_last_uses(const Planner *planner) {
    const Schedule *schedule = planner->schedule;
    for (size_t s = 0, end = 0; s < schedule->step_count; s++) {
        const Step *step = &schedule->steps[s];
        end = s < end ? end : schedule_batch_end(schedule, s);
        note_uses(planner, step->outputs, step->thread, 2 * s, 2 * end - 1);
        note_uses(planner, step->inputs, step->thread, 2 * s, 2 * end - 1);
    }
    note_uses(planner, schedule->outputs, NONE, SIZE_MAX, SIZE_MAX);
}

static void end_leases(Planner *planner, size_t now) {
    size_t kept = 0;
    for (size_t i = 0; i < planner->lease_count; i++)
        if (planner->leases[i].last_use >= now)
            planner->leases[kept++] = planner->leases[i];
    planner->lease_count = kept;
}

static void take_first_gap(Planner *planner, int id) {
    Slot *slot = &planner->schedule->slots[id];
    size_t bytes = round_up(CLAMP(slot->bytes, 1, MEMORY_LIMIT), CACHE_LINE), at = 0;
    slot->offset = planner->start;
    for (; at < planner->lease_count && planner->leases[at].begin - slot->offset < bytes; at++)
        slot->offset = planner->leases[at].end;
    memmove(planner->leases + at + 1, planner->leases + at,
            (planner->lease_count++ - at) * sizeof(Lease));
    planner->leases[at] =
        (Lease){slot->offset, add_sizes(slot->offset, bytes), planner->last_use[id]};
    planner->schedule->arena_bytes = MAX(planner->schedule->arena_bytes, planner->leases[at].end);
}

/* The input that the step's result may overwrite, or NONE. */
static int overwritable(const Planner *planner, size_t s) {
    const Step *step = &planner->schedule->steps[s];
    const Layer *layer = step->layer;
    bool in_place =
        layer->op->works_in_place && shape_equal(&layer->inputs[0]->shape, &layer->outputs->shape);
    if (!in_place && !layer->epilogue.has_residual)
        return NONE;
    int id = step->inputs.ids[in_place ? 0 : layer->input_count];
    size_t reads = 0;
    for (size_t i = 0; i < step->inputs.count; i++)
        reads += step->inputs.ids[i] == id;
    const Slot *slots = planner->schedule->slots;
    bool is_free = slots[id].kind == SLOT_ARENA && planner->last_use[id] == 2 * s;
    return is_free && slots[id].bytes == slots[step->outputs.ids[0]].bytes && reads == 1 ? id
                                                                                         : NONE;
}

static void take_over(Planner *planner, int id, int previous) {
    Slot *slots = planner->schedule->slots;
    slots[id].offset = slots[previous].offset;
    for (size_t i = 0; i < planner->lease_count; i++)
        if (planner->leases[i].begin == slots[id].offset)
            planner->leases[i].last_use = planner->last_use[id];
}

static void plan_region(Planner *planner) {
    const Schedule *schedule = planner->schedule;
    for (size_t s = 0; s < schedule->step_count; s++) {
        if (schedule->steps[s].thread != planner->thread)
            continue;
        IdList outputs = schedule->steps[s].outputs;
        int previous = overwritable(planner, s);
        end_leases(planner, 2 * s);
        if (previous != NONE)
            take_over(planner, outputs.ids[0], previous);
        for (size_t i = previous != NONE; i < outputs.count; i++)
            if (outputs.ids[i] != NONE)
                take_first_gap(planner, outputs.ids[i]);
    }
}

static size_t bytes_with_gap(size_t floats, size_t gap) {
    return round_up(MIN(multiply_sizes(floats, sizeof(float)), MEMORY_LIMIT), CACHE_LINE) + gap;
}

static void plan_scratch(Schedule *schedule, size_t threads, size_t gap) {
    size_t shared = 0, each = 0;
    for (const Step *step = schedule->steps; step < schedule->steps + schedule->step_count;
         step++) {
        size_t own = layer_shared_floats(step->layer);
        bool is_strip = step->thread != NONE;
        shared = MAX(shared, is_strip ? 0 : own);
        each = MAX(each, add_sizes(layer_thread_floats(step->layer), is_strip ? own : 0));
    }
    schedule->shared_scratch = add_sizes(schedule->arena_bytes, gap);
    schedule->thread_scratch = add_sizes(schedule->shared_scratch, bytes_with_gap(shared, gap));
    schedule->scratch_stride = bytes_with_gap(each, gap);
    schedule->arena_bytes =
        add_sizes(schedule->thread_scratch, multiply_sizes(threads, schedule->scratch_stride));
}

bool schedule_plan_arena(Schedule *schedule, size_t threads, Error *error) {
    Pool pool = {};
    size_t margin = PLANE_MARGIN * sizeof(float), gap = threads > 1 ? REGION_GAP : margin;
    Planner planner = {schedule, POOL_NEW(&pool, size_t, schedule->slot_count, error),
                       POOL_NEW(&pool, Lease, schedule->slot_count, error), .start = margin};
    bool ok = planner.last_use && planner.leases;
    if (ok)
        find_last_uses(&planner);
    for (planner.thread = NONE; ok && planner.thread < (int)threads; planner.thread++) {
        planner.lease_count = 0;
        plan_region(&planner);
        planner.start = add_sizes(schedule->arena_bytes, gap);
    }
    plan_scratch(schedule, threads, gap);
    pool_free(&pool);
    return ok;
}
