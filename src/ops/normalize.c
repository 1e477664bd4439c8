/* The normalisations whose statistics come from the input: layer, RMS, instance, group and LRN. */
#include <inttypes.h>

#include "ops/arguments.h"
#include "ops/running.h"

enum { X, SCALE, BIAS };
enum { BY_LAYER, BY_RMS, BY_INSTANCE, BY_GROUP };

/* Statistics are taken of each row. Its `parts`, the channels of a group, have their own scales. */
typedef struct {
    size_t rows, length, parts;
    float epsilon;
} State;

static bool start_rows(Layer *layer, size_t rows, size_t length, size_t parts, Error *error) {
    *(State *)layer->state =
        (State){rows, length, parts, node_float(layer->node, "epsilon", 1e-5F)};
    return expect_floats(layer, error) && set_output_shape(layer, &layer->inputs[X]->shape);
}

static bool check_row_parameter(const Tensor *parameter, const Shape *shape, int axis,
                                Error *error) {
    if (!parameter)
        return true;
    const Shape *own = &parameter->shape;
    size_t in_row = shape_span(own, MAX(own->rank - (shape->rank - axis), 0), own->rank);
    return expect_broadcast(own, shape, "scale or bias", error) &&
           (in_row == 1 || in_row == shape_span(shape, axis, shape->rank) ||
            UNSUPPORTED(
                error,
                "its scale or bias of shape %s repeats along only some of the normalised axes",
                shape_text(own).text));
}

static bool infer_layer_norm(Layer *layer, Error *error) {
    const Tensor *input = layer->inputs[X];
    Lines lines;
    if (!read_lines(&lines, &input->shape, node_int(layer->node, "axis", -1), error) ||
        !start_rows(layer, lines.outer, lines.length * lines.inner, 1, error) ||
        !check_row_parameter(layer_input(layer, SCALE), &input->shape, lines.axis, error) ||
        !check_row_parameter(layer_input(layer, BIAS), &input->shape, lines.axis, error))
        return false;
    bool follows_scale = layer_kind(layer) == BY_RMS && layer_input(layer, SCALE);
    layer->outputs->type = declared_type(layer->inputs[follows_scale ? SCALE : X]);
    Tensor statistic = {CLEAVE_FLOAT32, input->shape};
    for (int axis = lines.axis; axis < input->shape.rank; axis++)
        statistic.shape.dims[axis] = 1;
    layer->outputs[1] = layer->outputs[2] = statistic;
    return true;
}

static bool infer_group_norm(Layer *layer, Error *error) {
    const Shape *shape = &layer->inputs[X]->shape;
    if (!expect_rank(layer->inputs[X], 2, MAX_RANK, error))
        return false;
    ImageSize size = image_size(shape);
    int64_t groups =
        layer_kind(layer) == BY_GROUP ? node_int(layer->node, "num_groups", 0) : shape->dims[1];
    if (groups < 1 || shape->dims[1] < groups || shape->dims[1] % groups)
        return INVALID(error, "cannot divide %zu channels into %" PRId64 " groups", size.channels,
                       groups);
    /* Before opset 21 a group has one scale. */
    size_t scales = layer->opset < 21 && shape_count(&layer->inputs[SCALE]->shape) == (size_t)groups
                        ? (size_t)groups
                        : size.channels;
    return expect_count(layer->inputs[SCALE], scales, "scale", error) &&
           expect_count(layer->inputs[BIAS], scales, "bias", error) &&
           start_rows(layer, size.batch * (size_t)groups,
                      size.channels / (size_t)groups * size.pixels, scales / (size_t)groups, error);
}

/* The scale or bias for the elements from `first` on, of which there are `count`. */
static Operand parameter_at(const Run *run, size_t input, size_t first, size_t count) {
    static const float NEUTRAL[] = {[SCALE] = 1, [BIAS] = 0};
    const Tensor *parameter = layer_input(run->layer, input);
    if (!parameter)
        return (Operand){&NEUTRAL[input], 0};
    const float *data = run->inputs[input];
    const Shape *shape = &run->layer->outputs->shape;
    size_t total = shape_count(&parameter->shape);
    if (layer_kind(run->layer) >= BY_INSTANCE)
        return (Operand){data + first / count % total, 0};
    if (parameter->shape.rank == 1 && shape->dims[shape->rank - 1] == (int64_t)count)
        return (Operand){data, total > 1};
    size_t begin = broadcast_index(&parameter->shape, shape, first);
    return (Operand){data + begin,
                     broadcast_index(&parameter->shape, shape, first + count - 1) > begin};
}

static bool varies_by_row(const Layer *layer, size_t input) {
    return layer_input(layer, input) && layer->inputs[input]->shape.rank > 1;
}

