/* Conv in training, dense and depthwise, with the residual add and the clamp after it. */
#include "ops/conv.h"
#include "train/convolution.h"

static const Conv *conv_of(const Step *step) { return step->layer->state; }

/* The state is the bias's gradients, which wait there for their turn. */
static bool prepare_bias(Step *step, Pool *pool, Error *error) {
    size_t channels = conv_of(step)->output.channels;
    step_reserve_channel_sums(step, channels);
    return (step->state = POOL_NEW(pool, float, channels, error)) != nullptr;
}

/* Takes the output's gradients back through the clamp, and sums them. */
static void backward_epilogue(const Step *step) {
    if (!step_clamps(step) && !step_sink(step, CONV_BIAS).data)
        return;
    ChannelJob job = {conv_of(step)->output.channels,
                      .result = step_clamps(step) ? step->output->values : nullptr,
                      .gradients = step->of_output, .clamp = step->clamp};
    const float *sums =
        step_sum_channels(step, step->kernels->training->channel_gradient_sums, &job);
    memcpy(step->state, sums, job.channels * sizeof(float));
}

static void backward_bias(const Step *step) {
    step_pour(step, step_sink(step, CONV_BIAS), step->state, conv_of(step)->output.channels, 1);
}

static Convolution forward_convolution(const Step *step) {
    const Conv *conv = conv_of(step);
    const Window *w = &conv->sliding.window;
    size_t channels = conv->input.channels / conv->groups, taps = window_positions(w);
    return (Convolution){.window = *w,
                         .batch = conv->input.batch,
                         .groups = conv->groups,
                         .channels = channels,
                         .outputs = conv->output.channels / conv->groups,
                         .weights = step_input(step, CONV_WEIGHTS),
                         .output_stride = channels * taps,
                         .channel_stride = taps,
                         .stored_taps = taps,
                         .tap_down = w->x.size,
                         .tap_across = 1,
                         .input = step_input(step, CONV_X),
                         .bias = step_input(step, CONV_BIAS),
                         .residual = step->residual ? step->residual->values : nullptr,
                         .output = step->output->values,
                         .y = {0, 1, (size_t)w->y.output},
                         .x = {0, 1, (size_t)w->x.output},
                         .clamp = step->clamp};
}

/* The inputs at phase, phase + stride, ... are all reached by the same taps. So their gradients are
 * a convolution of the output's with those taps, last first, at a stride of 1. */
typedef struct {
    WindowAxis axis;
    Placement placement;
    int first_tap, tap_step;
} Phase;

static Phase phase_of(const WindowAxis *axis, int phase) {
    Phase result = {{axis->output, (int)divide_up(axis->input - phase, axis->stride), 0, 1, 1},
                    {(size_t)phase, (size_t)axis->stride, (size_t)axis->input}};
    for (int tap = axis->size; tap-- > 0;) {
        int reach = tap * axis->dilation - axis->pad - phase;
        if (reach % axis->stride)
            continue;
        if (result.axis.size == 0) {
            result.first_tap = tap;
            result.axis.pad = reach / axis->stride;
        } else if (result.axis.size == 1) {
            result.tap_step = tap - result.first_tap;
            result.axis.dilation = result.axis.pad - reach / axis->stride;
        }
        result.axis.size++;
    }
    return result;
}

static void for_each_phase(const Step *step, Sink sink,
                           void (*action)(const Step *, const Convolution *)) {
    const Convolution forward = forward_convolution(step);
    const Window *w = &forward.window;
    Convolution back = forward;
    back.channels = forward.outputs, back.outputs = forward.channels;
    back.channel_stride = forward.output_stride, back.output_stride = forward.channel_stride;
    back.input = step->of_output, back.bias = nullptr, back.clamp = NO_CLAMP;
    back.output = sink.data, back.residual = sink.adds ? sink.data : nullptr;
    for (int down = 0; down < MIN(w->y.stride, w->y.input); down++)
        for (int across = 0; across < MIN(w->x.stride, w->x.input); across++) {
            Phase y = phase_of(&w->y, down), x = phase_of(&w->x, across);
            back.window = (Window){y.axis, x.axis};
            back.y = y.placement, back.x = x.placement;
            back.first_tap = (ptrdiff_t)y.first_tap * w->x.size + x.first_tap;
            back.tap_down = (ptrdiff_t)y.tap_step * w->x.size, back.tap_across = x.tap_step;
            action(step, &back);
        }
}

