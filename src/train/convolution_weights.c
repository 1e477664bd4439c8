/* The gradients of a convolution's weights: the sum, over all pixels, of the output's gradients
 * times the patch. With Winograd it is one such sum over tiles at each position.
 *
 * A task keeps the sums of a slice of outputs and channels in its cache, while the pixels pass by
 * in blocks. Where there are too few slices for the threads, the pixels are shared out too. */
#include "ops/sliding.h"
#include "train/convolution.h"

enum { BLOCK_PIXELS = 96, SLICE_OUTPUTS = 256, SLICE_COLUMNS = 576, POINTWISE_CHANNELS = 256 };
enum { BLOCK_TILES = 32, TILE_OUTPUTS = 128, TILE_CHANNELS = 64, MOST_TASKS_PER_THREAD = 8 };

typedef struct {
    const Convolution *conv;
    bool is_winograd;
    size_t items, block_items; /* pixels or tiles */
    size_t positions;          /* sums of products: 1 unless it is Winograd */
    size_t outputs, channels;  /* of a slice */
    size_t output_slices, channel_slices, shares;
    size_t left_stride, right_stride; /* the second is also that of the sums */
    float *results;                   /* all the weights' gradients, for each share */
} Slices;

typedef struct {
    size_t group;
    Range outputs, channels;
    float *left, *right, *sums;
} Slice;

static size_t weight_count(const Convolution *conv) {
    return conv->groups * conv->outputs * conv->channels * conv->stored_taps;
}

static size_t slice_count(const Slices *plan) {
    return plan->conv->groups * plan->output_slices * plan->channel_slices;
}

/* As even as whole vectors allow. */
static size_t slice_size(size_t total, size_t most, size_t lanes) {
    return MIN(round_up(divide_up(total, divide_up(total, most)), lanes), total);
}

static Slices plan_slices(const Step *step, const Convolution *conv) {
    size_t tiles = winograd_tile_count(step, conv), taps = conv->stored_taps;
    size_t lanes = step->kernels->lanes, threads = step->space->machine.threads;
    size_t most_channels = CLAMP(SLICE_COLUMNS / taps, lanes, POINTWISE_CHANNELS);
    Slices plan = {
        conv,
        .is_winograd = tiles > 0,
        .items = tiles ? tiles : convolution_pixels(conv),
        .block_items = tiles ? BLOCK_TILES : BLOCK_PIXELS,
        .positions = tiles ? WINOGRAD_POSITIONS : 1,
        .outputs = slice_size(conv->outputs, tiles ? TILE_OUTPUTS : SLICE_OUTPUTS, lanes),
        .channels = slice_size(conv->channels, tiles ? TILE_CHANNELS : most_channels, lanes),
        .shares = 1};
    plan.output_slices = divide_up(conv->outputs, plan.outputs);
    plan.channel_slices = divide_up(conv->channels, plan.channels);
    plan.left_stride = staggered(plan.outputs);
    plan.right_stride = staggered(plan.channels * (tiles ? 1 : taps));
    size_t slices = slice_count(&plan);
    while (slices * plan.shares % threads &&
           slices * plan.shares < MOST_TASKS_PER_THREAD * threads &&
           plan.shares * plan.block_items < plan.items)
        plan.shares++;
    return plan;
}

/* From one position to the next. */
static size_t left_floats(const Slices *plan) {
    return staggered(plan->block_items * plan->left_stride);
}
static size_t right_floats(const Slices *plan) {
    return staggered(plan->block_items * plan->right_stride);
}
static size_t sum_floats(const Slices *plan) {
    return staggered(plan->outputs * plan->right_stride);
}

void convolution_reserve_weight_gradients(const Step *step, const Convolution *conv) {
    Slices plan = plan_slices(step, conv);
    step_reserve(step, plan.shares * weight_count(conv),
                 plan.positions * (left_floats(&plan) + right_floats(&plan) + sum_floats(&plan)));
}

/* Points the job at the block's two factors. They are copied unless they lie in one piece. */
static void gather_block(const Step *step, const Convolution *conv, const Slice *slice,
                         Range pixels, OuterJob *job) {
    const TrainingKernels *kernels = step->kernels->training;
    size_t outputs = conv->groups * conv->outputs, channels = conv->groups * conv->channels;
    const float *gradients = step->of_output + slice->group * conv->outputs + slice->outputs.begin;
    const float *input = conv->input + slice->group * conv->channels + slice->channels.begin;
    if (job->rows == outputs) {
        job->left = gradients + pixels.begin * outputs;
        job->left_stride = outputs;
    } else {
        WindowAxis one = {1, 1, 1, 1, 1, 0};
        kernels->gather_pixels(&(PixelPatchJob){&(Window){one, one}, gradients, outputs, job->rows,
                                                pixels, slice->left, job->left_stride});
    }
    if (convolution_is_pointwise(conv) && range_size(slice->channels) == channels &&
        job->columns == channels && channels == job->right_stride) {
        job->right = input + pixels.begin * channels;
    } else {
        kernels->gather_pixels(&(PixelPatchJob){&conv->window, input, channels,
                                                range_size(slice->channels), pixels, slice->right,
                                                job->right_stride});
    }
}

