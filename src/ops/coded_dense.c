/* Convolutions of codes on pixels, and matrix products: the dense method and the depthwise one. */
#include "ops/coded.h"
#include "ops/padding.h"
#include "ops/weights.h"

enum { FEWEST_BLOCK_ROWS = 48 };

/* A patch is `runs` runs of codes, and a group's channels are `panels` panels. */
typedef struct {
    bool is_pointwise, is_solid; /* the second if a window's row is one run */
    size_t images, rows, channels;
    size_t runs, run_quads, columns, padded_columns, panels;
} Geometry;

static Geometry geometry_of(const Layer *layer) {
    const Coded *coded = layer->state;
    const Window *w = &coded->sliding.window;
    size_t pixels = (size_t)w->y.output * w->x.output;
    Geometry g = {.is_pointwise = window_positions(w) == 1 && w->y.stride == 1 &&
                                  w->x.stride == 1 && !window_needs_padding(w),
                  .is_solid = coded->groups == 1 && w->x.dilation == 1,
                  .images = shape_count(&layer->outputs->shape) / coded->weights.outputs / pixels,
                  .rows = pixels,
                  .channels = coded->groups * coded->weights.channels,
                  .columns = coded->weights.outputs / coded->groups};
    if (g.is_pointwise)
        g.rows *= g.images, g.images = 1;
    g.runs = g.is_solid ? (size_t)w->y.size : window_positions(w);
    g.run_quads = divide_up(coded->weights.channels * (g.is_solid ? w->x.size : 1), QUAD);
    g.padded_columns = round_up(g.columns, coded->kernels->lanes);
    g.panels = divide_up(g.columns, coded->kernels->panel_columns);
    return g;
}

static size_t column_bytes(const Geometry *g) { return g->runs * g->run_quads * QUAD; }

static double ending_cycles(const Layer *layer) {
    const Ending *ending = &((const Coded *)layer->state)->ending;
    return 2.5 + layer->epilogue.has_residual + (ending->rounding.step != 0);
}

static double cost_dense(const Layer *layer) {
    const Coded *coded = layer->state;
    Geometry g = geometry_of(layer);
    double columns = (double)(coded->groups * g.padded_columns);
    double each =
        (double)(g.runs * g.run_quads) * coded->kernels->dot_cycles * 1.05 + ending_cycles(layer);
    return (double)g.images * fmax((double)g.rows * columns / (double)coded->kernels->lanes * each,
                                   columns * (double)column_bytes(&g) / MEMORY_BYTES_PER_CYCLE);
}

static void pack_panel(const Coded *coded, const Geometry *g, Range outputs, int8_t *panel) {
    enum { CHANNELS_AT_ONCE = 64 }; /* so that both sides stay in L1 */
    const ByteWeights weights = coded->weights;
    size_t pitch = round_up(range_size(outputs), coded->kernels->lanes) * QUAD;
    size_t across = weights.positions / g->runs;
    for (size_t begin = 0; begin < weights.channels; begin += CHANNELS_AT_ONCE) {
        size_t end = MIN(begin + CHANNELS_AT_ONCE, weights.channels);
        for (size_t p = 0; p < weights.positions; p++) {
            size_t first = p / across * g->run_quads * QUAD + p % across * weights.channels;
            for (size_t output = outputs.begin; output < outputs.end; output++) {
                int8_t *column = panel + (output - outputs.begin) * QUAD;
                for (size_t c = begin, k = first + begin; c < end; c++, k++)
                    column[k / QUAD * pitch + k % QUAD] = byte_weight(&weights, output, c, p);
            }
        }
    }
}

static void pack_dense(const Layer *layer, const void *const *, void *packed) {
    const Coded *coded = layer->state;
    Geometry g = geometry_of(layer);
    int8_t *panels = coded_pack_starts(coded, memset(packed, 0, layer->packing.bytes));
    for (size_t group = 0; group < coded->groups; group++)
        for (size_t c = 0; c < g.columns; c += coded->kernels->panel_columns) {
            size_t first = group * g.columns + c;
            pack_panel(coded, &g,
                       (Range){first, first + MIN(g.columns - c, coded->kernels->panel_columns)},
                       panels + (group * g.padded_columns + c) * column_bytes(&g));
        }
}

