/* 3x3 convolution over pixels by Winograd's F(2x2, 3x3) or F(4x4, 3x3), which need 2.25 and 4 times
 * fewer multiplications, and 1.8 and 4 times the weights.
 *
 * A task transforms a block of tiles, and then for each panel of output channels does one small
 * product for each position and transforms the results back. The packed weights are the bias, and
 * then the panels in that order. */
#include "kernels/half.h"
#include "ops/conv.h"

enum { BLOCK_TILES = 24, MOST_COLUMNS = 64 };

/* The matrices G of the weights' transform G w G^T. They go with kernels/winograd.h. */
static const float G2[4][3] = {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}};
static const float G4[6][3] = {{1.F / 4, 0, 0},
                               {-1.F / 6, -1.F / 6, -1.F / 6},
                               {-1.F / 6, 1.F / 6, -1.F / 6},
                               {1.F / 24, 1.F / 12, 1.F / 6},
                               {1.F / 24, -1.F / 12, 1.F / 6},
                               {0, 0, 1}};

static size_t position_count(int m) { return (size_t)(m + 2) * (m + 2); }

static size_t panel_count(const Layer *layer) {
    const Conv *conv = layer->state;
    return divide_up(conv->output.channels, layer->machine->kernels->gemm_columns);
}

/* The bias and the panels are padded with zeros to whole vectors. */
static size_t padded_outputs(const Layer *layer) {
    const Conv *conv = layer->state;
    return round_up(conv->output.channels, layer->machine->kernels->lanes);
}

/* The transforms of the larger tile would magnify the rounding tenfold. */
static bool uses_bfloat(const Layer *layer, int m) {
    return layer->machine->kernels->bfloat && m == 2 &&
           ((const Conv *)layer->state)->input.channels % 2 == 0;
}

/* A pair of bfloat16 numbers counts as one float. */
static size_t weight_floats(const Layer *layer, int m) {
    const Conv *conv = layer->state;
    return position_count(m) * (conv->input.channels >> uses_bfloat(layer, m)) *
           padded_outputs(layer);
}

static WinogradPlan plan_tiles(const Layer *layer, int m) {
    const Conv *conv = layer->state;
    const Window *w = &conv->sliding.window;
    size_t threads = layer->machine->threads;
    WinogradPlan plan = {m, divide_up(w->x.output, m), divide_up(w->y.output, m),
                         .panel_blocks = 1};
    plan.tiles = conv->output.batch * plan.tiles_across * plan.tiles_down;
    plan.tile_blocks = MAX((plan.tiles + BLOCK_TILES / 2) / BLOCK_TILES, 1);
    /* Threads that share tiles each transform them, so that is the last resort. */
    if (plan.tiles >= threads * BLOCK_TILES / 2)
        plan.tile_blocks = round_up(plan.tile_blocks, threads);
    else
        plan.panel_blocks = MIN(threads, panel_count(layer));
    return plan;
}

static double cost_of_tiles(const Layer *layer, int m) {
    const Conv *conv = layer->state;
    WinogradPlan plan = plan_tiles(layer, m);
    double lanes = (double)layer->machine->kernels->lanes, tiles = (double)plan.tiles;
    double weights = (double)weight_floats(layer, m);
    double products = tiles * weights / lanes * 0.56;
    double transforms =
        tiles * (double)position_count(m) *
        (ceil((double)conv->input.channels / lanes) + (double)padded_outputs(layer) / lanes) * 5;
    double loading = weights * sizeof(float) / MEMORY_BYTES_PER_CYCLE;
    return fmax(products, loading) + 0.2 * fmin(products, loading) + transforms;
}

static int best_tile(const Layer *layer) {
    return cost_of_tiles(layer, 4) < cost_of_tiles(layer, 2) ? 4 : 2;
}

static bool is_plain_three(const WindowAxis *axis) {
    return axis->size == 3 && axis->stride == 1 && axis->dilation == 1 && axis->pad <= 2 &&
           axis->output - axis->pad <= axis->input;
}

static double cost_winograd(const Layer *layer, Layout layout) {
    const Conv *conv = layer->state;
    size_t lanes = layer->machine->kernels->lanes;
    if (layout != LAYOUT_PIXELS || !layer->has_constant_weights || conv->groups > 1 ||
        !is_plain_three(&conv->sliding.window.y) || !is_plain_three(&conv->sliding.window.x) ||
        2 * conv->input.channels <= lanes || 2 * conv->output.channels <= lanes)
        return INFINITY;
    return cost_of_tiles(layer, best_tile(layer));
}

