/* RNN, GRU and LSTM. The inputs of all steps are multiplied at once, and the state step by step.
 *
 * A direction's packed weights are the panels of W, and then those of R for each gate. */
#include <strings.h>

#include "ops/arguments.h"
#include "ops/panels.h"

enum { X, W, R, BIAS, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES };
enum { Y, LAST_HIDDEN, LAST_CELL };

/* The variant is the number of gates. */
enum { RNN = 1, GRU = 3, LSTM = 4 };
enum { FORWARD, REVERSE, BOTH_WAYS };

typedef struct {
    size_t steps, batch, features, hidden, gates, directions;
    int direction;
    bool has_batch_first, resets_late, couples_gates;
    float clip;
    Activation activations[2][3];
} State;

static const struct {
    const char *name;
    Activation activation;
    size_t parameters;
} ACTIVATIONS[] = {
    {"Sigmoid", {ACTIVATION_SIGMOID}},
    {"Tanh", {ACTIVATION_TANH}},
    {"Relu", {ACTIVATION_CLAMP, 0, INFINITY}},
    {"LeakyRelu", {ACTIVATION_LEAKY_RELU, 0.01F}, 1},
    {"Elu", {ACTIVATION_ELU, 1, 1}, 1},
    {"HardSigmoid", {ACTIVATION_HARD_SIGMOID, 0.2F, 0.5F}, 2},
};

static void take_parameter(float *parameter, const Node *node, const char *name, size_t *taken) {
    const Attribute *list = node_attribute(node, name, ATTRIBUTE_FLOATS);
    if (list && *taken < list->count)
        *parameter = list->floats[(*taken)++];
}

static bool read_activations(State *state, const Node *node, Error *error) {
    const Attribute *names = node_attribute(node, "activations", ATTRIBUTE_STRINGS);
    size_t each = MAX(state->gates - 1, 1), alphas = 0, betas = 0;
    for (size_t i = 0; i < state->directions * each; i++) {
        const char *name = names && i < names->count   ? names->strings[i]
                           : i % each == 0 && each > 1 ? "Sigmoid"
                                                       : "Tanh";
        size_t found = 0;
        while (found < COUNT_OF(ACTIVATIONS) && strcasecmp(ACTIVATIONS[found].name, name) != 0)
            found++;
        if (found == COUNT_OF(ACTIVATIONS))
            return UNSUPPORTED(error, "does not run with the activation '%s'", name);
        Activation *activation = &state->activations[i / each][i % each];
        *activation = ACTIVATIONS[found].activation;
        if (ACTIVATIONS[found].parameters >= 1)
            take_parameter(&activation->a, node, "activation_alpha", &alphas);
        if (ACTIVATIONS[found].parameters >= 2)
            take_parameter(&activation->b, node, "activation_beta", &betas);
    }
    return true;
}

static bool infer_recurrent(Layer *layer, Error *error) {
    static const char *const DIRECTIONS[] = {"forward", "reverse", "bidirectional", nullptr};
    const Node *node = layer->node;
    int direction;
    if (!expect_rank(layer->inputs[X], 3, 3, error) ||
        !expect_rank(layer->inputs[R], 3, 3, error) || !expect_elements(layer->inputs[R], error) ||
        !read_choice(&direction, layer, "direction", DIRECTIONS, error) ||
        !expect_type_of(layer, X, 0xFF & ~(1U << LENGTHS), error))
        return false;
    const int64_t *x = layer->inputs[X]->shape.dims;
    bool batch_first = node_int(node, "layout", 0);
    int64_t steps = x[batch_first], batch = x[!batch_first],
            hidden = layer->inputs[R]->shape.dims[2];
    int64_t ways = direction == BOTH_WAYS ? 2 : 1, width = layer_kind(layer) * hidden;
    State *state = layer->state;
    *state = (State){(size_t)steps,
                     (size_t)batch,
                     (size_t)x[2],
                     (size_t)hidden,
                     (size_t)layer_kind(layer),
                     (size_t)ways,
                     direction,
                     batch_first,
                     node_int(node, "linear_before_reset", 0),
                     node_int(node, "input_forget", 0),
                     node_float(node, "clip", INFINITY)};
    Shape last =
        batch_first ? (Shape){3, {batch, ways, hidden}} : (Shape){3, {ways, batch, hidden}};
    layer->outputs[LAST_HIDDEN] = (Tensor){CLEAVE_FLOAT32, last};
    layer->outputs[LAST_CELL] = state->gates == LSTM ? layer->outputs[LAST_HIDDEN] : (Tensor){};
    layer->macs = (double)(steps * batch) * (double)(ways * width) * (double)(x[2] + hidden);
    layer->window_reads = 2000 * (double)(steps * MAX(batch, 1));
    return read_activations(state, node, error) && shape_check(&last, error) &&
           expect_shape(layer->inputs[W], &(Shape){3, {ways, width, x[2]}}, "W", error) &&
           expect_shape(layer->inputs[R], &(Shape){3, {ways, width, hidden}}, "R", error) &&
           expect_shape(layer_input(layer, BIAS), &(Shape){2, {ways, 2 * width}}, "B", error) &&
           expect_indices(layer_input(layer, LENGTHS), error) &&
           expect_count(layer_input(layer, LENGTHS), (size_t)batch, "lengths", error) &&
           expect_shape(layer_input(layer, FIRST_HIDDEN), &last, "initial_h", error) &&
           expect_shape(layer_input(layer, FIRST_CELL), &last, "initial_c", error) &&
           expect_shape(layer_input(layer, PEEPHOLES), &(Shape){2, {ways, 3 * hidden}}, "P",
                        error) &&
           set_output_dims(layer,
                           batch_first ? (int64_t[]){batch, steps, ways, hidden}
                                       : (int64_t[]){steps, ways, batch, hidden},
                           4, error);
}

