/* A part as the steps that compute it, and the passes that make them, in order. */
#pragma once

#include "engine/analysis.h"
#include "ops/reorder.h"

/* One layer, with the nodes that were fused into it. */
typedef struct {
    Layer *layer;
    int node;        /* the layer's own; for a change of layout, that of the step that needs it */
    int last_folded; /* the last node whose scale and shift went into the weights, or NONE */
    /* Values, until schedule_lower makes them slots. A residual follows the layer's own inputs,
     * and an input that running does not read is NONE. */
    IdList inputs, outputs;
    int thread;        /* that runs this strip; NONE if the threads share the layer */
    bool starts_batch; /* the threads wait for each other before it */
    Run run;
} Step;

typedef enum { SLOT_ARENA, SLOT_INPUT, SLOT_KNOWN } SlotKind;

/* The memory for one value in one layout, and for its views. */
typedef struct {
    SlotKind kind;
    int value, thread;
    size_t bytes, offset;
    void *data;
} Slot;

typedef struct {
    Step *steps;
    size_t step_count;
    Tensor *tensors; /* for each of the graph's values, and then for each strip of one */
    size_t value_count;
    int *host_of;   /* for each node: the node whose step does its work, or NONE if it takes none */
    IdList outputs; /* values, then slots, like a step's */
    Slot *slots;    /* the first are the part's inputs */
    size_t slot_count, arena_bytes;
    size_t shared_scratch, thread_scratch, scratch_stride; /* in bytes, within the arena */
} Schedule;

/* Makes one layer of each group of nodes that spells out a larger operator. */
bool analysis_merge_patterns(const Analysis *analysis, Pool *pool, Error *error);

/* Joins scales, shifts, residuals and activations to the layers before them. */
bool schedule_fuse(Schedule *schedule, const Analysis *analysis, Pool *pool, Error *error);

/* Makes a quantised model's steps work on its bytes (coding.h). That adds values. */
bool schedule_use_codes(Schedule *schedule, Analysis *analysis, Pool *pool, Error *error);

/* Gives each step the layout that makes the whole fastest, changes of layout included. */
bool schedule_choose_layouts(const Schedule *schedule, const Analysis *analysis, Error *error);

/* Divides steps into strips where that is faster (strips.h). */
bool schedule_divide(Schedule *schedule, const Analysis *analysis, Pool *pool, Error *error);

/* Chooses the kernels, gives each value its slots, and inserts the changes of layout. */
bool schedule_lower(Schedule *schedule, const Analysis *analysis, Pool *pool, Error *error);

/* Places the slots in one arena. Those that are never needed together share memory. */
bool schedule_plan_arena(Schedule *schedule, size_t threads, Error *error);

/* Steps from `first` up to this one can run at once, each on its own thread. */
static inline size_t schedule_batch_end(const Schedule *schedule, size_t first) {
    const Step *steps = schedule->steps;
    size_t end = first + 1;
    while (steps[first].thread != NONE && end < schedule->step_count && steps[end].thread != NONE &&
           !steps[end].starts_batch)
        end++;
    return end;
}

/* The layout in which a step reads an input. */
static inline Layout step_input_layout(const Step *step, size_t index, const Tensor *input) {
    if (step->layer->op == &op_reorder)
        return ((const RowRanges *)step->layer->state)->from;
    bool is_weight =
        index < step->layer->input_count && input_is_in(step->layer->op->packed_inputs, index);
    return has_layouts(input) && !is_weight ? step->layer->layout : LAYOUT_PLAIN;
}