static void combine_three(const float g[3], const float *restrict a, const float *restrict b,
                          const float *restrict c, float *restrict to, size_t count) {
    for (size_t i = 0; i < count; i++)
        to[i] = g[0] * a[i] + g[1] * b[i] + g[2] * c[i];
}

/* Of one input channel, in one position's panel. */
static void store_weights(const float *weights, size_t width, size_t channel, bool is_bfloat,
                          float *panel) {
    if (!is_bfloat)
        memcpy(panel + channel * width, weights, width * sizeof *weights);
    for (size_t column = 0; is_bfloat && column < width; column++)
        ((uint16_t *)(panel + channel / 2 * width + column))[channel % 2] =
            bfloat_of_float(weights[column]);
}

static void pack_panel(const Weights *weights, int m, size_t first, size_t width, float *panel) {
    const float (*g)[3] = m == 2 ? G2 : G4;
    bool is_bfloat = uses_bfloat(weights->layer, m);
    for (size_t c = 0; c < weights->channels; c++) {
        float w[9][MOST_COLUMNS], row[3][MOST_COLUMNS], transformed[MOST_COLUMNS];
        for (size_t column = 0; column < width; column++) {
            bool exists = first + column < weights->outputs;
            float scale = exists ? weights_scale(weights, first + column) : 0;
            for (size_t p = 0; p < 9; p++)
                w[p][column] = exists ? scale * weights_at(weights, first + column, c)[p] : 0;
        }
        for (int y = 0; y < m + 2; y++) {
            for (int x = 0; x < 3; x++)
                combine_three(g[y], w[x], w[3 + x], w[6 + x], row[x], width);
            for (int x = 0; x < m + 2; x++) {
                combine_three(g[x], row[0], row[1], row[2], transformed, width);
                store_weights(transformed, width, c, is_bfloat,
                              panel + (size_t)(y * (m + 2) + x) * (weights->channels >> is_bfloat) *
                                          width);
            }
        }
    }
}

static void pack_winograd(const Layer *layer, const void *const *inputs, void *packed) {
    int m = ((const Conv *)layer->state)->winograd.m;
    Weights weights = conv_weights(layer, inputs);
    size_t columns = layer->machine->kernels->gemm_columns, outputs = padded_outputs(layer);
    float *bias = packed, *panels = bias + outputs;
    for (size_t output = 0; output < outputs; output++)
        bias[output] = output < weights.outputs ? weights_bias(&weights, output) : 0;
    for (size_t first = 0; first < weights.outputs; first += columns)
        pack_panel(&weights, m, first, MIN(columns, outputs - first),
                   panels +
                       first * (weights.channels >> uses_bfloat(layer, m)) * position_count(m));
}

/* The odd cache line keeps a tile's positions out of each other's cache sets. */
static size_t position_stride(const WinogradPlan *plan, size_t channels) {
    return plane_stride(divide_up(plan->tiles, plan->tile_blocks) * channels, LAYOUT_PLANES);
}

static void prepare_winograd(Layer *layer) {
    Conv *conv = layer->state;
    int m = best_tile(layer);
    conv->winograd = plan_tiles(layer, m);
    layer->choice.kernel = uses_bfloat(layer, m) ? "bf16 winograd 2x2"
                           : m == 2              ? "dense winograd 2x2"
                                                 : "dense winograd 4x4";
    layer->packing =
        (Packing){pack_winograd, (padded_outputs(layer) + weight_floats(layer, m)) * sizeof(float),
                  (size_t)m};
    layer->thread_floats =
        position_count(m) *
        (position_stride(&conv->winograd, conv->input.channels) +
         position_stride(&conv->winograd, layer->machine->kernels->gemm_columns));
}

/* Where a tile lies in an image of `height` x `width`, once moved up and left by the padding. */
static size_t place_tile(WinogradTile *tile, const WinogradPlan *plan, size_t index, int side,
                         int height, int width, int pad_y, int pad_x) {
    size_t line = index / plan->tiles_across, image = line / plan->tiles_down;
    int y = (int)(line % plan->tiles_down) * plan->m - pad_y;
    int x = (int)(index % plan->tiles_across) * plan->m - pad_x;
    tile->line_stride = width * tile->pixel_stride;
    tile->rows = (Range){(size_t)MAX(-y, 0), (size_t)MIN(side, height - y)};
    tile->columns = (Range){(size_t)MAX(-x, 0), (size_t)MIN(side, width - x)};
    return (image * height + MAX(y, 0)) * tile->line_stride + MAX(x, 0) * tile->pixel_stride;
}

