/* BatchNormalization, with the batch's statistics or with fixed ones. Its gate on the gradients is
 * computed again from the input, so that the way back reads the output only after a residual. */
#include "ops/arguments.h"
#include "ops/running.h"
#include "train/gradient.h"

enum { X, SCALE, BIAS, MEAN, VARIANCE };

/* Each array has a float for each channel. */
typedef struct {
    size_t rows, channels;
    float *mean, *factor, *scale, *shift, *slope, *offset, *of_scale;
} Norm;

typedef struct {
    void (*pass)(const ChannelJob *job, Range rows);
    ChannelJob job;
} Pass;

static bool prepare_norm(Step *step, Pool *pool, Error *error) {
    Norm *norm = step->state;
    if (!expect_rank(step->layer->inputs[X], 2, 4, error))
        return false;
    norm->channels = step->inputs[SCALE]->count;
    norm->rows = step->output->count / norm->channels;
    if (step->space->updates_statistics && norm->rows < 2)
        return INVALID(error, "a batch's statistics need more than one number for each channel");
    float **arrays[] = {&norm->mean,  &norm->factor, &norm->scale,   &norm->shift,
                        &norm->slope, &norm->offset, &norm->of_scale};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        if (!(*arrays[i] = pool_aligned(pool, norm->channels, sizeof(float), error)))
            return false;
    step_reserve_channel_sums(step, norm->channels);
    return true;
}

static void pass_rows(const Step *, const void *job, Range rows, float *) {
    const Pass *pass = job;
    pass->pass(&pass->job, rows);
}

static void run_pass(const Step *step, const Pass *pass) {
    const Norm *norm = step->state;
    step_in_parallel(step, pass_rows, pass, norm->rows, norm->channels / 4 + 1);
}

/* Moments about the first row, because those about zero cancel where the mean is large. The running
 * variance is the unbiased one, as in PyTorch. */
static void take_statistics(const Step *step, float *means, float *variances) {
    const Norm *norm = step->state;
    const float *x = step_input(step, X);
    const float *sums = step_sum_channels(step, step->kernels->training->channel_moments,
                                          &(ChannelJob){norm->channels, x, .centre = x});
    float *running_means = step_input(step, MEAN), *running_variances = step_input(step, VARIANCE);
    float kept = node_float(step->layer->node, "momentum", 0.9F), rows = (float)norm->rows;
    for (size_t c = 0; c < norm->channels; c++) {
        float away = sums[c] / rows;
        means[c] = x[c] + away;
        variances[c] = MAX(sums[norm->channels + c] / rows - away * away, 0);
        running_means[c] = kept * running_means[c] + (1 - kept) * means[c];
        running_variances[c] =
            kept * running_variances[c] + (1 - kept) * variances[c] * rows / (rows - 1);
    }
}

static ChannelJob job_of(const Step *step) {
    const Norm *norm = step->state;
    return (ChannelJob){norm->channels, step_input(step, X), .scale = norm->scale,
                        .shift = norm->shift, .clamp = step->clamp};
}

static void forward_norm(const Step *step) {
    const Norm *norm = step->state;
    const float *variances = step_input(step, VARIANCE);
    if (step->space->updates_statistics) {
        take_statistics(step, norm->mean, norm->factor);
        variances = norm->factor;
    } else {
        memcpy(norm->mean, step_input(step, MEAN), norm->channels * sizeof(float));
    }
    const float *gain = step_input(step, SCALE), *bias = step_input(step, BIAS);
    float epsilon = node_float(step->layer->node, "epsilon", 1e-5F);
    for (size_t c = 0; c < norm->channels; c++) {
        norm->factor[c] = 1 / sqrtf(variances[c] + epsilon);
        norm->scale[c] = gain[c] * norm->factor[c];
        norm->shift[c] = bias[c] - norm->mean[c] * norm->scale[c];
    }
    Pass pass = {step->kernels->training->channel_affine, job_of(step)};
    pass.job.residual = step->residual ? step->residual->values : nullptr;
    pass.job.output = step->output->values;
    run_pass(step, &pass);
}

static void backward_norm(const Step *step) {
    const Norm *norm = step->state;
    const TrainingKernels *kernels = step->kernels->training;
    ChannelJob job = job_of(step);
    job.gradients = step->of_output;
    job.centre = norm->mean;
    job.result = step->residual && step_clamps(step) ? step->output->values : nullptr;
    const float *sums = step_sum_channels(step, kernels->channel_gradient_sums, &job);
    float share = step->space->updates_statistics ? 1 / (float)norm->rows : 0;
    for (size_t c = 0; c < norm->channels; c++) {
        norm->of_scale[c] = sums[norm->channels + c] * norm->factor[c];
        norm->slope[c] = -share * norm->scale[c] * norm->of_scale[c] * norm->factor[c];
        norm->offset[c] = -share * norm->scale[c] * sums[c];
    }
    Sink sink = step->of_inputs[X];
    job.slope = norm->slope, job.offset = norm->offset;
    job.clamp = job.result ? NO_CLAMP : job.clamp;
    job.output = sink.data;
    job.residual = sink.adds ? sink.data : nullptr;
    if (sink.data)
        run_pass(step, &(Pass){kernels->channel_input_gradients, job});
    step_pour(step, step->of_inputs[SCALE], norm->of_scale, norm->channels, 1);
    step_pour(step, step->of_inputs[BIAS], sums, norm->channels, 1);
}

const Gradient gradient_of_batch_norm = {.inputs = 7,
                                         .reading = READS_PIXELS,
                                         .works_in_place = true,
                                         .state_size = sizeof(Norm),
                                         .fuses = FUSES_RESIDUAL | FUSES_ACTIVATION,
                                         .prepare = prepare_norm,
                                         .forward = forward_norm,
                                         .backward = backward_norm};
