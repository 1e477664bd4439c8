/* Convolution of codes on planes, which skips the blocks of four output channels that are zero.
 *
 * For a window, each plane is first copied once for each of the window's columns, shifted and
 * padded to the output's width. The window's rows are then only offsets into those copies. With a
 * stride, each phase of the input's rows has copies of its own. */
#include "ops/coded.h"
#include "ops/padding.h"
#include "ops/weights.h"

typedef struct {
    bool shifts;
    size_t phases, rows; /* of the copies */
    size_t copies;       /* of each channel */
    size_t input_stride, copy_stride, output_stride;
    size_t blocks, depth, most_quads;
} Geometry;

static Geometry geometry_of(const Layer *layer) {
    const Coded *coded = layer->state;
    const Window *w = &coded->sliding.window;
    size_t reach = (size_t)(w->y.size - 1) * w->y.dilation;
    Geometry g = {.shifts = window_positions(w) > 1 || w->y.stride > 1 || w->x.stride > 1 ||
                            window_needs_padding(w),
                  .phases = MIN((size_t)w->y.stride, reach + 1),
                  .rows = w->y.output + reach / w->y.stride,
                  .input_stride = tensor_plane_stride(layer->inputs[0], LAYOUT_PLANES),
                  .output_stride = tensor_plane_stride(layer->outputs, LAYOUT_PLANES),
                  .blocks = coded->weights.outputs / SPARSE_BLOCK_ROWS,
                  .depth = coded->weights.channels * coded->weights.positions};
    g.copies = g.phases * w->x.size;
    g.copy_stride =
        g.shifts ? element_plane_stride(g.rows * w->x.output, 1, LAYOUT_PLANES) : g.input_stride;
    g.most_quads = (coded->census.blocks + g.blocks * (QUAD - 1)) / QUAD;
    return g;
}

static size_t copied_bytes(const Layer *layer, const Geometry *g) {
    const Coded *coded = layer->state;
    return multiply_sizes(coded->weights.channels * g->copies, g->copy_stride);
}

static double shifting_cycles(const Layer *layer, const Geometry *g) {
    const Coded *coded = layer->state;
    const WindowAxis *x = &coded->sliding.window.x;
    size_t vectors = divide_up((size_t)x->output * x->stride, coded->kernels->lanes * QUAD);
    double each_row = x->stride > 2 ? 2.0 * x->output : 3.0 * (double)vectors;
    return g->shifts
               ? (double)(coded->weights.channels * g->copies) * (40 + (double)g->rows * each_row)
               : 0;
}

static double product_cycles(const Layer *layer, const Geometry *g) {
    const Coded *coded = layer->state;
    double quads = ((double)coded->census.blocks + 1.5 * (double)g->blocks) / QUAD;
    size_t tiles =
        divide_up(image_size(&layer->outputs->shape).pixels, coded->kernels->lanes * QUAD);
    return (double)tiles * (quads * (16 * coded->kernels->dot_cycles + 3) + 60 * (double)g->blocks);
}

static double cost_sparse(const Layer *layer) {
    const Coded *coded = layer->state;
    const Ending *ending = &coded->ending;
    if (layer->op != &op_coded_conv || coded->groups > 1 || coded->census.blocks == 0 ||
        !window_fits_planes(layer) || coding_is_floats(ending->output_coding) ||
        (layer->epilogue.has_residual && coding_is_floats(ending->residual_coding)))
        return INFINITY;
    Geometry g = geometry_of(layer);
    if (copied_bytes(layer, &g) > INT32_MAX)
        return INFINITY;
    return (double)layer->outputs->shape.dims[0] *
           (shifting_cycles(layer, &g) + product_cycles(layer, &g));
}

/* After the starts come each block's first quad, and then the quads. */
static uint32_t *firsts_of(const Coded *coded, const void *packed) {
    return (uint32_t *)((const char *)packed + coded_starts_bytes(coded));
}

static void pack_sparse(const Layer *layer, const void *const *, void *packed) {
    const Coded *coded = layer->state;
    const ByteWeights weights = coded->weights;
    Geometry g = geometry_of(layer);
    uint32_t *firsts = coded_pack_starts(coded, memset(packed, 0, layer->packing.bytes));
    SparseQuad *quads = (SparseQuad *)(firsts + g.blocks + 1);
    for (size_t block = 0, entry = 0; block < g.blocks; block++) {
        for (size_t k = 0; k < g.depth; k++) {
            int8_t column[SPARSE_BLOCK_ROWS], any = 0;
            for (size_t r = 0; r < SPARSE_BLOCK_ROWS; r++)
                any |= column[r] = byte_weight(&weights, block * SPARSE_BLOCK_ROWS + r, 0, k);
            if (!any)
                continue;
            quads[entry / QUAD].columns[entry % QUAD] = (uint16_t)k;
            for (size_t r = 0; r < SPARSE_BLOCK_ROWS; r++)
                quads[entry / QUAD].weights[r][entry % QUAD] = column[r];
            entry++;
        }
        entry = round_up(entry, QUAD);
        firsts[block + 1] = (uint32_t)(entry / QUAD);
    }
}

