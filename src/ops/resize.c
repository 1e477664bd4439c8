/* Resize and Upsample, one axis at a time. On pixels every pass blends whole runs of channels. */
#include "ops/resize.h"

#include "ops/running.h"

/* Along the middle of outer x length x inner. */
typedef struct {
    const ResizeAxis *axis;
    size_t outer, inner, tap_count;
} Pass;

typedef struct {
    Resize resize;
    Pass passes[MAX_RANK];
    size_t pass_count;
} State;

/* An output whose first tap has this offset takes the extrapolation value. */
static const uint32_t OUTSIDE = UINT32_MAX;

/* Shrinking comes first, and growing goes outward: so the passes with short runs have few. */
static void plan_passes(State *state, const Shape *input, Layout layout) {
    int order[MAX_RANK];
    Shape shape = *input;
    for (int i = 0; i < shape.rank; i++) {
        order[i] = layout == LAYOUT_PIXELS ? axis_in_pixels(i, shape.rank) : i;
        shape.dims[i] = input->dims[order[i]];
    }
    state->pass_count = 0;
    for (int turn = 0; turn < 2 * shape.rank; turn++) {
        bool shrinks = turn < shape.rank;
        int i = shrinks ? turn : 2 * shape.rank - 1 - turn;
        const ResizeAxis *axis = &state->resize.axes[order[i]];
        if (!resize_changes(axis) || shrinks != (axis->output < axis->input))
            continue;
        state->passes[state->pass_count++] =
            (Pass){axis, shape_span(&shape, 0, i), shape_span(&shape, i + 1, shape.rank),
                   resize_tap_count(&state->resize, axis)};
        shape.dims[i] = axis->output;
    }
}

static size_t result_count(const Pass *pass) {
    return pass->outer * (size_t)pass->axis->output * pass->inner;
}

static bool infer_resize(Layer *layer, Error *error) {
    State *state = layer->state;
    if (!infer_resize_shape(layer, error))
        return false;
    plan_passes(state, &layer->inputs[0]->shape, LAYOUT_PLAIN);
    layer->is_view = state->pass_count == 0;
    for (const Pass *pass = state->passes; pass < state->passes + state->pass_count; pass++)
        layer->window_reads += ((double)result_count(pass) + 100 * (double)pass->axis->output) *
                               (double)pass->tap_count;
    return true;
}

static double cost_resize(const Layer *layer, Layout layout) {
    const Resize *resize = layer->state;
    int rank = layer->outputs->shape.rank;
    bool fits = layout == LAYOUT_PIXELS && layer->outputs->type == CLEAVE_FLOAT32 && rank == 4 &&
                !resize_changes(&resize->axes[1]);
    return fits ? 0 : INFINITY;
}

static size_t tap_floats(const Pass *pass) {
    return multiply_sizes((size_t)pass->axis->output * 2, pass->tap_count);
}

static size_t result_floats(const Layer *layer, const Pass *pass) {
    return round_up(divide_up(result_count(pass) * type_size(layer->outputs->type), sizeof(float)),
                    16);
}

static void prepare_resize(Layer *layer) {
    State *state = layer->state;
    plan_passes(state, &layer->inputs[0]->shape, layer->layout);
    size_t taps = 0;
    layer->shared_floats = 0;
    for (size_t i = 0; i < state->pass_count; i++) {
        taps = MAX(taps, tap_floats(&state->passes[i]));
        layer->shared_floats +=
            i + 1 < state->pass_count ? result_floats(layer, &state->passes[i]) : 0;
    }
    layer->shared_floats = add_sizes(layer->shared_floats, taps);
}

typedef struct {
    const Pass *pass;
    const Tap *taps; /* whose offsets count elements */
    const char *from;
    char *to;
} Job;

static void extrapolate(const Run *run, char *to, size_t count) {
    Tensor output = {run->layer->outputs->type, .data = to};
    for (size_t i = 0; i < count; i++)
        tensor_set_real(&output, i, node_float(run->layer->node, "extrapolation_value", 0));
}

static void resize_runs(const Run *run, Range runs, float *) {
    const Job job = *(const Job *)run->job;
    const Pass pass = *job.pass;
    size_t size = type_size(run->layer->outputs->type), bytes = pass.inner * size;
    size_t outputs = (size_t)pass.axis->output, x = runs.begin % outputs;
    const char *from = job.from + runs.begin / outputs * (size_t)pass.axis->input * bytes;
    for (char *to = job.to + runs.begin * bytes; to < job.to + runs.end * bytes; to += bytes) {
        const Tap *taps = job.taps + x * pass.tap_count;
        if (taps->offset == OUTSIDE)
            extrapolate(run, to, pass.inner);
        else if (pass.tap_count == 1)
            memcpy(to, from + taps->offset * size, bytes);
        else
            run->layer->machine->kernels->blend((const float *)from, taps, pass.tap_count,
                                                (float *)to, pass.inner);
        if (++x == outputs)
            x = 0, from += (size_t)pass.axis->input * bytes;
    }
}

