/* Transpose, Slice, Expand, Tile and the moves between depth and space: the output is a strided
 * walk over the input. */
#include "ops/arguments.h"
#include "ops/running.h"
#include "ops/walk.h"

typedef struct {
    Walk walk; /* over the output and the input */
    ptrdiff_t start;
    int order[MAX_RANK]; /* Transpose: the input's axis for each of the output's */
    int64_t firsts[MAX_RANK], steps[MAX_RANK]; /* Slice; a step is 0 along an axis left whole */
} State;

/* The output is written in order, so its strides follow from the sizes. */
static void start_walk(Walk *walk, int rank, const int64_t *sizes, const ptrdiff_t *input_strides) {
    *walk = (Walk){};
    for (int axis = 0; axis < rank; axis++) {
        ptrdiff_t stride = 1;
        for (int inner = axis + 1; inner < rank; inner++)
            stride *= sizes[inner];
        walk_add_axis(walk, (size_t)sizes[axis], (Offsets){{stride, input_strides[axis]}});
    }
}

static bool set_walk(Layer *layer, const Shape *shape, const ptrdiff_t *input_strides) {
    Walk *walk = &((State *)layer->state)->walk;
    start_walk(walk, shape->rank, shape->dims, input_strides);
    layer->is_view = shape_count(shape) == shape_count(&layer->inputs[0]->shape) &&
                     walk->rank <= 1 && walk_steps(walk).of[1] == walk_steps(walk).of[0];
    return set_output_shape(layer, shape);
}

static bool infer_transpose(Layer *layer, Error *error) {
    const Shape *input = &layer->inputs[0]->shape;
    Integers order;
    unsigned used;
    if (!read_attribute_integers(&order, layer, "perm", error) ||
        !read_axes(&order, input->rank, &used, error))
        return false;
    if (order.is_given && (int)order.count != input->rank)
        return INVALID(error, "'perm' has %zu axes, but the input has %d", order.count,
                       input->rank);
    Shape shape = {.rank = input->rank};
    ptrdiff_t strides[MAX_RANK];
    layer->is_view_of_pixels = has_layouts(layer->inputs[0]);
    for (int axis = 0; axis < shape.rank; axis++) {
        int source = order.is_given ? (int)order.items[axis] : shape.rank - 1 - axis;
        ((State *)layer->state)->order[axis] = source;
        layer->is_view_of_pixels &= source == axis_in_pixels(axis, shape.rank);
        shape.dims[axis] = input->dims[source];
        strides[axis] = broadcast_stride(input, input->rank, source);
    }
    layer->writes_plain = true;
    return set_walk(layer, &shape, strides);
}

/* It reads an image's pixels as they lie: turning them to channels-last then costs nothing. */
static double cost_transpose(const Layer *layer, Layout layout) {
    return layout == LAYOUT_PIXELS && has_layouts(layer->inputs[0]) ? 0 : INFINITY;
}

static ptrdiff_t stride_in_pixels(const Shape *shape, int axis) {
    ptrdiff_t plain = (ptrdiff_t)shape_span(shape, axis + 1, shape->rank);
    return axis == 0 ? plain : axis == 1 ? 1 : plain * shape->dims[1];
}

static void prepare_transpose(Layer *layer) {
    if (layer->layout != LAYOUT_PIXELS)
        return;
    State *state = layer->state;
    const Shape *input = &layer->inputs[0]->shape;
    ptrdiff_t strides[MAX_RANK];
    for (int axis = 0; axis < input->rank; axis++)
        strides[axis] = stride_in_pixels(input, state->order[axis]);
    start_walk(&state->walk, input->rank, layer->outputs->shape.dims, strides);
}

static bool infer_expand(Layer *layer, Error *error) {
    const Shape *input = &layer->inputs[0]->shape;
    Integers sizes;
    Shape wanted, shape;
    if (!read_integers(&sizes, layer, "shape", 1, error) ||
        !shape_make(&wanted, sizes.items, sizes.count, error) ||
        !broadcast_shapes(&shape, input, &wanted, error))
        return false;
    ptrdiff_t strides[MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++)
        strides[axis] = broadcast_stride(input, shape.rank, axis);
    return set_walk(layer, &shape, strides);
}

