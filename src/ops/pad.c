/* Pad and CenterCropPad. */
#include <inttypes.h>

#include "ops/arguments.h"
#include "ops/running.h"

enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP };
static const char *const MODE_NAMES[] = {"constant", "edge", "reflect", "wrap", nullptr};

typedef struct {
    int mode;
    int64_t before[MAX_RANK], after[MAX_RANK]; /* negative to remove elements */
    char filler[sizeof(int64_t)];
    Shape input, output; /* of items */
    size_t item_bytes;
} State;

static bool read_filler(State *state, const Layer *layer, Error *error) {
    if (!read_choice(&state->mode, layer, "mode", MODE_NAMES, error))
        return false;
    const Tensor *filler = layer_input(layer, 2);
    ElementType type = layer->inputs[0]->type;
    if (filler && shape_count(&filler->shape) > 0) {
        if (filler->type != type)
            return INVALID(error, "pads %s with %s", type_name(type), type_name(filler->type));
        memcpy(state->filler, filler->data, type_size(type));
    } else if (node_float(layer->node, "value", 0) != 0) {
        float value = node_float(layer->node, "value", 0);
        memcpy(state->filler, &value, sizeof value);
        return expect_floats(layer, error);
    }
    return true;
}

static int64_t kept_size(const State *state, int64_t size, int axis) {
    return size + MIN(state->before[axis], 0) + MIN(state->after[axis], 0);
}

static bool infer_pad(Layer *layer, Error *error) {
    State *state = layer->state;
    Shape shape = layer->inputs[0]->shape;
    Integers pads, axes;
    unsigned padded;
    if (!read_filler(state, layer, error) || !read_integers(&pads, layer, "pads", 1, error) ||
        !read_integers(&axes, layer, "axes", 3, error) ||
        !read_axes(&axes, shape.rank, &padded, error))
        return false;
    size_t count = axes.is_given ? axes.count : (size_t)shape.rank;
    if (pads.count != 2 * count)
        return INVALID(error, "has %zu pads for %zu axes", pads.count, count);
    layer->is_view = true;
    for (size_t i = 0; i < count; i++) {
        int axis = (int)(axes.is_given ? axes.items[i] : (int64_t)i);
        state->before[axis] = CLAMP(pads.items[i], -2 * MAX_ELEMENTS, 2 * MAX_ELEMENTS);
        state->after[axis] = CLAMP(pads.items[count + i], -2 * MAX_ELEMENTS, 2 * MAX_ELEMENTS);
        if (state->mode != PAD_CONSTANT && kept_size(state, shape.dims[axis], axis) <= 0)
            return INVALID(error, "has nothing to repeat along axis %d", axis);
        shape.dims[axis] += state->before[axis] + state->after[axis];
        layer->is_view &= state->before[axis] == 0 && state->after[axis] == 0;
    }
    return set_output_shape(layer, &shape);
}

static bool infer_center_crop_pad(Layer *layer, Error *error) {
    State *state = layer->state;
    Shape shape = layer->inputs[0]->shape;
    Integers sizes, axes;
    unsigned named;
    if (!expect_rank(layer->inputs[0], 1, MAX_RANK, error) ||
        !read_integers(&sizes, layer, "shape", 1, error) ||
        !read_attribute_integers(&axes, layer, "axes", error) ||
        !read_axes(&axes, shape.rank, &named, error) ||
        !expect_count(layer->inputs[1], axes.is_given ? axes.count : (size_t)shape.rank, "shape",
                      error))
        return false;
    for (size_t i = 0; i < sizes.count; i++) {
        size_t axis = axes.is_given ? (size_t)axes.items[i] : i;
        int64_t growth = CLAMP(sizes.items[i], -1, 2 * MAX_ELEMENTS) - shape.dims[axis];
        state->before[axis] = growth / 2;
        state->after[axis] = growth - growth / 2;
        shape.dims[axis] += growth;
    }
    return set_output_shape(layer, &shape);
}

/* The input position that an output position copies, or NONE for the constant. */
static int64_t source_of(const State *state, const Shape *input, int axis, int64_t position) {
    int64_t size = kept_size(state, input->dims[axis], axis);
    int64_t at = position - MAX(state->before[axis], 0);
    if (at < 0 || at >= size) {
        if (state->mode == PAD_CONSTANT)
            return NONE;
        int64_t period = state->mode == PAD_WRAP ? size : MAX(2 * size - 2, 1);
        at = state->mode == PAD_EDGE ? CLAMP(at, 0, size - 1) : (at % period + period) % period;
        at = at < size ? at : period - at;
    }
    return at - MIN(state->before[axis], 0);
}

