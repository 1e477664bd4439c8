/* ReduceMean and GlobalAveragePool. */
#include "ops/arguments.h"
#include "ops/rows.h"
#include "ops/running.h"

enum { CHUNK = 128 };

/* Means along the middle of outer x length x inner. */
typedef struct {
    size_t outer, length, inner, outer_stride;
} Pass;

/* Axes that are not neighbours take a pass each. */
typedef struct {
    unsigned axes;
    Pass passes[MAX_RANK / 2];
    size_t pass_count;
} State;

static unsigned spatial_axes(int rank) { return ((1U << rank) - 1) & ~3U; }

static bool infer_mean(Layer *layer, unsigned axes, bool keeps_axes, Error *error) {
    const Tensor *input = layer->inputs[0];
    if (input->type != CLEAVE_FLOAT32)
        return expect_floats(layer, error);
    ((State *)layer->state)->axes = axes;
    layer->is_view = axes == 0;
    Shape shape = {0};
    for (int axis = 0; axis < input->shape.rank; axis++)
        if (keeps_axes || !(axes >> axis & 1))
            shape.dims[shape.rank++] = axes >> axis & 1 ? 1 : input->shape.dims[axis];
    return expect_elements(input, error) && set_output_shape(layer, &shape);
}

static bool infer_global_average_pool(Layer *layer, Error *error) {
    return infer_mean(layer, spatial_axes(layer->inputs[0]->shape.rank), true, error);
}

static bool infer_reduce_mean(Layer *layer, Error *error) {
    int rank = layer->inputs[0]->shape.rank;
    Integers list;
    unsigned axes;
    if (!read_integers(&list, layer, "axes", 1, error) || !read_axes(&list, rank, &axes, error))
        return false;
    if (axes == 0 && !node_int(layer->node, "noop_with_empty_axes", 0))
        axes = (1U << rank) - 1;
    return infer_mean(layer, axes, node_int(layer->node, "keepdims", 1), error);
}

static double cost_mean(const Layer *layer, Layout layout) {
    (void)layout;
    unsigned axes = ((const State *)layer->state)->axes;
    return axes == spatial_axes(layer->inputs[0]->shape.rank) ? 0 : INFINITY;
}

static void prepare_mean(Layer *layer) {
    State *state = layer->state;
    Shape shape = layer->inputs[0]->shape;
    if (layer->layout != LAYOUT_PLAIN) {
        ImageSize size = image_size(&shape);
        state->passes[state->pass_count++] =
            layer->layout == LAYOUT_PIXELS
                ? (Pass){size.batch, size.pixels, size.channels, size.pixels * size.channels}
                : (Pass){size.batch * size.channels, size.pixels, 1,
                         plane_stride(size.pixels, LAYOUT_PLANES)};
        return;
    }
    for (int begin = 0, end; begin < shape.rank; begin = end + 1) {
        for (end = begin; state->axes >> end & 1;)
            end++;
        if (end == begin)
            continue;
        state->passes[state->pass_count++] =
            (Pass){shape_span(&shape, 0, begin), shape_span(&shape, begin, end),
                   shape_span(&shape, end, shape.rank), shape_span(&shape, begin, shape.rank)};
        for (int axis = begin; axis < end; axis++)
            shape.dims[axis] = 1;
    }
    for (size_t i = 0; i + 1 < state->pass_count; i++)
        layer->shared_floats += state->passes[i].outer * state->passes[i].inner;
}

static void average_chunks(const Run *run, Range chunks, float *scratch) {
    (void)scratch;
    const Kernels *kernels = run->layer->machine->kernels;
    const Pass *pass = run->job;
    size_t chunks_per_row = divide_up(pass->inner, CHUNK);
    for (size_t chunk = chunks.begin; chunk < chunks.end; chunk++) {
        size_t outer = chunk / chunks_per_row, column = chunk % chunks_per_row * CHUNK;
        const float *input = (const float *)run->inputs[0] + outer * pass->outer_stride + column;
        float *output = (float *)run->outputs[0] + outer * pass->inner + column;
        if (pass->inner == 1)
            *output = kernels->sum(input, pass->length) / (float)pass->length;
        else
            kernels->column_means(input, pass->inner, pass->length,
                                  MIN(pass->inner - column, (size_t)CHUNK), output);
    }
}

static bool run_mean(const Run *run, Error *error) {
    (void)error;
    const State *state = run->layer->state;
    const void *input = run->inputs[0];
    float *spare = run->shared_scratch;
    for (size_t i = 0; i < state->pass_count; i++) {
        const Pass *pass = &state->passes[i];
        bool is_last = i + 1 == state->pass_count;
        void *output = is_last ? run->outputs[0] : spare;
        Run step = *run;
        step.inputs = &input, step.outputs = &output, step.job = pass;
        run_in_parallel(&step, average_chunks, pass->outer * divide_up(pass->inner, CHUNK),
                        pass->length * MIN(pass->inner, (size_t)CHUNK) / 4 + 20);
        input = output;
        spare += is_last ? 0 : pass->outer * pass->inner;
    }
    return true;
}

#define MEAN                                                                                       \
    .required_inputs = 1, .state_size = sizeof(State), .cost = cost_mean, .input_rows = same_rows, \
    .averages_rows = true, .prepare = prepare_mean, .run = run_mean

const Operator op_global_average_pool = {MEAN, .infer = infer_global_average_pool};
const Operator op_reduce_mean = {MEAN, .optional_inputs = 1, .infer = infer_reduce_mean,
                                 .shape_inputs = 1 << 1};
