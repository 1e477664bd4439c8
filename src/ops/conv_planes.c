/* Convolution over planes, as a sparse matrix times tiles of pixels. A dense layer among sparse
 * ones, such as the stem, runs here too: as blocks of rows with none left out. */
#include "ops/conv.h"

static size_t tile_vectors(const PlanesPlan *plan) { return divide_up(plan->vectors, plan->tiles); }

static PlanesPlan plan_planes(const Layer *layer, size_t block_rows) {
    const Conv *conv = layer->state;
    const Machine *machine = layer->machine;
    size_t lanes = machine->kernels->lanes;
    PlanesPlan plan = {.vectors = divide_up(conv->output.pixels, lanes),
                       .gathers = !conv_is_pointwise(conv)};
    plan.tiles = divide_up(plan.vectors, machine->kernels->sparse_vectors);
    size_t tile_bytes = tile_vectors(&plan) * lanes * sizeof(float);
    Weights weights = conv_weights(layer, nullptr);
    plan.matrix =
        sparse_matrix_plan(&weights, conv->census, block_rows,
                           MIN(machine->l1_bytes * 7 / 8 / tile_bytes, (size_t)MAX_SLICE_COLUMNS));
    /* A tile's sums should stay in L2 from one slice to the next, and every thread needs work. */
    size_t tasks = conv->output.batch * plan.tiles, bands = sparse_band_count(&plan.matrix);
    size_t for_cache = divide_up(conv->output.channels * tile_bytes, machine->l2_bytes / 2);
    size_t for_threads =
        tasks % machine->threads && tasks < 8 * machine->threads ? machine->threads : 1;
    plan.band_blocks = MIN(round_up(for_cache, for_threads), bands);
    return plan;
}

static double cost_of_blocks(const Layer *layer, size_t block_rows) {
    const Conv *conv = layer->state;
    if (block_rows > 1 && conv->census.blocks == 0)
        return INFINITY;
    PlanesPlan plan = plan_planes(layer, block_rows);
    const SparseMatrix *matrix = &plan.matrix;
    double vectors = (double)(conv->output.batch * plan.vectors);
    /* Single rows load a vector for each multiply-add, and one more for the weight. */
    double width = (double)tile_vectors(&plan);
    double per_entry =
        block_rows > 1 ? 0.6 * SPARSE_BLOCK_ROWS : fmax(0.62 * (width + 1), 4) / width;
    double sums = 2.5 * (double)(matrix->rows * sparse_slice_count(matrix));
    double gathering = plan.gathers ? 2.5 * (double)(matrix->channels * matrix->positions) +
                                          6 * (double)matrix->positions
                                    : 1.5 * (double)matrix->channels;
    double bytes = (double)sparse_matrix_packing(matrix, nullptr).bytes;
    return vectors * (per_entry * (double)matrix->entries + sums + gathering) +
           0.3 * bytes / MEMORY_BYTES_PER_CYCLE;
}

static size_t best_block_rows(const Layer *layer) {
    return cost_of_blocks(layer, SPARSE_BLOCK_ROWS) < cost_of_blocks(layer, 1) ? SPARSE_BLOCK_ROWS
                                                                               : 1;
}

static double cost_planes(const Layer *layer, Layout layout) {
    const Conv *conv = layer->state;
    if (layout != LAYOUT_PLANES || !layer->has_constant_weights || conv->groups > 1 ||
        !window_fits_planes(layer) || window_positions(&conv->sliding.window) > MAX_SLICE_COLUMNS)
        return INFINITY;
    return cost_of_blocks(layer, best_block_rows(layer));
}

static void pack_planes(const Layer *layer, const void *const *inputs, void *packed) {
    Weights weights = conv_weights(layer, inputs);
    sparse_matrix_pack(&((const Conv *)layer->state)->planes.matrix, &weights, packed);
}

static void prepare_planes(Layer *layer) {
    Conv *conv = layer->state;
    conv->planes = plan_planes(layer, best_block_rows(layer));
    const SparseMatrix *matrix = &conv->planes.matrix;
    layer->choice.is_sparse = matrix->entries * matrix->block_rows * 20 < layer->weight_count * 19;
    layer->choice.kernel = !layer->choice.is_sparse ? "dense planes"
                           : matrix->block_rows > 1 ? "sparse blocks"
                                                    : "sparse";
    layer->packing = sparse_matrix_packing(matrix, pack_planes);
    if (conv->planes.gathers)
        layer->thread_floats = matrix->slice_channels * matrix->positions *
                               tile_vectors(&conv->planes) * layer->machine->kernels->lanes;
}

static void convolve_tile(const Run *run, size_t image, Range vectors, Range bands,
                          float *scratch) {
    const Kernels *kernels = run->layer->machine->kernels;
    const Conv *conv = run->layer->state;
    const SparseMatrix *matrix = &conv->planes.matrix;
    size_t output_stride = plane_stride(conv->output.pixels, LAYOUT_PLANES);
    PatchJob patches = {.window = &conv->sliding.window,
                        .plane_stride = plane_stride(conv->input.pixels, LAYOUT_PLANES),
                        .first_pixel = vectors.begin * kernels->lanes,
                        .vectors = vectors.end - vectors.begin,
                        .rows = scratch};
    size_t width = patches.vectors * kernels->lanes;
    size_t corner = image * matrix->rows * output_stride + patches.first_pixel;
    float *output = (float *)run->outputs[0] + corner;
    const float *residual = run->residual ? run->residual + corner : nullptr;
    for (size_t slice = 0, channel = 0; channel < matrix->channels; slice++) {
        patches.input = (const float *)run->inputs[CONV_X] +
                        (image * matrix->channels + channel) * patches.plane_stride;
        patches.channels = MIN(matrix->slice_channels, matrix->channels - channel);
        channel += patches.channels;
        if (conv->planes.gathers)
            kernels->gather_patches(&patches);
        for (size_t band = bands.begin; band < bands.end; band++) {
            SparseJob job =
                sparse_matrix_job(matrix, run, slice, band, output, residual, output_stride);
            job.input = conv->planes.gathers ? scratch : patches.input + patches.first_pixel;
            job.input_stride = conv->planes.gathers ? width : patches.plane_stride;
            job.vectors = patches.vectors;
            kernels->sparse(&job);
            if (channel == matrix->channels)
                epilogue_activate(run->layer, job.output, job.row_count * job.block_rows, width,
                                  output_stride);
        }
    }
}

static void convolve_tiles(const Run *run, Range items, float *scratch) {
    const PlanesPlan *plan = &((const Conv *)run->layer->state)->planes;
    for (size_t item = items.begin; item < items.end; item++) {
        size_t tile = item / plan->band_blocks;
        convolve_tile(run, tile / plan->tiles,
                      even_share(plan->vectors, plan->tiles, tile % plan->tiles),
                      even_share(sparse_band_count(&plan->matrix), plan->band_blocks,
                                 item % plan->band_blocks),
                      scratch);
    }
}

static void run_planes(const Run *run) {
    const Conv *conv = run->layer->state;
    const PlanesPlan *plan = &conv->planes;
    size_t products = plan->matrix.entries * plan->matrix.block_rows + plan->matrix.rows * 4;
    run_in_parallel(run, convolve_tiles, conv->output.batch * plan->tiles * plan->band_blocks,
                    products * tile_vectors(plan) / plan->band_blocks);
}

const ConvMethod conv_planes = {cost_planes, prepare_planes, run_planes, true};
