/* Replaces steps with their strips. A batch of them runs strip by strip, with no thread waiting for
 * another; it ends where a strip needs rows that another one computes in it. */
#include "engine/strips.h"

/* Some rows of a value, held as a value of their own. */
typedef struct {
    int id;
    Range rows;
} Piece;

typedef struct {
    int writer;    /* a step, or NONE */
    Piece *pieces; /* one for each of the writer's strips, or null */
    bool is_whole;
} Holding;

typedef struct {
    const Schedule *whole;
    const Analysis *analysis;
    const Striping *stripings;
    Holding *holdings; /* for each value */
    const Machine *one_thread;
    Buffer steps, tensors;
    Pool *pool;
    Error *error;
} Divider;

static bool add_value(int *id, Divider *divider, const Tensor *tensor) {
    *id = (int)(divider->tensors.size / sizeof *tensor);
    return buffer_append(&divider->tensors, tensor, sizeof *tensor, divider->error);
}

static Tensor *new_strip(Divider *divider, int value, Range rows) {
    Tensor strip = divider->analysis->held[value];
    strip.data = nullptr;
    if (has_layouts(&strip))
        strip.shape.dims[2] = (int64_t)range_size(rows);
    return pool_copy(divider->pool, &strip, sizeof strip, divider->error);
}

static bool add_step(Divider *divider, const Step *step) {
    return buffer_append(&divider->steps, step, sizeof *step, divider->error);
}

/* Adds the step that makes `target` of the value's pieces. `place` gives its node and thread. */
static bool join(Divider *divider, int value, Piece target, Layout layout, const Step *place) {
    const Holding *holding = &divider->holdings[value];
    const Layer *writer =
        holding->writer == NONE ? nullptr : divider->whole->steps[holding->writer].layer;
    Piece all = {value, {0, (size_t)divider->analysis->held[value].shape.dims[2]}};
    const Piece *pieces = holding->pieces ? holding->pieces : &all;
    size_t count = pieces != &all ? divider->stripings[holding->writer].count : 1;
    bool blends = holding->pieces && writer && writer->op->averages_rows;
    Pool *pool = divider->pool;
    Error *error = divider->error;
    Layer *layer = POOL_NEW(pool, Layer, 1, error);
    RowRanges *ranges = pool_array(pool, 1, sizeof *ranges + count * sizeof(Range), error);
    const Tensor **inputs = POOL_NEW(pool, const Tensor *, count, error);
    Step step = {layer, place->node, NONE, .thread = place->thread};
    if (!layer || !ranges || !inputs || !id_list_create(&step.inputs, count, pool, error) ||
        !id_list_copy(&step.outputs, (IdList){&target.id, 1}, pool, error))
        return false;
    ranges->from = writer ? layer_output_layout(writer) : LAYOUT_PLAIN;
    ranges->output = blends ? (Range){0, (size_t)writer->inputs[0]->shape.dims[2]} : target.rows;
    for (const Piece *piece = pieces; piece < pieces + count; piece++) {
        if (range_size(range_overlap(piece->rows, ranges->output)) == 0)
            continue;
        ranges->inputs[step.inputs.count] = piece->rows;
        if (!(inputs[step.inputs.count] = new_strip(divider, value, piece->rows)))
            return false;
        step.inputs.ids[step.inputs.count++] = piece->id;
    }
    *layer = (Layer){blends ? &op_blend_means : &op_reorder,
                     .machine = divider->analysis->machine,
                     .inputs = inputs,
                     .input_count = step.inputs.count,
                     .state = ranges,
                     .outputs = new_strip(divider, value, target.rows),
                     .layout = layout};
    return layer->outputs && add_step(divider, &step);
}

static bool make_whole(Divider *divider, IdList values, int node, Layout layout) {
    for (size_t i = 0; i < values.count; i++) {
        int id = values.ids[i];
        if (id == NONE || !divider->holdings[id].pieces || divider->holdings[id].is_whole)
            continue;
        divider->holdings[id].is_whole = true;
        Piece all = {id, {0, (size_t)divider->analysis->held[id].shape.dims[2]}};
        if (!join(divider, id, all, layout, &(Step){.node = node, .thread = NONE}))
            return false;
    }
    return true;
}

static bool reads_rows(const Divider *divider, int value) {
    return value != NONE && has_layouts(&divider->analysis->held[value]);
}

static Range rows_read(const Divider *divider, int s, size_t input, size_t strip) {
    const Layer *layer = divider->whole->steps[s].layer;
    Range rows = strip_rows(divider->whole, divider->stripings, s, strip);
    return input < layer->input_count ? layer->op->input_rows(layer, rows) : rows;
}

/* Replaces a value with some of its rows, which are copied unless one piece is just those. */
static bool find_rows(Divider *divider, int *id, Range rows, size_t strip, const Step *reader) {
    int value = *id;
    const Holding *holding = &divider->holdings[value];
    if (holding->pieces && strip < divider->stripings[holding->writer].count &&
        range_equal(holding->pieces[strip].rows, rows)) {
        *id = holding->pieces[strip].id;
        return true;
    }
    const Tensor *tensor = new_strip(divider, value, rows);
    return tensor && add_value(id, divider, tensor) &&
           join(divider, value, (Piece){*id, rows}, reader->layer->layout, reader);
}

