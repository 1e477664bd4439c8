/* ReduceMean and GlobalAveragePool on float32. */
#include "ops/reduce.h"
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

static bool fits_mean(const Layer *layer) {
    return layer->inputs[0]->type == CLEAVE_FLOAT32 && shape_count(&layer->inputs[0]->shape) > 0;
}

static bool infer_mean(Layer *layer, Error *error) {
    unsigned *axes = &((State *)layer->state)->axes;
    bool ok = reduction_infer(axes, layer, error);
    layer->is_view = *axes == 0;
    return ok;
}

static double cost_mean(const Layer *layer, Layout) {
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

static void average_chunks(const Run *run, Range chunks, float *) {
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

static bool run_mean(const Run *run, Error *) {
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
    .averages_rows = true, .general = &op_general_reduction, .fits = fits_mean,                    \
    .infer = infer_mean, .prepare = prepare_mean, .run = run_mean

const Operator op_global_average_pool = {MEAN, KIND(REDUCE_MEAN | OVER_PIXELS)};
const Operator op_reduce_mean = {MEAN, KIND(REDUCE_MEAN), .optional_inputs = 1,
                                 .shape_inputs = 1 << 1};
