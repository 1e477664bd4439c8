/* Transpose and Slice: the output is a strided walk over the input. */
#include "ops/arguments.h"
#include "ops/running.h"
#include "ops/walk.h"

typedef struct {
    Walk walk; /* over the output and the input */
    ptrdiff_t start;
} State;

static bool set_walk(Layer *layer, const Shape *shape, const ptrdiff_t *input_strides) {
    for (int axis = 0; axis < shape->rank; axis++)
        walk_add_axis(&((State *)layer->state)->walk, (size_t)shape->dims[axis],
                      (Offsets){{broadcast_stride(shape, shape->rank, axis), input_strides[axis]}});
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
    for (int axis = 0; axis < shape.rank; axis++) {
        int source = order.is_given ? (int)order.items[axis] : shape.rank - 1 - axis;
        shape.dims[axis] = input->dims[source];
        strides[axis] = broadcast_stride(input, input->rank, source);
    }
    return set_walk(layer, &shape, strides);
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
        ((State *)layer->state)->start += start * strides[axis];
        strides[axis] *= step;
    }
    return set_walk(layer, &shape, strides);
}

static void copy_runs(const Run *run, Range runs, float *scratch) {
    (void)scratch;
    const State *state = run->layer->state;
    size_t size = type_size(run->layer->outputs->type);
    walk_copy(&state->walk, runs, run->outputs[0],
              (const char *)run->inputs[0] + state->start * size, size);
}

static bool run_strided(const Run *run, Error *error) {
    (void)error;
    const Walk *walk = &((const State *)run->layer->state)->walk;
    run_in_parallel(run, copy_runs, walk_run_count(walk), walk_run_length(walk) + 20);
    return true;
}

const Operator op_transpose = {
    .required_inputs = 1,
    .state_size = sizeof(State),
    .infer = infer_transpose,
    .run = run_strided,
};

const Operator op_slice = {
    .required_inputs = 1,
    .optional_inputs = 4,
    .state_size = sizeof(State),
    .shape_inputs = 1 << 1 | 1 << 2 | 1 << 3 | 1 << 4,
    .infer = infer_slice,
    .run = run_strided,
};