/* Of a direction's R for one gate. Gate `gates` is the next direction's W. */
static size_t panels_offset(const Layer *layer, size_t way, size_t gate) {
    const State *s = layer->state;
    size_t w = panels_floats(layer->machine->kernels, s->features, s->gates * s->hidden);
    return (way + 1) * w +
           (way * s->gates + gate) * panels_floats(layer->machine->kernels, s->hidden, s->hidden);
}

static size_t input_panels_offset(const Layer *layer, size_t way) {
    return way == 0 ? 0 : panels_offset(layer, 0, ((const State *)layer->state)->gates);
}

static void pack_recurrent(const Layer *layer, const void *const *inputs, void *packed) {
    const State *s = layer->state;
    const Kernels *kernels = layer->machine->kernels;
    size_t width = s->gates * s->hidden;
    for (size_t way = 0; way < s->directions; way++) {
        panels_pack(kernels,
                    (Matrix){(const float *)inputs[W] + way * width * s->features, 1, s->features},
                    s->features, width, (float *)packed + input_panels_offset(layer, way));
        for (size_t gate = 0; gate < s->gates; gate++)
            panels_pack(
                kernels,
                (Matrix){(const float *)inputs[R] + (way * width + gate * s->hidden) * s->hidden, 1,
                         s->hidden},
                s->hidden, s->hidden, (float *)packed + panels_offset(layer, way, gate));
    }
}

/* One direction's scratch: the sums of all steps, and then four vectors for each of the batch. */
static size_t sum_floats(const State *s) { return s->steps * s->batch * s->gates * s->hidden; }

static void prepare_recurrent(Layer *layer) {
    const State *s = layer->state;
    layer->choice.kernel = "recurrent";
    layer->packing = (Packing){
        pack_recurrent, panels_offset(layer, s->directions - 1, s->gates) * sizeof(float), 0};
    layer->thread_floats =
        sum_floats(s) + 4 * s->batch * s->hidden + s->batch * s->gates * s->hidden;
}

/* The work of one direction. Each of its vectors has a row for each of the batch. */
typedef struct {
    const Run *run;
    const State *state;
    const Kernels *kernels;
    size_t way;
    float *hidden, *cell, *spare, *next, *gates;
} Pass;

/* Adds `from` times R's part for one gate to `to`. */
static void add_recurrence(const Pass *p, size_t gate, const float *from, float *to,
                           size_t stride) {
    size_t n = p->state->hidden;
    const float *panels =
        (const float *)p->run->packed + panels_offset(p->run->layer, p->way, gate);
    panels_multiply(p->kernels,
                    &(PanelProduct){from, p->state->batch, n, panels, n, n, to, stride, true});
}

static void activate(const Pass *p, size_t which, float *floats, size_t count) {
    float clip = p->state->clip;
    if (clip < INFINITY)
        p->kernels->activate((Activation){ACTIVATION_CLAMP, -clip, clip}, floats, floats, count);
    p->kernels->activate(p->state->activations[p->way][which], floats, floats, count);
}