static void add_block(const Step *step, const Slices *plan, const Slice *slice, Range items,
                      bool adds) {
    const Convolution *conv = plan->conv;
    size_t columns = range_size(slice->channels) * (plan->is_winograd ? 1 : conv->stored_taps);
    OuterJob job = {slice->left,
                    slice->right,
                    plan->left_stride,
                    plan->right_stride,
                    .depth = range_size(items),
                    .rows = range_size(slice->outputs),
                    .columns = round_up(columns, step->kernels->lanes),
                    .output = slice->sums,
                    .output_stride = plan->right_stride,
                    .adds = adds};
    if (plan->is_winograd) {
        winograd_transform_gradients(
            step, conv,
            &(TileBlock){items, slice->outputs, slice->left, plan->left_stride, left_floats(plan)});
        winograd_transform_input(step, conv,
                                 &(TileBlock){items, slice->channels, slice->right,
                                              plan->right_stride, right_floats(plan)});
    } else {
        gather_block(step, conv, slice, items, &job);
    }
    for (size_t p = 0; p < plan->positions; p++) {
        step->kernels->training->outer_products(&job);
        if (p + 1 < plan->positions)
            job.left += left_floats(plan), job.right += right_floats(plan),
                job.output += sum_floats(plan);
    }
}

/* From each output's sums, by tap and then channel, to the file's order. */
static void store_slice(const Step *step, const Slices *plan, const Slice *slice, float *results) {
    const Convolution *conv = plan->conv;
    size_t taps = conv->stored_taps, channels = range_size(slice->channels);
    for (size_t row = 0; row < range_size(slice->outputs); row++) {
        size_t output = slice->group * conv->outputs + slice->outputs.begin + row;
        float *to = results + (output * conv->channels + slice->channels.begin) * taps;
        const float *sums = slice->sums + row * plan->right_stride;
        if (plan->is_winograd) {
            step->kernels->training->winograd_weight_gradients(sums, sum_floats(plan), slice->right,
                                                               channels);
            sums = slice->right;
        }
        if (taps == 1)
            memcpy(to, sums, channels * sizeof(float));
        else
            step->kernels->transpose(sums, channels, taps, channels, to, taps);
    }
}

static Range slice_range(size_t index, size_t size, size_t total) {
    return (Range){index * size, MIN((index + 1) * size, total)};
}

static void sum_slices(const Step *step, const void *job, Range tasks, float *scratch) {
    const Slices *plan = job;
    const Convolution *conv = plan->conv;
    for (size_t task = tasks.begin; task < tasks.end; task++) {
        size_t share = task / slice_count(plan), index = task % slice_count(plan);
        size_t row = index / plan->channel_slices;
        Slice slice = {row / plan->output_slices,
                       slice_range(row % plan->output_slices, plan->outputs, conv->outputs),
                       slice_range(index % plan->channel_slices, plan->channels, conv->channels),
                       .left = scratch};
        slice.right = slice.left + plan->positions * left_floats(plan);
        slice.sums = slice.right + plan->positions * right_floats(plan);
        Range items = even_share(plan->items, plan->shares, share);
        size_t blocks = divide_up(range_size(items), plan->block_items);
        for (size_t block = 0; block < blocks; block++) {
            Range part = even_share(range_size(items), blocks, block);
            add_block(step, plan, &slice, (Range){items.begin + part.begin, items.begin + part.end},
                      block > 0);
        }
        store_slice(step, plan, &slice, plan->results + share * weight_count(conv));
    }
}

void convolution_weight_gradients(const Step *step, const Convolution *conv, Sink sink) {
    Slices plan = plan_slices(step, conv);
    size_t tasks = plan.shares * slice_count(&plan);
    plan.results = plan.shares == 1 && !sink.adds ? sink.data : step->space->shared_scratch;
    step_in_parallel(step, sum_slices, &plan, tasks,
                     convolution_pixels(conv) * weight_count(conv) / tasks / 32);
    step_pour(step, sink, plan.results, weight_count(conv), plan.shares);
}
