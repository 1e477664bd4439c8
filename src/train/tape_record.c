/* From layers to steps. Images lie as pixels from their first convolution on, and are turned back
 * only for a reader that needs them plain. */
#include "engine/layer.h"
#include "ops/running.h"
#include "train/tape.h"

/* A layer and those after it that it computes too. It runs in the place of the last. */
typedef struct {
    Layer *first;
    int residual, output;
    Clamp clamp;
    bool is_absorbed;
} Group;

typedef struct {
    Tape *tape;
    IdList *readers;
    Group *groups; /* for each node; of those that end a group, and have a `first` */
    Error *error;
} Recorder;

static Store *new_store(const Recorder *r, const Tensor *tensor, float *values) {
    Store *store = POOL_NEW(r->tape->pool, Store, 1, r->error);
    size_t count = shape_count(&tensor->shape);
    if (!store ||
        (!values && !(values = pool_aligned(r->tape->pool, count, sizeof(float), r->error))))
        return nullptr;
    *store = (Store){values, .count = count, .weight = NONE};
    return store;
}

static Step *new_step(const Recorder *r, const Gradient *gradient, size_t input_count) {
    Tape *tape = r->tape;
    Step *step = &tape->steps[tape->step_count++];
    *step = (Step){gradient,
                   &tape->space,
                   tape->space.machine.kernels,
                   .inputs = POOL_NEW(tape->pool, Store *, input_count, r->error),
                   .input_count = input_count,
                   .clamp = NO_CLAMP,
                   .state = pool_array(tape->pool, 1, gradient->state_size, r->error),
                   .of_inputs = POOL_NEW(tape->pool, Sink, input_count, r->error)};
    return step->inputs && step->state && step->of_inputs ? step : nullptr;
}

/* A copy of the value in `layout`. */
static Store *turn(const Recorder *r, int value, Layout layout) {
    const Tensor *tensor = &r->tape->tensors[value];
    const Slot *slot = &r->tape->slots[value];
    Step *step = new_step(r, &gradient_of_turn, 1);
    if (!step || !(step->output = new_store(r, tensor, nullptr)))
        return nullptr;
    Turn *sizes = step->state;
    *sizes = (Turn){1, 1, slot->store->count};
    if (layout != slot->layout) {
        ImageSize size = image_size(&tensor->shape);
        *sizes = layout == LAYOUT_PIXELS ? (Turn){size.batch, size.channels, size.pixels}
                                         : (Turn){size.batch, size.pixels, size.channels};
    }
    step->inputs[0] = slot->store;
    step->output->has_gradients = slot->store->has_gradients;
    return gradient_of_turn.prepare(step, r->tape->pool, r->error) ? step->output : nullptr;
}

static bool check_computed(const Recorder *r, int value) {
    return r->tape->slots[value].store || UNSUPPORTED(r->error, "Cleave cannot train through '%s'",
                                                      r->tape->graph->values[value].name);
}

static Store *store_in(const Recorder *r, int value, Layout layout) {
    Slot *slot = &r->tape->slots[value];
    if (!check_computed(r, value))
        return nullptr;
    if (slot->layout == layout || !has_layouts(&r->tape->tensors[value]))
        return slot->store;
    if (!slot->turned || slot->turned->has_gradients != slot->store->has_gradients)
        slot->turned = turn(r, value, layout);
    return slot->turned;
}

static void set_slot(const Recorder *r, int value, Store *store, Layout layout) {
    r->tape->slots[value] =
        (Slot){store, .layout = has_layouts(&r->tape->tensors[value]) ? layout : LAYOUT_PLAIN};
}

/* Null unless one node alone reads the value, and is still free to be fused. */
static Layer *only_reader(const Recorder *r, int value) {
    IdList readers = r->readers[value];
    size_t count = 0;
    int node = NONE;
    /* A layer that is computed already reads only the shape or the type. */
    for (size_t i = 0; i < readers.count; i++)
        if (!r->tape->layers[readers.ids[i]].outputs->data)
            count++, node = readers.ids[i];
    if (count != 1 || id_list_index(r->tape->part.outputs, value) != NONE)
        return nullptr;
    const Group *group = &r->groups[node];
    Layer *reader = &r->tape->layers[node];
    return group->first || group->is_absorbed || !gradient_find(reader) ? nullptr : reader;
}

/* The other operand of a node of `type` that joins the value with a tensor like it, or NONE. */
static int partner(const Recorder *r, const Layer *reader, const char *type, int value) {
    if (!reader || !text_equal(reader->node->type, type))
        return NONE;
    const int *ids = reader->node->inputs.ids;
    int other = ids[0] == value ? ids[1] : ids[0];
    const Tensor *tensors = r->tape->tensors;
    return !tensors[other].data && shape_equal(&tensors[other].shape, &tensors[value].shape) ? other
                                                                                             : NONE;
}

static void extend(const Recorder *r, Group *group, const Layer *reader) {
    r->groups[r->tape->graph->values[group->output].producer].is_absorbed = true;
    group->output = reader->node->outputs.ids[0];
}