static double cost_pad(const Layer *layer, Layout layout) {
    return layout == LAYOUT_PIXELS && has_layouts(layer->inputs[0]) && has_layouts(layer->outputs)
               ? 0
               : INFINITY;
}

/* Puts the axes in the order of the memory, and takes the unpadded ones at its end as one item. */
static void prepare_pad(Layer *layer) {
    State *state = layer->state;
    const State given = *state;
    int rank = layer->outputs->shape.rank;
    for (int i = 0; i < rank; i++) {
        int axis = layer->layout == LAYOUT_PIXELS ? axis_in_pixels(i, rank) : i;
        state->before[i] = given.before[axis], state->after[i] = given.after[axis];
        state->input.dims[i] = layer->inputs[0]->shape.dims[axis];
        state->output.dims[i] = layer->outputs->shape.dims[axis];
    }
    state->item_bytes = type_size(layer->outputs->type);
    for (; rank > 1 && !state->before[rank - 1] && !state->after[rank - 1]; rank--)
        state->item_bytes *= (size_t)state->input.dims[rank - 1];
    state->input.rank = state->output.rank = rank;
    layer->thread_floats =
        divide_up((size_t)state->output.dims[rank - 1] * state->item_bytes, sizeof(float));
}

/* The start of the input row that an output row copies, or null. */
static const char *source_row(const Run *run, size_t row) {
    const State *state = run->layer->state;
    size_t offset = 0;
    for (int axis = state->output.rank - 2; axis >= 0; axis--) {
        size_t size = (size_t)state->output.dims[axis];
        int64_t source = source_of(state, &state->input, axis, (int64_t)(row % size));
        if (source == NONE)
            return nullptr;
        offset += (size_t)source * shape_span(&state->input, axis + 1, state->input.rank);
        row /= size;
    }
    return (const char *)run->inputs[0] + offset * state->item_bytes;
}

static void pad_rows(const Run *run, Range rows, float *scratch) {
    const State *state = run->layer->state;
    int last = state->input.rank - 1;
    int64_t width = state->output.dims[last], size = (int64_t)state->item_bytes;
    int64_t kept = kept_size(state, state->input.dims[last], last);
    Tensor constants = {run->layer->outputs->type, .data = scratch};
    constants.shape = (Shape){1, {width * size / (int64_t)type_size(constants.type)}};
    memcpy(scratch, state->filler, type_size(constants.type));
    tensor_repeat_first(&constants);
    for (size_t row = rows.begin; row < rows.end; row++) {
        const char *from = source_row(run, row);
        char *to = (char *)run->outputs[0] + (int64_t)row * width * size;
        int64_t start = from && kept > 0 ? MAX(state->before[last], 0) : width;
        for (int64_t x = 0, count; x < width; x += count) {
            int64_t source = start < width ? source_of(state, &state->input, last, x) : NONE;
            count = source == NONE ? (x < start ? start : width) - x : x == start ? kept : 1;
            memcpy(to + x * size, source == NONE ? (const char *)scratch : from + source * size,
                   (size_t)(count * size));
        }
    }
}

static bool run_pad(const Run *run, Error *) {
    const Shape *shape = &((const State *)run->layer->state)->output;
    run_in_parallel(run, pad_rows, shape_span(shape, 0, shape->rank - 1),
                    run->layer->thread_floats / 2 + 50);
    return true;
}

const Operator op_center_crop_pad = {.required_inputs = 2,
                                     .state_size = sizeof(State),
                                     .shape_inputs = 1 << 1,
                                     .infer = infer_center_crop_pad,
                                     .prepare = prepare_pad,
                                     .run = run_pad};

const Operator op_pad = {
    .required_inputs = 1,
    .optional_inputs = 3,
    .state_size = sizeof(State),
    .shape_inputs = 1 << 1 | 1 << 2 | 1 << 3,
    .infer = infer_pad,
    .cost = cost_pad,
    .prepare = prepare_pad,
    .run = run_pad,
};