/* Leaves the new cell in `spare`. The gates come as input, output, forget and cell. */
static void step_lstm(const Pass *p, size_t b) {
    size_t n = p->state->hidden;
    float *in = p->gates + b * LSTM * n, *out = in + n, *forget = out + n, *fresh = forget + n;
    const float *old = p->cell + b * n, *peep = run_input(p->run, PEEPHOLES).data;
    float *cell = p->spare + b * n, *next = p->next + b * n;
    peep = peep ? peep + p->way * 3 * n : nullptr;
    for (size_t i = 0; peep && i < n; i++)
        in[i] += peep[i] * old[i], forget[i] += peep[2 * n + i] * old[i];
    activate(p, 0, in, n);
    activate(p, 0, forget, n);
    activate(p, 1, fresh, n);
    for (size_t i = 0; p->state->couples_gates && i < n; i++)
        forget[i] = 1 - in[i];
    for (size_t i = 0; i < n; i++)
        cell[i] = forget[i] * old[i] + in[i] * fresh[i];
    for (size_t i = 0; peep && i < n; i++)
        out[i] += peep[n + i] * cell[i];
    activate(p, 0, out, n);
    p->kernels->activate(p->state->activations[p->way][2], cell, next, n);
    for (size_t i = 0; i < n; i++)
        next[i] *= out[i];
}

/* The gates come as update, reset and candidate. `late_bias` is R's for the last, or null. */
static void step_gru(const Pass *p, const float *late_bias) {
    const State *s = p->state;
    size_t n = s->hidden;
    for (size_t b = 0; b < s->batch; b++) {
        float *reset = p->gates + (b * GRU + 1) * n;
        activate(p, 0, reset - n, 2 * n);
        for (size_t i = 0; i < n; i++)
            p->spare[b * n + i] = !s->resets_late ? reset[i] * p->hidden[b * n + i]
                                  : late_bias     ? late_bias[i]
                                                  : 0;
    }
    if (s->resets_late)
        add_recurrence(p, 2, p->hidden, p->spare, n);
    else
        add_recurrence(p, 2, p->spare, p->gates + 2 * n, GRU * n);
    for (size_t b = 0; b < s->batch; b++) {
        float *update = p->gates + b * GRU * n, *reset = update + n, *fresh = reset + n;
        for (size_t i = 0; s->resets_late && i < n; i++)
            fresh[i] += reset[i] * p->spare[b * n + i];
        activate(p, 1, fresh, n);
        for (size_t i = 0; i < n; i++)
            p->next[b * n + i] = (1 - update[i]) * fresh[i] + update[i] * p->hidden[b * n + i];
    }
}

/* From `gates`, which hold the inputs' part, to `next`. */
static void step(const Pass *p, const float *bias) {
    const State *s = p->state;
    size_t n = s->hidden, width = s->gates * n;
    size_t early = s->gates == GRU && s->resets_late ? 2 * n : width;
    for (size_t b = 0; bias && b < s->batch; b++) {
        for (size_t i = 0; i < width; i++)
            p->gates[b * width + i] += bias[i];
        for (size_t i = 0; i < early; i++)
            p->gates[b * width + i] += bias[width + i];
    }
    for (size_t gate = 0; gate < (s->gates == GRU ? 2 : s->gates); gate++)
        add_recurrence(p, gate, p->hidden, p->gates + gate * n, width);
    if (s->gates == GRU)
        step_gru(p, bias ? bias + width + 2 * n : nullptr);
    for (size_t b = 0; s->gates == LSTM && b < s->batch; b++)
        step_lstm(p, b);
    if (s->gates == RNN) {
        activate(p, 0, p->gates, s->batch * n);
        memcpy(p->next, p->gates, s->batch * n * sizeof(float));
    }
}

/* Copies between a pass's vector and a first or last state. A missing first state is zeros. */
static void move_state(const Pass *p, float *own, float *outside, bool is_first) {
    const State *s = p->state;
    size_t bytes = s->hidden * sizeof(float);
    for (size_t b = 0; b < s->batch; b++, own += s->hidden) {
        size_t row = s->has_batch_first ? b * s->directions + p->way : p->way * s->batch + b;
        if (outside)
            memcpy(is_first ? own : outside + row * s->hidden,
                   is_first ? outside + row * s->hidden : own, bytes);
        else if (is_first)
            memset(own, 0, bytes);
    }
}