static void form_group(const Recorder *r, Layer *layer) {
    Group group = {layer, NONE, layer->node->outputs.ids[0], NO_CLAMP};
    const Gradient *gradient = gradient_find(layer);
    const Layer *reader = only_reader(r, group.output);
    Activation *own = &layer->epilogue.activation;
    if (gradient == &gradient_of_activation && own->kind == ACTIVATION_SIGMOID &&
        partner(r, reader, "Mul", group.output) == layer->node->inputs.ids[0]) {
        own->kind = ACTIVATION_SILU;
        extend(r, &group, reader);
    }
    if (gradient->fuses & FUSES_RESIDUAL &&
        (group.residual = partner(r, reader, "Add", group.output)) != NONE) {
        extend(r, &group, reader);
        reader = only_reader(r, group.output);
    }
    if (gradient->fuses & FUSES_ACTIVATION && reader &&
        reader->epilogue.activation.kind == ACTIVATION_CLAMP) {
        group.clamp = epilogue_clamp(reader);
        extend(r, &group, reader);
    }
    r->groups[r->tape->graph->values[group.output].producer] = group;
}

static bool holds_floats(const Layer *layer, size_t input) {
    return layer->inputs[input] && layer->inputs[input]->type == CLEAVE_FLOAT32;
}

/* A weight becomes a parameter when its first reader is found. */
static bool find_parameters(const Recorder *r, const Layer *layer, const Gradient *gradient) {
    Tape *tape = r->tape;
    const int *ids = layer->node->inputs.ids;
    bool follows_parameter = false;
    for (size_t i = 0; i < layer->input_count; i++) {
        if (holds_floats(layer, i) && !check_computed(r, ids[i]))
            return false;
        follows_parameter |= holds_floats(layer, i) && tape->slots[ids[i]].store->has_gradients;
    }
    for (size_t i = 0; i < layer->input_count; i++) {
        Store *store = holds_floats(layer, i) ? tape->slots[ids[i]].store : nullptr;
        if (!store || store->weight == NONE || store->has_gradients ||
            !gradient_reaches(gradient, i) ||
            (gradient->takes_constants && (store->count == 1 || !follows_parameter)))
            continue;
        store->has_gradients = store->is_kept = true;
        tape->parameters[tape->parameter_count++] = store;
    }
    return true;
}

static Layout choose_layout(const Recorder *r, const Layer *layer, Reading reading) {
    if (reading != READS_EITHER)
        return reading == READS_PIXELS ? LAYOUT_PIXELS : LAYOUT_PLAIN;
    for (size_t i = 0; i < layer->input_count; i++)
        if (layer->inputs[i] && r->tape->slots[layer->node->inputs.ids[i]].layout == LAYOUT_PIXELS)
            return isfinite(layer->op->cost(layer, LAYOUT_PIXELS)) ? LAYOUT_PIXELS : LAYOUT_PLAIN;
    return LAYOUT_PLAIN;
}

static bool bind_engine(const Recorder *r, Step *step) {
    Layer *layer = step->layer;
    Tensor *inputs = POOL_NEW(r->tape->pool, Tensor, layer->input_count, r->error);
    for (size_t i = 0; inputs && i < layer->input_count; i++) {
        if (!step->inputs[i])
            continue;
        inputs[i] = *layer->inputs[i];
        inputs[i].data = step->inputs[i]->values;
        layer->inputs[i] = &inputs[i];
    }
    layer->outputs->data = step->output->values;
    return inputs &&
           run_prepare_alone(&step->run, layer, r->tape->space.workers, r->tape->pool, r->error);
}

static bool record_group(const Recorder *r, const Group *group) {
    Layer *layer = group->first;
    const Gradient *gradient = gradient_find(layer);
    Store **inputs = POOL_NEW(r->tape->pool, Store *, layer->input_count, r->error);
    Store *residual = nullptr, *output = new_store(r, layer->outputs, nullptr);
    if (!inputs || !output || !find_parameters(r, layer, gradient))
        return false;
    layer->layout = choose_layout(r, layer, gradient->reading);
    for (size_t i = 0; i < layer->input_count; i++) {
        Layout layout = i == 0 || gradient->reading == READS_EITHER ? layer->layout : LAYOUT_PLAIN;
        if (!holds_floats(layer, i))
            continue;
        if (!(inputs[i] = store_in(r, layer->node->inputs.ids[i], layout)))
            return false;
        output->has_gradients |= inputs[i]->has_gradients && gradient_reaches(gradient, i);
    }
    if (group->residual != NONE && !(residual = store_in(r, group->residual, layer->layout)))
        return false;
    output->has_gradients |= residual && residual->has_gradients;
    set_slot(r, group->output, output, layer->layout);
    Step *step = new_step(r, gradient, layer->input_count);
    if (!step)
        return false;
    step->layer = layer, step->inputs = inputs, step->residual = residual, step->output = output;
    step->clamp = group->clamp;
    return (!gradient->prepare || gradient->prepare(step, r->tape->pool, r->error)) &&
           (gradient->forward || bind_engine(r, step));
}