static void transform_inputs(const Run *run, Range tiles, float *inputs) {
    const Conv *conv = run->layer->state;
    const WinogradPlan *plan = &conv->winograd;
    const Window *w = &conv->sliding.window;
    size_t channels = conv->input.channels;
    WinogradTile tile = {plan->m, channels, position_stride(plan, channels),
                         .pixel_stride = channels};
    for (size_t t = tiles.begin; t < tiles.end; t++, inputs += channels) {
        size_t at =
            place_tile(&tile, plan, t, plan->m + 2, w->y.input, w->x.input, w->y.pad, w->x.pad);
        run->layer->machine->kernels->winograd_input(&tile, (const float *)run->inputs[CONV_X] + at,
                                                     inputs);
    }
}

static void transform_products(const Run *run, Range tiles, Range columns, const float *products) {
    const Kernels *kernels = run->layer->machine->kernels;
    const Conv *conv = run->layer->state;
    const WinogradPlan *plan = &conv->winograd;
    const Window *w = &conv->sliding.window;
    WinogradTile tile = {plan->m, MIN(columns.end, conv->output.channels) - columns.begin,
                         position_stride(plan, kernels->gemm_columns),
                         .pixel_stride = conv->output.channels};
    Clamp clamp = epilogue_clamp(run->layer);
    for (size_t t = tiles.begin; t < tiles.end; t++, products += range_size(columns)) {
        size_t at =
            place_tile(&tile, plan, t, plan->m, w->y.output, w->x.output, 0, 0) + columns.begin;
        float *output = (float *)run->outputs[0] + at;
        kernels->winograd_output(&tile, products, (const float *)run->packed + columns.begin,
                                 run->residual ? run->residual + at : nullptr, clamp, output);
        for (size_t y = 0; y < tile.rows.end; y++)
            epilogue_activate(run->layer, output + y * tile.line_stride, tile.columns.end,
                              tile.channels, tile.pixel_stride);
    }
}

static void convolve_blocks(const Run *run, Range blocks, float *scratch) {
    const Kernels *kernels = run->layer->machine->kernels;
    const Conv *conv = run->layer->state;
    const WinogradPlan *plan = &conv->winograd;
    size_t depth = conv->input.channels, positions = position_count(plan->m);
    size_t input_stride = position_stride(plan, depth);
    size_t product_stride = position_stride(plan, kernels->gemm_columns);
    size_t outputs = padded_outputs(run->layer);
    float *products = scratch + positions * input_stride;
    bool is_bfloat = uses_bfloat(run->layer, plan->m);
    depth >>= is_bfloat;
    for (size_t block = blocks.begin; block < blocks.end; block++) {
        Range tiles = even_share(plan->tiles, plan->tile_blocks, block / plan->panel_blocks);
        Range panels =
            even_share(panel_count(run->layer), plan->panel_blocks, block % plan->panel_blocks);
        transform_inputs(run, tiles, scratch);
        for (float *at = scratch; is_bfloat && at < products; at += input_stride)
            kernels->bfloat->round(at, (uint16_t *)at, range_size(tiles) * conv->input.channels);
        GemmJob job = gemm_job_for_matrix(nullptr, depth);
        job.rows.end = tiles.end - tiles.begin;
        job.clamp = NO_CLAMP;
        job.prefetches = true;
        for (size_t panel = panels.begin; panel < panels.end; panel++) {
            size_t first = panel * kernels->gemm_columns;
            job.columns = job.output_stride = MIN(kernels->gemm_columns, outputs - first);
            job.panel = (const float *)run->packed + outputs + first * depth * positions;
            for (size_t p = 0; p < positions; p++, job.panel += depth * job.columns) {
                job.input = scratch + p * input_stride;
                job.output = products + p * product_stride;
                (is_bfloat ? kernels->bfloat->gemm : kernels->gemm)(&job);
            }
            transform_products(run, tiles, (Range){first, first + job.columns}, products);
        }
    }
}

static void run_winograd(const Run *run) {
    const WinogradPlan *plan = &((const Conv *)run->layer->state)->winograd;
    size_t blocks = plan->tile_blocks * plan->panel_blocks;
    run_in_parallel(run, convolve_blocks, blocks, (size_t)(run->layer->macs / 32) / blocks);
}

const ConvMethod conv_winograd = {cost_winograd, prepare_winograd, run_winograd, false};