static bool prepare_conv(Step *step, Pool *pool, Error *error) {
    Convolution forward = forward_convolution(step);
    convolution_reserve(step, &forward);
    convolution_reserve_weight_gradients(step, &forward);
    for_each_phase(step, (Sink){}, convolution_reserve);
    return prepare_bias(step, pool, error);
}

static void forward_conv(const Step *step) {
    Convolution forward = forward_convolution(step);
    convolution_run(step, &forward);
}

static void backward_conv(const Step *step) {
    Convolution forward = forward_convolution(step);
    backward_epilogue(step);
    if (step->of_inputs[CONV_X].data)
        for_each_phase(step, step->of_inputs[CONV_X], convolution_run);
    if (step->of_inputs[CONV_WEIGHTS].data)
        convolution_weight_gradients(step, &forward, step->of_inputs[CONV_WEIGHTS]);
    backward_bias(step);
}

const Gradient gradient_of_conv = {.inputs = 7,
                                   .reading = READS_PIXELS,
                                   .fuses = FUSES_RESIDUAL | FUSES_ACTIVATION,
                                   .prepare = prepare_conv,
                                   .forward = forward_conv,
                                   .backward = backward_conv};

/* Depthwise layers are divided by output rows, counted through the batch. */
typedef struct {
    const Window *window;
    size_t channels, taps, rows, row_cycles, shares;
    /* In the shared scratch: zeros for a bias, the weights by tap, the same flipped, and then each
     * share's sums for their gradients. */
    float *zeros, *weights, *flipped, *sums;
} Depthwise;

static Depthwise plan_depthwise(const Step *step) {
    const Conv *conv = conv_of(step);
    const Window *w = &conv->sliding.window;
    Depthwise plan = {w, conv->input.channels, window_positions(w),
                      conv->input.batch * w->y.output};
    plan.row_cycles = w->x.output * plan.channels * plan.taps / 16 + 50;
    plan.shares = step_share_count(step, plan.rows, plan.row_cycles);
    return plan;
}

static bool prepare_depthwise(Step *step, Pool *pool, Error *error) {
    Depthwise plan = plan_depthwise(step);
    size_t weights = staggered(plan.taps * plan.channels);
    step_reserve(step, (3 + plan.shares) * weights, weights);
    return prepare_bias(step, pool, error);
}

static Depthwise pack_depthwise(const Step *step) {
    Depthwise plan = plan_depthwise(step);
    size_t channels = plan.channels, taps = plan.taps, stride = staggered(taps * channels);
    plan.zeros = memset(step->space->shared_scratch, 0, channels * sizeof(float));
    plan.weights = plan.zeros + stride;
    plan.flipped = plan.weights + stride;
    plan.sums = plan.flipped + stride;
    step->kernels->transpose(step_input(step, CONV_WEIGHTS), taps, channels, taps, plan.weights,
                             channels);
    for (size_t tap = 0; tap < taps; tap++)
        memcpy(plan.flipped + tap * channels, plan.weights + (taps - 1 - tap) * channels,
               channels * sizeof(float));
    return plan;
}

/* The part of the rows from `first` on that lies in one image, and is at most `most` high. */
static Range band_at(const Depthwise *plan, size_t first, size_t end, size_t most) {
    size_t height = (size_t)plan->window->y.output, top = first % height;
    return (Range){top, MIN(top + MIN(end - first, most), height)};
}