static bool record_view(const Recorder *r, const Layer *layer) {
    int input = layer->node->inputs.ids[0], output = layer->node->outputs.ids[0];
    if (!holds_floats(layer, 0) || output == NONE)
        return true;
    Layout layout = shape_equal(&layer->inputs[0]->shape, &layer->outputs->shape)
                        ? r->tape->slots[input].layout
                        : LAYOUT_PLAIN;
    Store *store = store_in(r, input, layout);
    set_slot(r, output, store, layout);
    return store != nullptr;
}

static bool record_known(const Recorder *r, IdList values) {
    for (size_t i = 0; i < values.count; i++) {
        int id = values.ids[i];
        const Tensor *tensor = id == NONE ? nullptr : &r->tape->tensors[id];
        if (!tensor || tensor->type != CLEAVE_FLOAT32)
            continue;
        Store *store = r->tape->slots[id].store = new_store(r, tensor, tensor->data);
        if (!store)
            return false;
        store->weight = r->tape->graph->values[id].is_weight ? id : NONE;
    }
    return true;
}

static bool record_node(const Recorder *r, int n) {
    Layer *layer = &r->tape->layers[n];
    const Group *group = &r->groups[n];
    if (layer_is_view_in_training(layer))
        return record_view(r, layer);
    if (layer->outputs->data)
        return record_known(r, layer->node->outputs);
    if (!group->first && !group->is_absorbed)
        form_group(r, layer);
    return group->is_absorbed || record_group(r, group) ||
           FAIL_IN(r->error, "%s", node_text(r->tape->graph, group->first->node).text);
}

/* Each output has plain memory of its own, because the caller overwrites its gradients. */
static bool record_outputs(const Recorder *r) {
    Tape *tape = r->tape;
    for (size_t i = 0; i < tape->part.outputs.count; i++) {
        int id = tape->part.outputs.ids[i];
        const Slot *slot = &tape->slots[id];
        if (!check_computed(r, id))
            return false;
        bool is_free = slot->layout == LAYOUT_PLAIN && !slot->store->is_kept;
        if (!(tape->outputs[i] = is_free ? slot->store : turn(r, id, LAYOUT_PLAIN)))
            return false;
        tape->outputs[i]->is_kept = tape->outputs[i]->is_reached = true;
    }
    return true;
}

/* Exporters merge weights that happen to be equal, as an untrained network's statistics are. */
static bool list_statistics(const Recorder *r) {
    enum { FIRST_STATISTIC = 3 };
    Tape *tape = r->tape;
    for (const Step *step = tape->steps; step < tape->steps + tape->step_count; step++)
        for (size_t i = FIRST_STATISTIC;
             step->gradient == &gradient_of_batch_norm && i < step->input_count; i++) {
            Store *store = step->inputs[i];
            if (store->has_gradients ||
                (tape->space.updates_statistics && (store->weight == NONE || store->is_kept)))
                return UNSUPPORTED(r->error, "%s needs running statistics of its own",
                                   node_text(tape->graph, step->layer->node).text);
            store->is_kept = true;
            tape->statistics[tape->statistic_count++] = store;
        }
    return true;
}

bool tape_record(Tape *tape, bool input_has_gradients, Error *error) {
    const Graph *graph = tape->graph;
    const Part *part = &tape->part;
    Pool *pool = tape->pool;
    size_t most_steps = part->outputs.count; /* a layer's, and a turn for each thing it reads */
    for (size_t i = 0; i < part->nodes.count; i++)
        most_steps += 1 + graph->nodes[part->nodes.ids[i]].inputs.count;
    Recorder recorder = {tape, part_find_readers(part, graph, pool, error),
                         POOL_NEW(pool, Group, graph->node_count, error), error};
    tape->slots = POOL_NEW(pool, Slot, graph->value_count, error);
    tape->steps = POOL_NEW(pool, Step, most_steps, error);
    tape->outputs = POOL_NEW(pool, Store *, part->outputs.count, error);
    tape->parameters = POOL_NEW(pool, Store *, part->weights.count, error);
    tape->statistics = POOL_NEW(pool, Store *, 2 * part->nodes.count, error);
    if (!recorder.readers || !recorder.groups || !tape->slots || !tape->steps || !tape->outputs ||
        !tape->parameters || !tape->statistics || !record_known(&recorder, part->inputs) ||
        !record_known(&recorder, part->weights))
        return false;
    tape->input = tape->slots[part->inputs.ids[0]].store;
    tape->input->has_gradients = input_has_gradients;
    tape->input->is_kept = true;
    for (size_t i = 0; i < part->nodes.count; i++)
        if (!record_node(&recorder, part->nodes.ids[i]))
            return false;
    return record_outputs(&recorder) && list_statistics(&recorder);
}