static inline void resize_line(const float *from, const Tap *taps, const size_t tap_count,
                               float *restrict to, size_t count) {
    for (size_t x = 0; x < count; x++, taps += tap_count)
        if (tap_count == 1)
            memcpy(&to[x], &from[taps->offset], sizeof *to);
        else
            to[x] = blend_one(from, taps, tap_count);
}

/* Along the last axis, where each run would be one float. */
static void resize_lines(const Run *run, Range lines, float *) {
    const Job *job = run->job;
    size_t count = (size_t)job->pass->axis->output, tap_count = job->pass->tap_count;
    for (size_t line = lines.begin; line < lines.end; line++) {
        const float *from = (const float *)job->from + line * (size_t)job->pass->axis->input;
        float *to = (float *)job->to + line * count;
        if (tap_count == 1)
            resize_line(from, job->taps, 1, to, count);
        else if (tap_count == 2)
            resize_line(from, job->taps, 2, to, count);
        else
            resize_line(from, job->taps, tap_count, to, count);
    }
}

/* Returns whether all outputs lie inside the input. */
static bool find_taps(const Resize *resize, const Pass *pass, Tap *taps) {
    bool are_inside = true;
    for (int64_t x = 0; x < pass->axis->output; x++, taps += pass->tap_count) {
        bool is_inside = resize_find_taps(resize, pass->axis, x, taps);
        for (size_t k = 0; k < pass->tap_count; k++)
            taps[k].offset = is_inside ? taps[k].offset * (uint32_t)pass->inner : OUTSIDE;
        are_inside &= is_inside;
    }
    return are_inside;
}

static bool run_resize(const Run *run, Error *) {
    const State *state = run->layer->state;
    float *spare = run->shared_scratch;
    Job job = {.to = (char *)run->inputs[0]};
    Run resizing = *run;
    resizing.job = &job;
    for (size_t i = 0; i < state->pass_count; i++) {
        const Pass *pass = &state->passes[i];
        bool is_last = i + 1 == state->pass_count;
        char *to = is_last ? run->outputs[0] : (char *)spare;
        spare += is_last ? 0 : result_floats(run->layer, pass);
        bool are_inside = find_taps(&state->resize, pass, (Tap *)spare);
        size_t outputs = (size_t)pass->axis->output;
        job = (Job){pass, (const Tap *)spare, job.to, to};
        if (are_inside && pass->inner == 1 && run->layer->outputs->type == CLEAVE_FLOAT32)
            run_in_parallel(&resizing, resize_lines, pass->outer, outputs * pass->tap_count);
        else
            run_in_parallel(&resizing, resize_runs, pass->outer * outputs,
                            pass->inner * pass->tap_count / 4 + 4);
    }
    return true;
}

enum { TURNED_PIXELS = 256 };

static void turn_blocks(const Run *run, Range blocks, float *) {
    ImageSize size = image_size(&run->layer->inputs[0]->shape);
    size_t each = divide_up(size.pixels, TURNED_PIXELS);
    for (size_t block = blocks.begin; block < blocks.end; block++) {
        size_t image = block / each * size.channels * size.pixels;
        Range pixels = even_share(size.pixels, each, block % each);
        run->layer->machine->kernels->transpose(
            (const float *)run->inputs[0] + image + pixels.begin, size.pixels, size.channels,
            range_size(pixels), run->shared_scratch + image + pixels.begin * size.channels,
            size.channels);
    }
}

void turn_input_to_pixels(const Run *run) {
    ImageSize size = image_size(&run->layer->inputs[0]->shape);
    run_in_parallel(run, turn_blocks, size.batch * divide_up(size.pixels, TURNED_PIXELS),
                    size.channels * TURNED_PIXELS);
}

#define RESIZE                                                                                     \
    .required_inputs = 1, .state_size = sizeof(State), .shape_inputs = 1 << 1 | 1 << 2 | 1 << 3,   \
    .infer = infer_resize, .cost = cost_resize, .prepare = prepare_resize, .run = run_resize

const Operator op_resize = {RESIZE, .optional_inputs = 3, KIND(IS_RESIZE)};
const Operator op_upsample = {RESIZE, .optional_inputs = 1, KIND(IS_UPSAMPLE)};
