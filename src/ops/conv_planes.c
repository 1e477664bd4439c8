/* Convolution over planes, as a sparse matrix times tiles of pixels. A dense layer among sparse
 * ones, such as the stem, runs here too: as blocks of rows with none left out. */
#include "ops/conv.h"

static size_t tile_vectors(const PlanesPlan *plan) { return divide_up(plan->vectors, plan->tiles); }

/* A copy of the inputs fits L1 better, and takes less to address. */
enum { USES_WORTH_A_COPY = 16 };

static PlanesPlan plan_planes(const Layer *layer, size_t block_rows) {
    const Conv *conv = layer->state;
    Weights weights = conv_weights(layer, nullptr);
    PlanesPlan plan = {sparse_matrix_plan(&weights, conv->census, block_rows),
                       divide_up(conv->output.pixels, layer->machine->kernels->lanes)};
    plan.matrix.reads_in_place =
        conv_is_pointwise(conv) && plan.matrix.entries < USES_WORTH_A_COPY * plan.matrix.channels;
    plan.tiles = divide_up(conv->output.pixels, plan.matrix.tile);
    plan.band_blocks =
        sparse_band_blocks(&plan.matrix, layer->machine, conv->output.batch * plan.tiles);
    return plan;
}

static double cost_of_blocks(const Layer *layer, size_t block_rows) {
    const Conv *conv = layer->state;
    PlanesPlan plan = plan_planes(layer, block_rows);
    const SparseMatrix *matrix = &plan.matrix;
    if ((block_rows > 1 && conv->census.blocks == 0) || matrix->slice_channels == 0)
        return INFINITY;
    double gathering =
        conv_is_pointwise(conv)
            ? 2 * (double)matrix->channels
            : 2.5 * (double)(matrix->channels * matrix->positions) + 6 * (double)matrix->positions;
    double products = sparse_vector_cost(matrix, (double)plan.vectors / (double)plan.tiles);
    double bytes = (double)sparse_matrix_packing(matrix, nullptr).bytes;
    return (double)(conv->output.batch * plan.vectors) * (products + gathering) +
           0.3 * bytes / MEMORY_BYTES_PER_CYCLE;
}

static size_t best_block_rows(const Layer *layer) {
    return cost_of_blocks(layer, SPARSE_BLOCK_ROWS) < cost_of_blocks(layer, 1) ? SPARSE_BLOCK_ROWS
                                                                               : 1;
}

static double cost_planes(const Layer *layer, Layout layout) {
    const Conv *conv = layer->state;
    if (layout != LAYOUT_PLANES || !layer->has_constant_weights || conv->groups > 1 ||
        !window_fits_planes(layer))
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
    layer->thread_floats = sparse_scratch_floats(matrix, conv->planes.band_blocks);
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
                        .vectors = range_size(vectors),
                        .rows = scratch,
                        .row_stride = matrix->tile};
    for (size_t slice = 0, channel = 0; channel < matrix->channels; slice++) {
        patches.input = (const float *)run->inputs[CONV_X] +
                        (image * matrix->channels + channel) * patches.plane_stride;
        patches.channels = MIN(matrix->slice_channels, matrix->channels - channel);
        channel += patches.channels;
        if (!matrix->reads_in_place)
            kernels->gather_patches(&patches);
        float *sums = scratch + sparse_input_floats(matrix);
        for (size_t band = bands.begin; band < bands.end;
             band++, sums += matrix->band_rows * matrix->tile) {
            SparseJob job = sparse_matrix_job(matrix, run, slice, band, sums);
            job.input = matrix->reads_in_place ? patches.input + patches.first_pixel : scratch;
            job.input_stride = matrix->reads_in_place ? patches.plane_stride : 0;
            job.vectors = patches.vectors;
            if (channel < matrix->channels) {
                kernels->sparse(&job);
                continue;
            }
            Range rows = sparse_band_rows(matrix, (Range){band, band + 1});
            size_t corner =
                (image * matrix->rows + rows.begin) * output_stride + patches.first_pixel;
            job.output = (float *)run->outputs[0] + corner;
            job.residual = run->residual ? run->residual + corner : nullptr;
            job.output_stride = output_stride;
            job.prefetches = vectors.end < conv->planes.vectors;
            kernels->sparse(&job);
            epilogue_activate(run->layer, job.output, range_size(rows),
                              patches.vectors * kernels->lanes, output_stride);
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
