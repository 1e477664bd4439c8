/* A convolution as a matrix product, a block of pixels at a time. A block's patches are gathered,
 * unless they are single pixels, so that it can span several small images. */
#include "train/convolution.h"

#include "ops/dense_product.h"
#include "ops/sliding.h"

/* In register tiles. A large block is for weights that outgrow L2, so that each is used often. */
enum { SMALL_BLOCK = 8, LARGE_BLOCK = 32 };

typedef struct {
    const Convolution *conv;
    size_t depth, blocks, block_rows;
    bool gathers, scatters, prefetches;
} Blocks;

static bool is_one_to_one(const WindowAxis *axis) {
    return axis->size == 1 && axis->stride == 1 && axis->pad == 0 && axis->input == axis->output;
}

bool convolution_is_pointwise(const Convolution *conv) {
    return is_one_to_one(&conv->window.y) && is_one_to_one(&conv->window.x);
}

static Blocks plan_blocks(const Step *step, const Convolution *conv) {
    const Machine *machine = &step->space->machine;
    size_t depth = window_positions(&conv->window) * conv->channels;
    size_t half_l2 = machine->l2_bytes / 2 / sizeof(float), tile = step->kernels->gemm_rows;
    Blocks plan = {conv, depth, .gathers = depth > 0 && !convolution_is_pointwise(conv),
                   .scatters = conv->y.step > 1 || conv->x.step > 1,
                   .prefetches = depth * conv->outputs > half_l2};
    size_t tiles = divide_up(convolution_pixels(conv), tile);
    size_t each =
        plan.prefetches ? CLAMP(half_l2 / depth / tile, SMALL_BLOCK, LARGE_BLOCK) : SMALL_BLOCK;
    plan.blocks = MIN(round_up(divide_up(tiles, each), machine->threads), tiles);
    plan.block_rows = divide_up(tiles, plan.blocks) * tile;
    return plan;
}

static size_t patch_floats(const Blocks *plan) {
    return plan->gathers ? staggered(plan->block_rows * plan->depth) : 0;
}

void convolution_reserve(const Step *step, const Convolution *conv) {
    if (winograd_tile_count(step, conv)) {
        winograd_reserve(step, conv);
        return;
    }
    Blocks plan = plan_blocks(step, conv);
    convolution_reserve_packing(step, conv, false);
    size_t results = plan.scatters ? plan.block_rows * conv->groups * conv->outputs : 0;
    step_reserve(step, 0, patch_floats(&plan) + results);
}

static void multiply_group(const Step *step, const Blocks *plan, Range pixels, size_t group,
                           float *patches, float *output) {
    const Kernels *kernels = step->kernels;
    const Convolution *conv = plan->conv;
    size_t pixel_stride = conv->groups * conv->channels;
    const float *input = conv->input + group * conv->channels;
    GemmJob job = gemm_job_for_matrix(patches, plan->depth);
    if (plan->gathers) {
        kernels->training->gather_pixels(&(PixelPatchJob){
            &conv->window, input, pixel_stride, conv->channels, pixels, patches, plan->depth});
    } else if (plan->depth > 0) {
        job.input = input + pixels.begin * pixel_stride;
        job.row_stride = pixel_stride;
    }
    job.rows.end = range_size(pixels);
    job.output_stride = conv->groups * conv->outputs;
    job.clamp = conv->clamp;
    job.prefetches = plan->prefetches;
    const float *residual = conv->residual && !plan->scatters
                                ? conv->residual + pixels.begin * job.output_stride
                                : nullptr;
    const float *bias = step->space->shared_scratch;
    const float *panels = bias + convolution_bias_floats(step, conv);
    for (size_t column = 0; column < conv->outputs; column += job.columns) {
        size_t packed = group * round_up(conv->outputs, kernels->lanes) + column;
        size_t at = group * conv->outputs + column;
        job.columns = MIN(conv->outputs - column, kernels->gemm_columns);
        job.bias = conv->bias ? bias + packed : nullptr;
        job.panel = panels + packed * plan->depth;
        job.output = output + at;
        job.residual = residual ? residual + at : nullptr;
        kernels->gemm(&job);
    }
}

static void scatter(const Step *step, const Convolution *conv, Range pixels, const float *results) {
    size_t width = (size_t)conv->window.x.output, height = (size_t)conv->window.y.output;
    size_t channels = conv->groups * conv->outputs;
    for (size_t pixel = pixels.begin; pixel < pixels.end; pixel++, results += channels) {
        size_t line = pixel / width, x = conv->x.first + pixel % width * conv->x.step;
        size_t y = line / height * conv->y.size + conv->y.first + line % height * conv->y.step;
        float *to = conv->output + (y * conv->x.size + x) * channels;
        if (conv->residual)
            step->kernels->arithmetic(ARITHMETIC_ADD, (Operand){to, 1}, (Operand){results, 1},
                                      NO_CLAMP, to, channels);
        else
            memcpy(to, results, channels * sizeof(float));
    }
}

static void convolve_blocks(const Step *step, const void *job, Range blocks, float *scratch) {
    const Blocks *plan = job;
    const Convolution *conv = plan->conv;
    size_t tile = step->kernels->gemm_rows, total = convolution_pixels(conv);
    for (size_t block = blocks.begin; block < blocks.end; block++) {
        Range tiles = even_share(divide_up(total, tile), plan->blocks, block);
        Range pixels = {tiles.begin * tile, MIN(tiles.end * tile, total)};
        float *output = plan->scatters ? scratch + patch_floats(plan)
                                       : conv->output + pixels.begin * conv->groups * conv->outputs;
        for (size_t group = 0; group < conv->groups; group++)
            multiply_group(step, plan, pixels, group, scratch, output);
        if (plan->scatters)
            scatter(step, conv, pixels, output);
    }
}

void convolution_run(const Step *step, const Convolution *conv) {
    if (winograd_tile_count(step, conv)) {
        winograd_run(step, conv);
        return;
    }
    Blocks plan = plan_blocks(step, conv);
    if (plan.depth == 0 && conv->residual == conv->output)
        return;
    convolution_pack(step, conv, false);
    step_in_parallel(step, convolve_blocks, &plan, plan.blocks,
                     plan.block_rows * (plan.depth + 8) * conv->groups * conv->outputs / 32);
}
