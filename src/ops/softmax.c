/* Softmax. */
#include "ops/arguments.h"
#include "ops/running.h"

/* The tensor as outer x length x inner, normalised along the middle. */
typedef struct {
    size_t outer, length, inner;
} State;

static bool infer_softmax(Layer *layer, Error *error) {
    const Shape *shape = &layer->inputs[0]->shape;
    /* Before opset 13, the axis and all after it are normalised together. */
    bool flattens = layer->opset < 13;
    int axis;
    if (!expect_floats(layer, error) ||
        !read_axis(&axis, node_int(layer->node, "axis", flattens ? 1 : -1), shape->rank, error))
        return false;
    int end = flattens ? shape->rank : axis + 1;
    *(State *)layer->state = (State){shape_span(shape, 0, axis), shape_span(shape, axis, end),
                                     shape_span(shape, end, shape->rank)};
    return set_output_shape(layer, shape);
}

static void prepare_softmax(Layer *layer) {
    const State *state = layer->state;
    layer->thread_floats = state->inner > 1 ? state->length * state->inner : 0;
}

static void normalize_blocks(const Run *run, Range blocks, float *scratch) {
    const Kernels *kernels = run->layer->machine->kernels;
    const State *state = run->layer->state;
    size_t length = state->length, inner = state->inner;
    for (size_t block = blocks.begin; block < blocks.end; block++) {
        const float *input = (const float *)run->inputs[0] + block * length * inner;
        float *output = (float *)run->outputs[0] + block * length * inner;
        if (inner == 1) {
            kernels->softmax(input, output, length);
            continue;
        }
        kernels->transpose(input, inner, length, inner, scratch, length);
        for (size_t row = 0; row < inner; row++)
            kernels->softmax(scratch + row * length, scratch + row * length, length);
        kernels->transpose(scratch, length, inner, length, output, inner);
    }
}

static bool run_softmax(const Run *run, Error *error) {
    (void)error;
    const State *state = run->layer->state;
    run_in_parallel(run, normalize_blocks, state->outer, 2 * state->length * state->inner + 50);
    return true;
}

const Operator op_softmax = {
    .required_inputs = 1,
    .state_size = sizeof(State),
    .works_in_place = true,
    .infer = infer_softmax,
    .prepare = prepare_softmax,
    .run = run_softmax,
};
