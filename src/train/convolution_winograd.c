/* 3x3 convolutions by Winograd's F(4x4, 3x3), which needs a quarter of the multiplications. */
#include "ops/dense_product.h"
#include "train/convolution.h"

enum { TILE = 4, INPUT_TILE = 6 };
enum { SMALL_BLOCK = 24, LARGE_BLOCK = 48 };

typedef struct {
    const Convolution *conv;
    size_t tiles, blocks, input_stride, product_stride;
} TilePlan;

static bool is_plain_three(const WindowAxis *axis) {
    return axis->size == 3 && axis->stride == 1 && axis->dilation == 1 && axis->pad >= 0 &&
           axis->pad <= 2 && axis->output - axis->pad <= axis->input;
}

size_t winograd_tile_count(const Step *step, const Convolution *conv) {
    /* Transforming the weights takes as long as multiplying about this many tiles by them. */
    enum { TILES_FOR_WEIGHTS = 24 };
    const Window *w = &conv->window;
    size_t lanes = step->kernels->lanes;
    if (conv->groups > 1 || conv->stored_taps != WINOGRAD_TAPS || !is_plain_three(&w->y) ||
        !is_plain_three(&w->x) || conv->y.step > 1 || conv->x.step > 1 || conv->channels % lanes ||
        conv->outputs % lanes)
        return 0;
    size_t tiles = conv->batch * divide_up(w->y.output, TILE) * divide_up(w->x.output, TILE);
    double transforms = 8.0 / (double)conv->channels + 8.0 / (double)conv->outputs;
    double cost = WINOGRAD_POSITIONS * ((double)tiles * (1 + transforms) + TILES_FOR_WEIGHTS);
    return cost < (double)(WINOGRAD_TAPS * convolution_pixels(conv)) ? tiles : 0;
}

/* Sets which of the tile's pixels exist, and returns where the first of them is. */
static size_t place_tile(WinogradTile *tile, const Window *w, size_t index, bool in_input) {
    size_t across = divide_up(w->x.output, TILE), down = divide_up(w->y.output, TILE);
    size_t line = index / across, image = line / down;
    int side = in_input ? INPUT_TILE : TILE;
    int height = in_input ? w->y.input : w->y.output, width = in_input ? w->x.input : w->x.output;
    int y = (int)(line % down) * TILE - (in_input ? w->y.pad : 0);
    int x = (int)(index % across) * TILE - (in_input ? w->x.pad : 0);
    tile->line_stride = width * tile->pixel_stride;
    tile->rows = (Range){(size_t)MAX(-y, 0), (size_t)MIN(side, height - y)};
    tile->columns = (Range){(size_t)MAX(-x, 0), (size_t)MIN(side, width - x)};
    return (image * height + MAX(y, 0)) * tile->line_stride + MAX(x, 0) * tile->pixel_stride;
}

static void transform_block(const Step *step, const Convolution *conv, const TileBlock *block,
                            bool is_input) {
    const Kernels *kernels = step->kernels;
    WinogradTile tile = {TILE, range_size(block->channels), block->position_stride,
                         .pixel_stride = is_input ? conv->channels : conv->outputs};
    const float *pixels = (is_input ? conv->input : step->of_output) + block->channels.begin;
    float *row = block->positions;
    for (size_t t = block->tiles.begin; t < block->tiles.end; t++, row += block->row_stride) {
        size_t at = place_tile(&tile, &conv->window, t, is_input);
        if (is_input)
            kernels->winograd_input(&tile, pixels + at, row);
        else
            kernels->training->winograd_output_gradients(&tile, pixels + at, row);
    }
}

void winograd_transform_input(const Step *step, const Convolution *conv, const TileBlock *block) {
    transform_block(step, conv, block, true);
}

void winograd_transform_gradients(const Step *step, const Convolution *conv,
                                  const TileBlock *block) {
    transform_block(step, conv, block, false);
}

static TilePlan plan_tiles(const Step *step, const Convolution *conv) {
    const Machine *machine = &step->space->machine;
    size_t weight_bytes = WINOGRAD_POSITIONS * conv->channels * conv->outputs * sizeof(float);
    size_t each = weight_bytes > 4 * machine->l2_bytes ? LARGE_BLOCK : SMALL_BLOCK;
    TilePlan plan = {conv, winograd_tile_count(step, conv)};
    plan.blocks = MAX(MIN(round_up(divide_up(plan.tiles, each), machine->threads), plan.tiles), 1);
    each = divide_up(plan.tiles, plan.blocks);
    plan.input_stride = staggered(each * conv->channels);
    plan.product_stride = staggered(each * step->kernels->gemm_columns);
    return plan;
}

void winograd_reserve(const Step *step, const Convolution *conv) {
    TilePlan plan = plan_tiles(step, conv);
    convolution_reserve_packing(step, conv, true);
    step_reserve(step, 0, WINOGRAD_POSITIONS * (plan.input_stride + plan.product_stride));
}

static void transform_products(const Step *step, const TilePlan *plan, Range tiles, Range columns,
                               const float *products) {
    const Convolution *conv = plan->conv;
    WinogradTile tile = {TILE, range_size(columns), plan->product_stride,
                         .pixel_stride = conv->outputs};
    for (size_t t = tiles.begin; t < tiles.end; t++, products += tile.channels) {
        size_t at = place_tile(&tile, &conv->window, t, false) + columns.begin;
        step->kernels->winograd_output(&tile, products, step->space->shared_scratch + columns.begin,
                                       conv->residual ? conv->residual + at : nullptr, conv->clamp,
                                       conv->output + at);
    }
}

static void convolve_tiles(const Step *step, const void *shared, Range blocks, float *scratch) {
    const TilePlan *plan = shared;
    const Convolution *conv = plan->conv;
    float *products = scratch + WINOGRAD_POSITIONS * plan->input_stride;
    for (size_t block = blocks.begin; block < blocks.end; block++) {
        Range tiles = even_share(plan->tiles, plan->blocks, block);
        winograd_transform_input(
            step, conv,
            &(TileBlock){tiles, {0, conv->channels}, scratch, conv->channels, plan->input_stride});
        GemmJob job = gemm_job_for_matrix(nullptr, conv->channels);
        job.rows.end = range_size(tiles);
        job.clamp = NO_CLAMP;
        job.prefetches = true;
        job.panel = step->space->shared_scratch + convolution_bias_floats(step, conv);
        for (size_t first = 0; first < conv->outputs; first += job.columns) {
            job.columns = job.output_stride =
                MIN(step->kernels->gemm_columns, conv->outputs - first);
            for (size_t p = 0; p < WINOGRAD_POSITIONS; p++) {
                job.input = scratch + p * plan->input_stride;
                job.output = products + p * plan->product_stride;
                step->kernels->gemm(&job);
                job.panel += conv->channels * job.columns;
            }
            transform_products(step, plan, tiles, (Range){first, first + job.columns}, products);
        }
    }
}

void winograd_run(const Step *step, const Convolution *conv) {
    TilePlan plan = plan_tiles(step, conv);
    convolution_pack(step, conv, true);
    step_in_parallel(step, convolve_tiles, &plan, plan.blocks,
                     plan.tiles * conv->channels * conv->outputs / plan.blocks);
}
