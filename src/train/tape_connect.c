/* Plans the backward pass: which step overwrites a tensor's gradients and which add to them, and
 * in what memory. The block that was released last is taken first, as it may still be cached. */
#include "train/tape.h"

typedef struct {
    float *data;
    size_t capacity;
    const Store *user; /* Null while it is free */
    size_t released_at;
} Block;

typedef struct {
    Tape *tape;
    Block *blocks;
    size_t block_count, clock;
    Error *error;
} Planner;

static Block *block_of(const Planner *planner, const Store *store) {
    for (size_t i = 0; i < planner->block_count; i++)
        if (planner->blocks[i].user == store)
            return &planner->blocks[i];
    return nullptr;
}

static Block *free_block(Planner *planner, size_t count) {
    Block *best = nullptr;
    for (Block *block = planner->blocks; block < planner->blocks + planner->block_count; block++)
        if (!block->user && block->capacity >= count &&
            (!best || block->released_at > best->released_at))
            best = block;
    if (best)
        return best;
    float *data = pool_aligned(planner->tape->pool, count, sizeof(float), planner->error);
    if (!data)
        return nullptr;
    planner->blocks[planner->block_count] = (Block){data, count};
    return &planner->blocks[planner->block_count++];
}

/* `offered` is a block whose contents the step can turn into these gradients, or null. */
static bool connect(Planner *planner, Sink *sink, Store *store, Block *offered) {
    if (!store || !store->has_gradients)
        return true;
    if (!store->gradients) {
        Block *block = offered ? offered : free_block(planner, store->count);
        if (!block)
            return false;
        block->user = store;
        store->gradients = block->data;
    }
    *sink = (Sink){store->gradients, store->is_reached};
    store->is_reached = true;
    return true;
}

static bool connect_step(Planner *planner, Step *step) {
    const Gradient *gradient = step->gradient;
    if (!step->output->is_reached || !step->output->has_gradients)
        return true;
    step->of_output = step->output->gradients;
    Block *own = block_of(planner, step->output);
    bool is_in_place = gradient->works_in_place && !step->residual;
    for (size_t i = 0; i < step->input_count; i++)
        if (gradient_reaches(gradient, i) && !connect(planner, &step->of_inputs[i], step->inputs[i],
                                                      i == 0 && is_in_place ? own : nullptr))
            return false;
    if (!connect(planner, &step->of_residual, step->residual, own))
        return false;
    if (own && own->user == step->output)
        own->user = nullptr, own->released_at = ++planner->clock;
    return true;
}

static bool keep_gradients(Tape *tape, Store *const *stores, size_t count, Error *error) {
    for (size_t i = 0; i < count; i++) {
        Store *store = stores[i];
        if (!(store->gradients = pool_aligned(tape->pool, store->count, sizeof(float), error)))
            return false;
        memset(store->gradients, 0, store->count * sizeof(float));
    }
    return true;
}

/* Zeroed, because products run over padding lanes that nothing writes. */
static bool allocate_scratch(Tape *tape, Error *error) {
    Workspace *space = &tape->space;
    size_t floats = multiply_sizes(space->thread_floats, space->machine.threads);
    space->shared_scratch = pool_aligned(tape->pool, space->shared_floats, sizeof(float), error);
    space->thread_scratch = pool_aligned(tape->pool, floats, sizeof(float), error);
    return space->shared_scratch && space->thread_scratch &&
           memset(space->thread_scratch, 0, floats * sizeof(float));
}

bool tape_connect(Tape *tape, Error *error) {
    Planner planner = {tape, POOL_NEW(tape->pool, Block, tape->step_count, error), .error = error};
    if (!planner.blocks || !keep_gradients(tape, &tape->input, tape->input->has_gradients, error) ||
        !keep_gradients(tape, tape->parameters, tape->parameter_count, error) ||
        !keep_gradients(tape, tape->outputs, tape->part.outputs.count, error))
        return false;
    for (size_t s = tape->step_count; s-- > 0;)
        if (!connect_step(&planner, &tape->steps[s]))
            return false;
    return allocate_scratch(tape, error);
}