static bool infer_tile(Layer *layer, Error *error) {
    const Shape *input = &layer->inputs[0]->shape;
    Integers repeats;
    if (!read_integers(&repeats, layer, "repeats", 1, error) ||
        !expect_count(layer->inputs[1], (size_t)input->rank, "repeats", error))
        return false;
    Shape shape = *input;
    int64_t sizes[2 * MAX_RANK];
    ptrdiff_t strides[2 * MAX_RANK] = {};
    for (size_t axis = 0; axis < (size_t)input->rank; axis++) {
        sizes[2 * axis] = input->dims[axis] ? CLAMP(repeats.items[axis], -1, 2 * MAX_ELEMENTS) : 1;
        sizes[2 * axis + 1] = input->dims[axis];
        strides[2 * axis + 1] = broadcast_stride(input, input->rank, (int)axis);
        shape.dims[axis] *= sizes[2 * axis];
    }
    if (!shape_check(&shape, error))
        return false;
    if (shape_count(&shape) > 0)
        start_walk(&((State *)layer->state)->walk, 2 * input->rank, sizes, strides);
    return set_output_shape(layer, &shape);
}

enum { TO_SPACE, TO_DEPTH };

/* The channels of the deep side are rows x columns x channels of a block, or have those first. */
static bool infer_blocks(Layer *layer, Error *error) {
    static const char *const MODES[] = {"DCR", "CRD", nullptr};
    const int64_t *in = layer->inputs[0]->shape.dims;
    int64_t b = node_int(layer->node, "blocksize", 0);
    bool to_space = layer_kind(layer) == TO_SPACE;
    int channels_first;
    if (!expect_rank(layer->inputs[0], 4, 4, error) ||
        !read_choice(&channels_first, layer, "mode", MODES, error))
        return false;
    if (b < 1 || b > INT16_MAX || (to_space ? in[1] % (b * b) : in[2] % b || in[3] % b))
        return INVALID(error, "its blocks do not divide the shape %s",
                       shape_text(&layer->inputs[0]->shape).text);
    int64_t n = in[0], c = to_space ? in[1] / (b * b) : in[1];
    int64_t h = to_space ? in[2] : in[2] / b, w = to_space ? in[3] : in[3] / b;
    ptrdiff_t plane = h * w, image = c * b * b * plane, across = channels_first ? plane : c * plane;
    Walk *walk = &((State *)layer->state)->walk;
    if (to_space)
        start_walk(
            walk, 6, (int64_t[]){n, c, h, b, w, b},
            (ptrdiff_t[]){image, channels_first ? b * b * plane : plane, w, b * across, 1, across});
    else if (channels_first)
        start_walk(walk, 6, (int64_t[]){n, c, b, b, h, w},
                   (ptrdiff_t[]){image, b * b * plane, w * b, 1, w * b * b, b});
    else
        start_walk(walk, 6, (int64_t[]){n, b, b, c, h, w},
                   (ptrdiff_t[]){image, w * b, 1, b * b * plane, w * b * b, b});
    return set_output_dims(
        layer, to_space ? (int64_t[]){n, c, h * b, w * b} : (int64_t[]){n, c * b * b, h, w}, 4,
        error);
}

/* Returns how many elements the slice takes, and moves `start` and `step` into range. */
static int64_t clamp_slice(int64_t *start, int64_t end, int64_t *step, int64_t size) {
    if (size == 0)
        return *start = 0, *step = 1, 0;
    *step = CLAMP(*step, -size, size);
    *start += *start < 0 ? size : 0;
    end += end < 0 ? size : 0;
    bool forward = *step > 0;
    *start = CLAMP(*start, 0, forward ? size : size - 1);
    int64_t span = forward ? CLAMP(end, 0, size) - *start : *start - CLAMP(end, -1, size - 1);
    return span <= 0 ? 0 : (span - 1) / (forward ? *step : -*step) + 1;
}