/* The time that a sequence has reached after `turn` steps, or SIZE_MAX once it has ended. */
static size_t time_at(const Pass *p, const Tensor *lengths, size_t b, size_t turn) {
    size_t length = lengths->data ? (size_t)tensor_integer(lengths, b) : p->state->steps;
    return turn >= length                                  ? SIZE_MAX
           : p->way == 1 || p->state->direction == REVERSE ? length - 1 - turn
                                                           : turn;
}

static void take_turn(const Pass *p, const float *sums, const Tensor *lengths, size_t turn) {
    const State *s = p->state;
    size_t n = s->hidden, width = s->gates * n;
    const float *bias = run_input(p->run, BIAS).data;
    for (size_t b = 0; b < s->batch; b++) {
        size_t t = MIN(time_at(p, lengths, b, turn), s->steps - 1);
        memcpy(p->gates + b * width,
               sums + (s->has_batch_first ? b * s->steps + t : t * s->batch + b) * width,
               width * sizeof(float));
    }
    step(p, bias ? bias + p->way * 2 * width : nullptr);
    for (size_t b = 0; b < s->batch; b++) {
        size_t t = time_at(p, lengths, b, turn);
        if (t == SIZE_MAX)
            continue;
        size_t row = s->has_batch_first ? (b * s->steps + t) * s->directions + p->way
                                        : (t * s->directions + p->way) * s->batch + b;
        memcpy((float *)p->run->outputs[Y] + row * n, p->next + b * n, n * sizeof(float));
        memcpy(p->hidden + b * n, p->next + b * n, n * sizeof(float));
        if (s->gates == LSTM)
            memcpy(p->cell + b * n, p->spare + b * n, n * sizeof(float));
    }
}

static void run_directions(const Run *run, Range ways, float *sums) {
    const State *s = run->layer->state;
    size_t width = s->gates * s->hidden, vector = s->batch * s->hidden;
    float *first = sums + sum_floats(s);
    Tensor lengths = run_input(run, LENGTHS);
    for (size_t way = ways.begin; way < ways.end; way++) {
        Pass p = {run,
                  s,
                  run->layer->machine->kernels,
                  way,
                  first,
                  first + vector,
                  first + 2 * vector,
                  first + 3 * vector,
                  first + 4 * vector};
        const float *panels = (const float *)run->packed + input_panels_offset(run->layer, way);
        panels_multiply(p.kernels, &(PanelProduct){run->inputs[X], s->steps * s->batch, s->features,
                                                   panels, s->features, width, sums, width});
        move_state(&p, p.hidden, run_input(run, FIRST_HIDDEN).data, true);
        move_state(&p, p.cell, run_input(run, FIRST_CELL).data, true);
        for (size_t turn = 0; turn < s->steps; turn++)
            take_turn(&p, sums, &lengths, turn);
        move_state(&p, p.hidden, run_output(run, LAST_HIDDEN).data, false);
        move_state(&p, p.cell, s->gates == LSTM ? run_output(run, LAST_CELL).data : nullptr, false);
    }
}

static bool run_recurrent(const Run *run, Error *error) {
    const State *s = run->layer->state;
    Tensor lengths = run_input(run, LENGTHS);
    for (size_t b = 0; lengths.data && b < s->batch; b++)
        if ((uint64_t)tensor_integer(&lengths, b) > s->steps)
            return INVALID(error, "a sequence's length is outside the %zu steps", s->steps);
    if (lengths.data)
        memset(run->outputs[Y], 0, tensor_bytes(run->layer->outputs));
    run_in_parallel(run, run_directions, s->directions, (size_t)(run->layer->macs / 16));
    return true;
}

#define RECURRENT                                                                                  \
    .required_inputs = 3, .state_size = sizeof(State), .packed_inputs = 1 << W | 1 << R,           \
    .infer = infer_recurrent, .prepare = prepare_recurrent, .run = run_recurrent

const Operator op_rnn = {RECURRENT, .optional_inputs = 3, KIND(RNN)};
const Operator op_gru = {RECURRENT, .optional_inputs = 3, KIND(GRU)};
const Operator op_lstm = {RECURRENT, .optional_inputs = 5, KIND(LSTM)};