/* A last quad reads past its run, which the arena's margins allow. Those weights are zero. */
static void prepare_dense(Layer *layer) {
    const Coded *coded = layer->state;
    const Window *w = &coded->sliding.window;
    Geometry g = geometry_of(layer);
    layer->packing = (Packing){pack_dense, coded_starts_bytes(coded) +
                                               coded->groups * g.padded_columns * column_bytes(&g)};
    if (window_needs_padding(w))
        layer->shared_floats = multiply_sizes(padded_pixels(w), g.channels) / sizeof(float) + 2;
}

typedef struct {
    Geometry geometry;
    CodeGemmJob job;
    const Ending *ending;
    size_t row_blocks, panel_blocks;
} Multiplication;

static void multiply_blocks(const Run *run, Range blocks, float *) {
    const Coded *coded = run->layer->state;
    const Multiplication *whole = run->job;
    const Geometry *g = &whole->geometry;
    const int8_t *panels = (const int8_t *)run->packed + coded_starts_bytes(coded);
    size_t width = coded->kernels->panel_columns;
    CodeGemmJob job = whole->job;
    for (size_t block = blocks.begin; block < blocks.end; block++) {
        size_t outer = block / whole->panel_blocks, group = outer % coded->groups;
        Range share = even_share(g->panels, whole->panel_blocks, block % whole->panel_blocks);
        Range columns = {share.begin * width, MIN(share.end * width, g->columns)};
        size_t first = group * g->columns;
        job.rows = even_share(g->rows, whole->row_blocks, outer / coded->groups);
        job.input = whole->job.input + group * coded->weights.channels;
        /* Later rows find small weights in L2. */
        job.prefetches = whole->job.prefetches || block < blocks.begin + whole->panel_blocks;
        for (size_t c = columns.begin; c < columns.end; c += width) {
            job.channels = (Range){first + c, first + MIN(c + width, columns.end)};
            job.panel = panels + (group * g->padded_columns + c) * column_bytes(g);
            coded->kernels->gemm(&job, whole->ending);
        }
        if (!ending_takes(run->layer->epilogue.activation.kind))
            epilogue_activate(run->layer,
                              (float *)whole->ending->output + job.rows.begin * job.output_stride +
                                  first + columns.begin,
                              range_size(job.rows), range_size(columns), job.output_stride);
    }
}

void coded_multiply(const Run *run, const uint8_t *image, const Ending *ending) {
    const Coded *coded = run->layer->state;
    const Machine *machine = run->layer->machine;
    const Window *w = &coded->sliding.window;
    Geometry g = geometry_of(run->layer);
    size_t line = padded_length(&w->x) * g.channels;
    bool has_large_weights = run->layer->packing.bytes > machine->l2_bytes / 2;
    Multiplication whole = {g,
                            {.input = image,
                             .line_rows = g.is_pointwise ? SIZE_MAX : (size_t)w->x.output,
                             .line_stride = w->y.stride * line,
                             .row_stride = w->x.stride * g.channels,
                             .runs_down = {(size_t)w->y.size, w->y.dilation * line},
                             .runs_across = {g.runs / w->y.size, w->x.dilation * g.channels},
                             .run_quads = g.run_quads,
                             .output_stride = coded->weights.outputs,
                             .prefetches = has_large_weights},
                            ending};
    /* Either the weights stay in L2 while rows pass through L1, or the rows stay in L2. */
    size_t room = has_large_weights ? machine->l2_bytes / 2 : machine->l1_bytes / 2;
    size_t block_rows = MAX(room / (g.channels + MIN(g.columns, CACHE_LINE)), FEWEST_BLOCK_ROWS);
    whole.row_blocks = MAX((g.rows + block_rows / 2) / block_rows, 1);
    whole.panel_blocks = whole.row_blocks >= 4 * machine->threads ? 1 : g.panels;
    size_t blocks = whole.row_blocks * coded->groups * whole.panel_blocks;
    Run multiplying = *run;
    multiplying.job = &whole;
    run_in_parallel(&multiplying, multiply_blocks, blocks,
                    (size_t)cost_dense(run->layer) / g.images / blocks);
}