static bool infer_slice(Layer *layer, Error *error) {
    const Shape *input = &layer->inputs[0]->shape;
    Integers starts, ends, axes, steps;
    if (!read_integers(&starts, layer, "starts", 1, error) ||
        !read_integers(&ends, layer, "ends", 2, error) ||
        !read_integers(&axes, layer, "axes", 3, error) ||
        !read_integers(&steps, layer, "steps", 4, error))
        return false;
    for (; !axes.is_given && axes.count < starts.count; axes.count++)
        axes.items[axes.count] = (int64_t)axes.count;
    for (; !steps.is_given && steps.count < starts.count; steps.count++)
        steps.items[steps.count] = 1;
    if (ends.count != starts.count || axes.count != starts.count || steps.count != starts.count)
        return INVALID(error, "its starts, ends, axes and steps differ in length");
    unsigned sliced;
    if (!read_axes(&axes, input->rank, &sliced, error))
        return false;
    Shape shape = *input;
    ptrdiff_t strides[MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++)
        strides[axis] = broadcast_stride(input, input->rank, axis);
    for (size_t i = 0; i < axes.count; i++) {
        int64_t axis = axes.items[i], start = starts.items[i], step = steps.items[i];
        if (step == 0)
            return INVALID(error, "has a step of zero");
        shape.dims[axis] = clamp_slice(&start, ends.items[i], &step, input->dims[axis]);
        State *state = layer->state;
        state->firsts[axis] = start, state->steps[axis] = step;
        state->start += start * strides[axis];
        strides[axis] *= step;
    }
    return set_walk(layer, &shape, strides);
}

static double cost_slice(const Layer *layer, Layout layout) {
    return has_layouts(layer->outputs) ? cost_transpose(layer, layout) : INFINITY;
}

static void prepare_slice(Layer *layer) {
    if (layer->layout != LAYOUT_PIXELS)
        return;
    State *state = layer->state;
    const Shape *input = &layer->inputs[0]->shape;
    int64_t sizes[MAX_RANK];
    ptrdiff_t strides[MAX_RANK];
    state->start = 0;
    for (int i = 0; i < input->rank; i++) {
        int axis = axis_in_pixels(i, input->rank);
        sizes[i] = layer->outputs->shape.dims[axis];
        strides[i] = stride_in_pixels(input, axis) * (state->steps[axis] ? state->steps[axis] : 1);
        state->start += state->firsts[axis] * stride_in_pixels(input, axis);
    }
    start_walk(&state->walk, input->rank, sizes, strides);
}

static bool run_strided(const Run *run, Error *) {
    const State *state = run->layer->state;
    size_t size = type_size(run->layer->outputs->type);
    walk_copy_all(run, &state->walk, run->outputs[0],
                  (const char *)run->inputs[0] + state->start * (ptrdiff_t)size, size);
    return true;
}

#define STRIDED .state_size = sizeof(State), .run = run_strided

const Operator op_transpose = {STRIDED, .required_inputs = 1, .infer = infer_transpose,
                               .cost = cost_transpose, .prepare = prepare_transpose};
const Operator op_slice = {STRIDED,
                           .required_inputs = 1,
                           .optional_inputs = 4,
                           .shape_inputs = 1 << 1 | 1 << 2 | 1 << 3 | 1 << 4,
                           .infer = infer_slice,
                           .cost = cost_slice,
                           .prepare = prepare_slice};
const Operator op_expand = {STRIDED, .required_inputs = 2, .shape_inputs = 1 << 1,
                            .infer = infer_expand};
const Operator op_tile = {STRIDED, .required_inputs = 2, .shape_inputs = 1 << 1,
                          .infer = infer_tile};
const Operator op_depth_to_space = {STRIDED, .required_inputs = 1, KIND(TO_SPACE),
                                    .infer = infer_blocks};
const Operator op_space_to_depth = {STRIDED, .required_inputs = 1, KIND(TO_DEPTH),
                                    .infer = infer_blocks};