static bool add_strip(Divider *divider, int s, size_t strip) {
    Step step = divider->whole->steps[s];
    const Layer *whole = step.layer;
    Pool *pool = divider->pool;
    Error *error = divider->error;
    int output = step.outputs.ids[0];
    Piece *piece = &divider->holdings[output].pieces[strip];
    piece->rows = strip_rows(divider->whole, divider->stripings, s, strip);
    step.thread = (int)(strip * whole->machine->threads / divider->stripings[s].count);
    Layer *layer = step.layer = pool_copy(pool, whole, sizeof *whole, error);
    if (!layer || !(layer->state = pool_copy(pool, whole->state, whole->op->state_size, error)) ||
        !(layer->inputs =
              pool_copy(pool, whole->inputs, whole->input_count * sizeof(void *), error)) ||
        !(layer->outputs = new_strip(divider, output, piece->rows)) ||
        !add_value(&piece->id, divider, layer->outputs) ||
        !id_list_copy(&step.inputs, step.inputs, pool, error) ||
        !id_list_copy(&step.outputs, (IdList){&piece->id, 1}, pool, error))
        return false;
    for (size_t i = 0; i < step.inputs.count; i++) {
        if (!reads_rows(divider, step.inputs.ids[i]))
            continue;
        Range rows = rows_read(divider, s, i, strip);
        if ((i < layer->input_count &&
             !(layer->inputs[i] = new_strip(divider, step.inputs.ids[i], rows))) ||
            !find_rows(divider, &step.inputs.ids[i], rows, strip, &step))
            return false;
    }
    layer->machine = divider->one_thread;
    if (layer->op->narrow)
        layer->op->narrow(layer, piece->rows);
    return add_step(divider, &step);
}

static bool can_join_batch(const Divider *divider, int first, int s) {
    const Step *step = &divider->whole->steps[s];
    size_t count = divider->stripings[first].count;
    if (divider->stripings[s].count != count || step[-1].layer->op->averages_rows)
        return false;
    for (size_t i = 0; i < step->inputs.count; i++) {
        int id = step->inputs.ids[i], writer = id == NONE ? NONE : divider->holdings[id].writer;
        for (size_t strip = 0; writer >= first && strip < count; strip++)
            if (!range_equal(rows_read(divider, s, i, strip),
                             strip_rows(divider->whole, divider->stripings, writer, strip)))
                return false;
    }
    return true;
}

static bool add_batch(Divider *divider, int first, int end) {
    size_t count = divider->stripings[first].count, start = divider->steps.size / sizeof(Step);
    for (int s = first; s < end; s++) {
        Holding *holding = &divider->holdings[divider->whole->steps[s].outputs.ids[0]];
        if (!(holding->pieces = POOL_NEW(divider->pool, Piece, count, divider->error)))
            return false;
    }
    for (size_t strip = 0; strip < count; strip++)
        for (int s = first; s < end; s++)
            if (!add_strip(divider, s, strip))
                return false;
    ((Step *)divider->steps.data)[start].starts_batch = true;
    const Step *last = &divider->whole->steps[end - 1];
    return !last->layer->op->averages_rows ||
           make_whole(divider, last->outputs, last->node, LAYOUT_PLAIN);
}

static bool divide(Divider *divider) {
    const Schedule *whole = divider->whole;
    int count = (int)whole->step_count;
    for (size_t v = 0; v < whole->value_count; v++)
        divider->holdings[v].writer = NONE;
    for (int s = 0; s < count; s++)
        for (size_t i = 0; i < whole->steps[s].outputs.count; i++)
            if (whole->steps[s].outputs.ids[i] != NONE)
                divider->holdings[whole->steps[s].outputs.ids[i]].writer = s;
    for (int s = 0, end; s < count; s = end) {
        const Step *step = &whole->steps[s];
        bool is_divided = divider->stripings[s].count > 0;
        for (end = s + 1; is_divided && end < count && can_join_batch(divider, s, end);)
            end++;
        if (is_divided ? !add_batch(divider, s, end)
                       : !make_whole(divider, step->inputs, step->node, step->layer->layout) ||
                             !add_step(divider, step))
            return false;
    }
    return make_whole(divider, whole->outputs, count ? whole->steps[count - 1].node : NONE,
                      LAYOUT_PLAIN);
}

bool schedule_divide(Schedule *schedule, const Analysis *analysis, Pool *pool, Error *error) {
    Machine one_thread = *analysis->machine;
    one_thread.threads = 1;
    Divider divider = {schedule,
                       analysis,
                       strips_choose(schedule, analysis, pool, error),
                       POOL_NEW(pool, Holding, schedule->value_count, error),
                       pool_copy(pool, &one_thread, sizeof one_thread, error),
                       .pool = pool,
                       .error = error};
    bool ok =
        divider.stripings && divider.holdings && divider.one_thread &&
        buffer_append(&divider.tensors, schedule->tensors, schedule->value_count * sizeof(Tensor),
                      error) &&
        divide(&divider) &&
        (schedule->steps = pool_copy(pool, divider.steps.data, divider.steps.size, error)) &&
        (schedule->tensors = pool_copy(pool, divider.tensors.data, divider.tensors.size, error));
    schedule->step_count = divider.steps.size / sizeof(Step);
    schedule->value_count = divider.tensors.size / sizeof(Tensor);
    buffer_free(&divider.steps);
    buffer_free(&divider.tensors);
    return ok;
}