static void run_dense(const Run *run) {
    const Coded *coded = run->layer->state;
    const Window *w = &coded->sliding.window;
    Geometry g = geometry_of(run->layer);
    for (size_t n = 0; n < g.images; n++) {
        const uint8_t *image =
            (const uint8_t *)run->inputs[0] + n * w->y.input * w->x.input * g.channels;
        if (window_needs_padding(w)) {
            pad_image(run, &(Padding){w, image, g.channels, (uint8_t)coded->input.zero});
            image = (const uint8_t *)run->shared_scratch;
        }
        Ending ending = coded_ending(run, n * g.rows * coded->weights.outputs);
        coded_multiply(run, image, &ending);
    }
}

static size_t window_quads(const Window *w) { return divide_up(w->y.size, QUAD) * w->x.size; }

static double cost_depthwise(const Layer *layer) {
    const Coded *coded = layer->state;
    const Window *w = &coded->sliding.window;
    size_t channels = coded->weights.outputs;
    if (coded->groups == 1 || coded->groups != channels || coded->weights.channels > 1)
        return INFINITY;
    size_t vectors =
        shape_count(&layer->outputs->shape) / channels * divide_up(channels, coded->kernels->lanes);
    double interleaving = 1.5 * w->x.stride * (double)divide_up(w->y.size, QUAD);
    return (double)vectors * ((double)window_quads(w) * coded->kernels->dot_cycles * 1.4 +
                              interleaving + ending_cycles(layer));
}

static void pack_depthwise(const Layer *layer, const void *const *, void *packed) {
    const Coded *coded = layer->state;
    const Window *w = &coded->sliding.window;
    size_t block = coded->kernels->panel_columns;
    int8_t *weights = coded_pack_starts(coded, memset(packed, 0, layer->packing.bytes));
    for (size_t c = 0; c < coded->weights.outputs; c++)
        for (size_t p = 0; p < coded->weights.positions; p++) {
            size_t y = p / w->x.size,
                   quad = c / block * window_quads(w) + y / QUAD * w->x.size + p % w->x.size;
            weights[(quad * block + c % block) * QUAD + y % QUAD] =
                byte_weight(&coded->weights, c, 0, p);
        }
}

static void prepare_depthwise(Layer *layer) {
    const Coded *coded = layer->state;
    const Window *w = &coded->sliding.window;
    size_t block = coded->kernels->panel_columns;
    layer->packing = (Packing){pack_depthwise,
                               coded_starts_bytes(coded) + round_up(coded->weights.outputs, block) *
                                                               window_quads(w) * QUAD};
    layer->thread_floats = code_window_scratch(w, block) / sizeof(float);
}

static void slide_over_rows(const Run *run, Range rows, float *scratch) {
    const Coded *coded = run->layer->state;
    const Window *w = &coded->sliding.window;
    size_t channels = coded->weights.outputs, height = (size_t)w->y.output,
           line = w->x.output * channels;
    CodeWindowJob job = {w, .channels = channels,
                         .weights = (const int8_t *)run->packed + coded_starts_bytes(coded),
                         (uint8_t)coded->input.zero, scratch};
    for (size_t row = rows.begin; row < rows.end; row++) {
        size_t image = row / height;
        Ending ending = coded_ending(run, image * height * line);
        job.input = (const uint8_t *)run->inputs[0] + image * w->y.input * w->x.input * channels;
        job.row = row % height;
        coded->kernels->depthwise(&job, &ending);
        if (!ending_takes(run->layer->epilogue.activation.kind))
            epilogue_activate(run->layer, (float *)run->outputs[0] + row * line, 1, line, line);
    }
}

static void run_depthwise(const Run *run) {
    const Layer *layer = run->layer;
    size_t rows =
        (size_t)layer->outputs->shape.dims[0] * ((const Sliding *)layer->state)->window.y.output;
    run_in_parallel(run, slide_over_rows, rows, (size_t)cost_depthwise(layer) / rows);
}

const CodedMethod coded_dense = {"int8 dense", cost_dense, prepare_dense, run_dense};
const CodedMethod coded_depthwise = {"int8 depthwise", cost_depthwise, prepare_depthwise,
                                     run_depthwise};