/* The scratch holds the columns' offsets, and then the copies. */
static size_t offset_floats(const Geometry *g) {
    return round_up(g->depth, CACHE_LINE / sizeof(float));
}

static void prepare_sparse(Layer *layer) {
    Geometry g = geometry_of(layer);
    layer->packing = (Packing){pack_sparse, coded_starts_bytes(layer->state) +
                                                (g.blocks + 1) * sizeof(uint32_t) +
                                                g.most_quads * sizeof(SparseQuad)};
    layer->shared_floats =
        offset_floats(&g) +
        (g.shifts ? (copied_bytes(layer, &g) + MOST_CODE_LANES) / sizeof(float) : 0);
}

static void list_offsets(const Coded *coded, const Geometry *g, uint32_t *offsets) {
    const Window *w = &coded->sliding.window;
    size_t positions = window_positions(w);
    for (size_t p = 0; p < positions; p++) {
        size_t down = p / w->x.size * w->y.dilation;
        size_t copy = down % w->y.stride * w->x.size + p % w->x.size;
        size_t first = copy * g->copy_stride + down / w->y.stride * w->x.output;
        for (size_t c = 0; c < coded->weights.channels; c++)
            offsets[c * positions + p] = (uint32_t)(first + c * g->copies * g->copy_stride);
    }
}

typedef struct {
    Geometry geometry;
    const uint8_t *planes;
    CodeSparseJob job;
    Ending ending;
    size_t pixels, chunks, bands;
} Convolution;

static void shift_planes(const Run *run, Range channels, float *) {
    const Coded *coded = run->layer->state;
    const Window *w = &coded->sliding.window;
    const Convolution *whole = run->job;
    const Geometry *g = &whole->geometry;
    enum { AT_ONCE = 16 }; /* so that the planes stay in the cache for all of their copies */
    CodeShiftJob job = {w, .rows = g->rows, .zero = (uint8_t)coded->input.zero,
                        .input_stride = g->input_stride, g->copies * g->copy_stride};
    for (size_t c = channels.begin; c < channels.end; c += AT_ONCE) {
        job.channels = MIN(channels.end - c, (size_t)AT_ONCE);
        job.input = whole->planes + c * job.input_stride;
        job.output = (uint8_t *)whole->job.input + c * job.output_stride;
        for (job.first_row = 0; job.first_row < (int)g->phases; job.first_row++)
            for (job.column = 0; job.column < w->x.size; job.column++, job.output += g->copy_stride)
                coded->kernels->shift_planes(&job);
    }
}

static void multiply_tiles(const Run *run, Range tiles, float *) {
    const Convolution *whole = run->job;
    CodeSparseJob job = whole->job;
    for (size_t tile = tiles.begin; tile < tiles.end; tile++) {
        Range lines = even_share(divide_up(whole->pixels, MOST_CODE_LANES), whole->chunks,
                                 tile / whole->bands);
        job.pixels =
            (Range){lines.begin * MOST_CODE_LANES, MIN(lines.end * MOST_CODE_LANES, whole->pixels)};
        job.blocks = even_share(whole->geometry.blocks, whole->bands, tile % whole->bands);
        ((const Coded *)run->layer->state)->kernels->sparse(&job, &whole->ending);
    }
}

static void run_sparse(const Run *run) {
    const Layer *layer = run->layer;
    const Coded *coded = layer->state;
    const Geometry g = geometry_of(layer);
    const uint32_t *firsts = firsts_of(coded, run->packed);
    ImageSize size = image_size(&layer->outputs->shape);
    size_t channels = coded->weights.channels, threads = layer->machine->threads;
    list_offsets(coded, &g, (uint32_t *)run->shared_scratch);
    Convolution whole = {g,
                         .job = {(const SparseQuad *)(firsts + g.blocks + 1), firsts,
                                 (const uint32_t *)run->shared_scratch,
                                 .output_stride = g.output_stride},
                         .pixels = size.pixels};
    /* A chunk of the pixels of every input plane stays in the cache while the blocks pass. */
    size_t lines =
        MAX(layer->machine->l1_bytes * 2 / 3 / (channels * g.copies * MOST_CODE_LANES), 4);
    whole.chunks = divide_up(divide_up(size.pixels, MOST_CODE_LANES), lines);
    whole.bands = threads == 1 ? 1 : MIN(divide_up(4 * threads, whole.chunks), g.blocks);
    Run convolving = *run;
    convolving.job = &whole;
    for (size_t n = 0, tiles = whole.chunks * whole.bands; n < size.batch; n++) {
        whole.planes = (const uint8_t *)run->inputs[0] + n * channels * g.input_stride;
        whole.job.input =
            g.shifts ? (const uint8_t *)(run->shared_scratch + offset_floats(&g)) : whole.planes;
        whole.ending = coded_ending(run, n * size.channels * g.output_stride);
        if (g.shifts)
            run_in_parallel(&convolving, shift_planes, channels,
                            (size_t)shifting_cycles(layer, &g) / channels);
        run_in_parallel(&convolving, multiply_tiles, tiles,
                        (size_t)product_cycles(layer, &g) / tiles);
    }
}

const CodedMethod coded_sparse = {"int8 sparse", cost_sparse, prepare_sparse, run_sparse};