static void forward_rows(const Step *step, const void *job, Range rows, float *) {
    const Depthwise *plan = job;
    const Conv *conv = conv_of(step);
    const float *bias = step_input(step, CONV_BIAS);
    WindowJob band = {plan->window, .channels = plan->channels, .weights = plan->weights,
                      .bias = bias ? bias : plan->zeros, .clamp = step->clamp};
    for (size_t row = rows.begin; row < rows.end; row += range_size(band.rows)) {
        size_t image = row / plan->window->y.output;
        band.rows = band_at(plan, row, rows.end, SIZE_MAX);
        band.input = step_input(step, CONV_X) + image * conv->input.pixels * plan->channels;
        band.output = step->output->values + image * conv->output.pixels * plan->channels;
        step->kernels->window_pixels(&band);
    }
}

static void forward_depthwise(const Step *step) {
    Depthwise plan = pack_depthwise(step);
    step_in_parallel(step, forward_rows, &plan, plan.rows, plan.row_cycles);
}

static void backward_input_rows(const Step *step, const Depthwise *plan, const DepthwiseJob *job,
                                Range rows) {
    const Window *w = plan->window;
    Window back = {phase_of(&w->y, 0).axis, phase_of(&w->x, 0).axis};
    if (w->y.stride > 1 || w->x.stride > 1 || back.y.pad < 0 || back.x.pad < 0 || job->adds)
        step->kernels->training->depthwise_input_gradients(job, rows);
    else
        step->kernels->window_pixels(&(WindowJob){&back, job->of_output, job->of_input,
                                                  plan->channels, plan->flipped, plan->zeros,
                                                  NO_CLAMP, rows});
}

/* Both gradients of a band together, so that the output's are read from memory once. */
static void backward_rows(const Step *step, const Depthwise *plan, Range rows, float *sums) {
    enum { BAND_PIXELS = 48 };
    const Conv *conv = conv_of(step);
    const Window *w = plan->window;
    Sink sink = step->of_inputs[CONV_X];
    Range band;
    for (size_t row = rows.begin; row < rows.end; row += range_size(band)) {
        size_t image = row / w->y.output, at = image * conv->input.pixels * plan->channels;
        band = band_at(plan, row, rows.end, divide_up(BAND_PIXELS, w->x.output));
        DepthwiseJob job = {w,
                            plan->channels,
                            step_input(step, CONV_X) + at,
                            plan->weights,
                            step->of_output + image * conv->output.pixels * plan->channels,
                            sink.data ? sink.data + at : nullptr,
                            sums,
                            sink.adds};
        if (sink.data)
            backward_input_rows(step, plan, &job,
                                (Range){band.begin * w->y.input / w->y.output,
                                        band.end * w->y.input / w->y.output});
        step->kernels->training->depthwise_weight_gradients(&job, band);
    }
}

static void backward_shares(const Step *step, const void *job, Range shares, float *scratch) {
    const Depthwise *plan = job;
    size_t count = plan->taps * plan->channels;
    for (size_t share = shares.begin; share < shares.end; share++) {
        memset(scratch, 0, count * sizeof(float));
        backward_rows(step, plan, even_share(plan->rows, plan->shares, share), scratch);
        step->kernels->transpose(scratch, plan->channels, plan->taps, plan->channels,
                                 plan->sums + share * count, plan->taps);
    }
}

static void backward_depthwise(const Step *step) {
    backward_epilogue(step);
    Depthwise plan = pack_depthwise(step);
    step_in_parallel(step, backward_shares, &plan, plan.shares,
                     2 * plan.rows * plan.row_cycles / plan.shares);
    step_pour(step, step->of_inputs[CONV_WEIGHTS], plan.sums, plan.taps * plan.channels,
              plan.shares);
    backward_bias(step);
}

const Gradient gradient_of_depthwise = {.inputs = 7,
                                        .reading = READS_PIXELS,
                                        .fuses = FUSES_ACTIVATION,
                                        .prepare = prepare_depthwise,
                                        .forward = forward_depthwise,
                                        .backward = backward_depthwise};
