/* From steps over values to steps over slots. */
#include "engine/schedule.h"
#include "ops/reorder.h"

enum { LAYOUT_COUNT = LAYOUT_PLANES + 1 };

typedef struct {
    Layout written;
    int slots[LAYOUT_COUNT];
} Copies;

typedef struct {
    const Analysis *analysis;
    Schedule *schedule;
    Copies *copies; /* for each value */
    Step *reader;   /* for which slots are being made */
    Pool *pool;
    Error *error;
} Lowering;

static int add_slot(Lowering *lowering, SlotKind kind, int value, Layout layout) {
    const Tensor *tensor = &lowering->schedule->tensors[value];
    Schedule *schedule = lowering->schedule;
    size_t bytes = multiply_sizes(stored_count(tensor, layout), type_size(tensor->type));
    schedule->slots[schedule->slot_count] = (Slot){kind, value, lowering->reader->thread, bytes};
    return lowering->copies[value].slots[layout] = (int)schedule->slot_count++;
}

static bool add_copy(Lowering *lowering, int value, Layout to) {
    const Copies *copies = &lowering->copies[value];
    struct {
        Layer layer;
        const Tensor *tensor;
        int input, output;
    } *copy = pool_array(lowering->pool, 1, sizeof *copy, lowering->error);
    RowRanges *ranges =
        pool_array(lowering->pool, 1, sizeof *ranges + sizeof(Range), lowering->error);
    if (!copy || !ranges)
        return false;
    ranges->from = copies->written;
    ranges->output = ranges->inputs[0] = (Range){0, 1}; /* the whole image as one row */
    copy->tensor = &lowering->schedule->tensors[value];
    copy->input = copies->slots[ranges->from];
    copy->output = add_slot(lowering, SLOT_ARENA, value, to);
    copy->layer = (Layer){.op = &op_reorder,
                          .machine = lowering->analysis->machine,
                          .inputs = &copy->tensor,
                          .input_count = 1,
                          .state = ranges,
                          .outputs = &lowering->schedule->tensors[value],
                          .layout = to};
    Schedule *schedule = lowering->schedule;
    Step *reader = lowering->reader;
    if (tensor_bytes(copy->layer.outputs) == 0)
        return true;
    schedule->steps[schedule->step_count++] =
        (Step){&copy->layer,   reader->node,        NONE, {&copy->input, 1}, {&copy->output, 1},
               reader->thread, reader->starts_batch};
    reader->starts_batch = false;
    return true;
}

/* Replaces a value with its slot in the layout. */
static bool find_slot(Lowering *lowering, int *id, Layout layout) {
    Copies *copies = &lowering->copies[*id];
    if (copies->slots[copies->written] == NONE)
        add_slot(lowering, SLOT_KNOWN, *id, LAYOUT_PLAIN);
    if (copies->slots[layout] == NONE && !add_copy(lowering, *id, layout))
        return false;
    *id = copies->slots[layout];
    return true;
}

static bool lower_step(Lowering *lowering, Step *step) {
    lowering->reader = step;
    const Tensor *tensors = lowering->schedule->tensors;
    Layer *layer = step->layer;
    for (size_t i = 0; i < step->inputs.count; i++) {
        int *id = &step->inputs.ids[i];
        if (*id != NONE && !find_slot(lowering, id, step_input_layout(step, i, &tensors[*id])))
            return false;
    }
    if (layer->is_view || (layer->is_view_of_pixels && layer->layout == LAYOUT_PIXELS)) {
        lowering->copies[step->outputs.ids[0]].slots[LAYOUT_PLAIN] = step->inputs.ids[0];
        return true;
    }
    for (size_t i = 0; i < step->outputs.count; i++) {
        int *id = &step->outputs.ids[i];
        if (*id == NONE)
            continue;
        Layout layout = has_layouts(&tensors[*id]) ? layer_output_layout(layer) : LAYOUT_PLAIN;
        lowering->copies[*id].written = layout;
        *id = add_slot(lowering, SLOT_ARENA, *id, layout);
    }
    if (layer_is_empty(layer))
        return true;
    if (layer->op->prepare)
        layer->op->prepare(layer);
    if (layer->node) /* a strip speaks for its whole layer */
        lowering->analysis->layers[step->node].choice = layer->choice;
    lowering->schedule->steps[lowering->schedule->step_count++] = *step;
    return true;
}

/* An output must outlive the caller's inputs, so one that is a view of them is copied. */
static bool lower_output(Lowering *lowering, int *id) {
    int value = *id;
    lowering->reader->node = lowering->analysis->graph->values[value].producer;
    if (!find_slot(lowering, id, LAYOUT_PLAIN))
        return false;
    if (lowering->schedule->slots[*id].kind == SLOT_INPUT &&
        !add_copy(lowering, value, LAYOUT_PLAIN))
        return false;
    *id = lowering->copies[value].slots[LAYOUT_PLAIN];
    return true;
}

bool schedule_lower(Schedule *schedule, const Analysis *analysis, Pool *pool, Error *error) {
    const Schedule fused = *schedule;
    const Part *part = analysis->part;
    size_t value_count = schedule->value_count;
    Step outside = {.node = NONE, .thread = NONE};
    size_t most_slots = LAYOUT_COUNT * value_count + part->outputs.count;
    Lowering lowering = {analysis, schedule, POOL_NEW(pool, Copies, value_count, error),
                         &outside, pool,     error};
    schedule->steps = POOL_NEW(pool, Step, most_slots, error);
    schedule->step_count = 0;
    schedule->slots = POOL_NEW(pool, Slot, most_slots, error);
    if (!lowering.copies || !schedule->steps || !schedule->slots)
        return false;
    for (size_t v = 0; v < value_count; v++)
        lowering.copies[v] = (Copies){LAYOUT_PLAIN, {NONE, NONE, NONE}};
    for (size_t i = 0; i < part->inputs.count; i++)
        add_slot(&lowering, SLOT_INPUT, part->inputs.ids[i], LAYOUT_PLAIN);
    for (size_t s = 0; s < fused.step_count; s++)
        if (!lower_step(&lowering, &fused.steps[s]))
            return false;
    lowering.reader = &outside;
    for (size_t i = 0; i < schedule->outputs.count; i++)
        if (!lower_output(&lowering, &schedule->outputs.ids[i]))
            return false;
    return true;
}