static void normalize_rows(const Run *run, Range rows, float *) {
    const Kernels *kernels = run->layer->machine->kernels;
    const State *state = run->layer->state;
    bool gives_statistics = layer_kind(run->layer) <= BY_RMS;
    float *means = gives_statistics ? run_output(run, 1).data : nullptr;
    float *factors = gives_statistics ? run_output(run, 2).data : nullptr;
    const float *input = run->inputs[X];
    size_t length = state->length, part = length / state->parts;
    bool centres = layer_kind(run->layer) != BY_RMS;
    bool varies =
        !gives_statistics || varies_by_row(run->layer, SCALE) || varies_by_row(run->layer, BIAS);
    Operand scale = {}, bias = {};
    if (length > 0)
        scale = parameter_at(run, SCALE, 0, part), bias = parameter_at(run, BIAS, 0, part);
    /* Each step of a row waits for the one before, so short rows take each step together. */
    enum { MOST_ROWS = 16, MOST_FLOATS = 4096 };
    for (size_t first = rows.begin, count; first < rows.end; first += count) {
        float mean[MOST_ROWS], factor[MOST_ROWS];
        const float *x = input + first * length;
        count = MIN(rows.end - first, CLAMP(MOST_FLOATS / (length + 1), 1, (size_t)MOST_ROWS));
        for (size_t i = 0; i < count; i++)
            mean[i] = centres ? kernels->sum(x + i * length, length) / (float)length : 0;
        for (size_t i = 0; i < count; i++)
            factor[i] = kernels->squared_distance(x + i * length, mean[i], length) / (float)length;
        for (size_t i = 0; i < count; i++)
            factor[i] = 1 / sqrtf(factor[i] + state->epsilon);
        for (size_t i = 0, at = first * length; i < count; i++)
            for (size_t end = at + length; at < end; at += part)
                kernels->standardize(input + at, mean[i], factor[i],
                                     varies ? parameter_at(run, SCALE, at, part) : scale,
                                     varies ? parameter_at(run, BIAS, at, part) : bias,
                                     (float *)run->outputs[0] + at, part);
        if (means)
            memcpy(means + first, mean, count * sizeof *mean);
        if (factors)
            memcpy(factors + first, factor, count * sizeof *factor);
    }
}

static bool run_normalization(const Run *run, Error *) {
    const State *state = run->layer->state;
    run_in_parallel(run, normalize_rows, state->rows, state->length / 2 + 80);
    return true;
}

static bool infer_lrn(Layer *layer, Error *error) {
    const Tensor *input = layer->inputs[X];
    int64_t size = node_int(layer->node, "size", 0);
    if (size < 1 || size > MAX_ELEMENTS)
        return INVALID(error, "its size must be positive");
    layer->window_reads = (double)shape_count(&input->shape) * (double)(size + 50);
    return expect_floats(layer, error) && expect_rank(input, 2, MAX_RANK, error) &&
           set_output_shape(layer, &input->shape);
}

static void normalize_planes(const Run *run, Range planes, float *) {
    const Kernels *kernels = run->layer->machine->kernels;
    const Node *node = run->layer->node;
    ImageSize size = image_size(&run->layer->outputs->shape);
    size_t window = (size_t)node_int(node, "size", 1);
    float alpha = node_float(node, "alpha", 1e-4F) / (float)window;
    float power = -node_float(node, "beta", 0.75F), bias = node_float(node, "bias", 1);
    for (size_t plane = planes.begin; plane < planes.end; plane++) {
        size_t c = plane % size.channels;
        const float *image = (const float *)run->inputs[X] + (plane - c) * size.pixels;
        float *output =
            memset((float *)run->outputs[0] + plane * size.pixels, 0, size.pixels * sizeof(float));
        for (size_t k = c - MIN(c, (window - 1) / 2); k < MIN(c + window / 2 + 1, size.channels);
             k++)
            kernels->scale_shift(image + k * size.pixels, (Operand){image + k * size.pixels, 1},
                                 (Operand){output, 1}, NO_CLAMP, output, size.pixels);
        kernels->scale_shift(output, (Operand){&alpha, 0}, (Operand){&bias, 0}, NO_CLAMP, output,
                             size.pixels);
        kernels->activate((Activation){ACTIVATION_LOG}, output, output, size.pixels);
        kernels->arithmetic(ARITHMETIC_MUL, (Operand){output, 1}, (Operand){&power, 0}, NO_CLAMP,
                            output, size.pixels);
        kernels->activate((Activation){ACTIVATION_EXP}, output, output, size.pixels);
        kernels->arithmetic(ARITHMETIC_MUL, (Operand){output, 1},
                            (Operand){image + c * size.pixels, 1}, NO_CLAMP, output, size.pixels);
    }
}

static bool run_lrn(const Run *run, Error *) {
    ImageSize size = image_size(&run->layer->outputs->shape);
    run_in_parallel(run, normalize_planes, size.batch * size.channels, 2 * size.pixels);
    return true;
}

#define NORMALIZATION .state_size = sizeof(State), .works_in_place = true, .run = run_normalization
#define OF_ROWS NORMALIZATION, .required_inputs = 1, .sets_types = true, .infer = infer_layer_norm
#define OF_GROUPS NORMALIZATION, .required_inputs = 3, .infer = infer_group_norm

const Operator op_layer_normalization = {OF_ROWS, .optional_inputs = 2, KIND(BY_LAYER)};
const Operator op_rms_normalization = {OF_ROWS, .optional_inputs = 1, KIND(BY_RMS)};
const Operator op_instance_normalization = {OF_GROUPS, KIND(BY_INSTANCE)};
const Operator op_group_normalization = {OF_GROUPS, KIND(BY_GROUP)};
const Operator op_lrn = {.required_inputs = 1, .infer = infer_lrn, .run = run_lrn};
