#include "ops/lines.h"

#include "ops/binary.h"
#include "ops/running.h"

typedef struct {
    Lines lines;
    double power; /* of the norm; infinite for the largest size */
    bool is_exclusive, is_reversed;
} State;

static bool infer_along(Layer *layer, int64_t axis, Error *error) {
    const Shape *shape = &layer->inputs[0]->shape;
    /* The form that has a general one beside it runs on vectors. */
    layer->window_reads = layer->op->general ? 0 : 30 * (double)shape_count(shape);
    return read_lines(layer->state, shape, axis, error) && set_output_shape(layer, shape);
}

/* Before opset 13, the axis and all after it are one line. */
bool infer_softmax(Layer *layer, Error *error) {
    bool flattens = layer->opset < 13;
    Lines *lines = layer->state;
    if (!infer_along(layer, node_int(layer->node, "axis", flattens ? 1 : -1), error))
        return false;
    if (flattens)
        lines->length *= lines->inner, lines->inner = 1;
    return true;
}

static bool infer_lp_normalization(Layer *layer, Error *error) {
    ((State *)layer->state)->power = (double)node_int(layer->node, "p", 2);
    return infer_along(layer, node_int(layer->node, "axis", -1), error);
}

static bool infer_normalizer(Layer *layer, Error *error) {
    static const char *const NORMS[] = {"MAX", "L1", "L2", nullptr};
    int norm;
    if (!read_choice(&norm, layer, "norm", NORMS, error) || !infer_along(layer, -1, error))
        return false;
    ((State *)layer->state)->power = norm ? norm : INFINITY;
    layer->outputs->type = CLEAVE_FLOAT32;
    return true;
}

static bool infer_running_totals(Layer *layer, Error *error) {
    State *state = layer->state;
    int64_t axis = node_int(layer->node, "axis", 0);
    state->is_exclusive = node_int(layer->node, "exclusive", 0);
    state->is_reversed = node_int(layer->node, "reverse", 0);
    return read_whole(&axis, layer, 1, "axis", error) && infer_along(layer, axis, error);
}

static size_t first_peak(const Number *line, size_t length) {
    size_t peak = 0;
    for (size_t i = 1; i < length; i++)
        peak = line[i].real > line[peak].real ? i : peak;
    return peak;
}

/* The peak's own term is left to log1p, so that it does not swallow the others. */
void take_softmax(Number *line, size_t length, int kind) {
    size_t top = first_peak(line, length);
    double peak = line[top].real, others = 0;
    for (size_t i = 0; i < length; i++)
        others += i == top ? 0 : exp(line[i].real - peak);
    double shift = log1p(others);
    for (size_t i = 0; i < length; i++) {
        double logarithm = line[i].real - peak - shift;
        line[i].real = kind == LINE_HARDMAX   ? i == top
                       : kind == LINE_SOFTMAX ? exp(logarithm)
                                              : logarithm;
    }
}

static void scale_to_unit(Number *line, size_t length, double power) {
    double norm = 0;
    for (size_t i = 0; i < length; i++) {
        double size = fabs(line[i].real);
        norm =
            isinf(power) ? fmax(norm, size) : norm + (power == 2 ? size * size : pow(size, power));
    }
    norm = isinf(power) ? norm : pow(norm, 1 / power);
    for (size_t i = 0; norm != 0 && i < length; i++)
        line[i].real /= norm;
}

static void accumulate(Number *line, const State *state, int kind, ElementType type) {
    Binary step = kind == LINE_SUMS       ? BINARY_ADD
                  : kind == LINE_PRODUCTS ? BINARY_MUL
                                          : BINARY_LOG_ADD;
    Number total = type_is_real(type)
                       ? (Number){step == BINARY_LOG_ADD ? -INFINITY : step == BINARY_MUL}
                       : (Number){.integer = step == BINARY_MUL};
    for (size_t i = 0, length = state->lines.length; i < length; i++) {
        Number *x = &line[state->is_reversed ? length - 1 - i : i], before = total;
        total = binary_at(step, type, total, *x);
        *x = state->is_exclusive ? before : total;
    }
}

static void prepare_lines(Layer *layer) {
    layer->thread_floats = ((const Lines *)layer->state)->length * (sizeof(Number) / sizeof(float));
}

static void transform_lines(const Run *run, Range indices, float *scratch) {
    const State *state = run->layer->state;
    Tensor input = run_input(run, 0), output = run_output(run, 0);
    Number *line = (Number *)scratch;
    size_t length = state->lines.length;
    int kind = layer_kind(run->layer);
    bool are_reals = type_is_real(output.type);
    for (size_t i = indices.begin; i < indices.end; i++) {
        numbers_load(line, are_reals, line_of(&input, &state->lines, length, i), length);
        if (kind >= LINE_SUMS)
            accumulate(line, state, kind, output.type);
        else if (kind == LINE_UNIT_LENGTH)
            scale_to_unit(line, length, state->power);
        else
            take_softmax(line, length, kind);
        numbers_store(line_of(&output, &state->lines, length, i), line, are_reals, length);
    }
}

static bool run_lines(const Run *run, Error *) {
    const Lines *lines = run->layer->state;
    run_in_parallel(run, transform_lines, lines->outer * lines->inner, 20 * lines->length);
    return true;
}

#define LINES .state_size = sizeof(State), .prepare = prepare_lines, .run = run_lines
#define DEFINE(kind, rule) {LINES, .required_inputs = 1, KIND(kind), .infer = (rule)}
#define RUNNING LINES, .required_inputs = 2, .shape_inputs = 1 << 1, .infer = infer_running_totals

const Operator op_general_softmax = DEFINE(LINE_SOFTMAX, infer_softmax);
const Operator op_hardmax = DEFINE(LINE_HARDMAX, infer_softmax);
const Operator op_lp_normalization = DEFINE(LINE_UNIT_LENGTH, infer_lp_normalization);
const Operator op_normalizer = DEFINE(LINE_UNIT_LENGTH, infer_normalizer);
const Operator op_log_cum_sum_exp = DEFINE(LINE_LOG_SUMS, infer_running_totals);
const Operator op_cum_sum = {RUNNING, KIND(LINE_SUMS)};
const Operator op_cum_prod = {RUNNING, KIND(LINE_PRODUCTS)};
