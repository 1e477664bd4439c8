#include "ops/sparse_rows.h"

/* Wider tiles leave so few inputs in L1 that loading and storing the sums costs more than they. */
enum { MOST_VECTORS = 8 };

SparseRows sparse_rows_plan(const Weights *weights, Census census, size_t rows) {
    const Machine *machine = weights->layer->machine;
    size_t lanes = machine->kernels->lanes, vectors = divide_up(MAX(rows, 1), lanes);
    /* The same for any number of rows, so that the packed weights serve them all. */
    size_t slice = machine->l1_bytes * 7 / 8 / (MOST_VECTORS * lanes * sizeof(float));
    SparseRows plan = {sparse_matrix_plan(weights, census, 1, slice), rows,
                       divide_up(vectors, MOST_VECTORS)};
    plan.tile_vectors = divide_up(vectors, plan.tiles);
    size_t sums_bytes = weights->outputs * plan.tile_vectors * lanes * sizeof(float);
    size_t for_threads = plan.tiles % machine->threads ? machine->threads : 1;
    plan.band_blocks = CLAMP(round_up(divide_up(sums_bytes, machine->l2_bytes / 2), for_threads), 1,
                             MAX(sparse_band_count(&plan.matrix), 1));
    return plan;
}

double sparse_rows_cost(const Machine *machine, const SparseRows *plan) {
    const SparseMatrix *matrix = &plan->matrix;
    double width = (double)plan->tile_vectors;
    double sums = 2.5 * (double)(matrix->rows * sparse_slice_count(matrix));
    double turning = 6 * (double)(matrix->rows + matrix->channels * plan->band_blocks);
    double vectors = (double)divide_up(plan->rows, machine->kernels->lanes);
    return vectors *
           (fmax(0.62 * (width + 1), 4) / width * (double)matrix->entries + sums + turning);
}

static size_t block_outputs(const SparseRows *plan) {
    return divide_up(sparse_band_count(&plan->matrix), plan->band_blocks) * SPARSE_BAND_ROWS;
}

size_t sparse_rows_scratch(const Machine *machine, const SparseRows *plan) {
    return (plan->matrix.slice_channels + block_outputs(plan)) * plan->tile_vectors *
           machine->kernels->lanes;
}

static void multiply_tile(const Run *run, Range rows, Range bands, float *inputs) {
    const Kernels *kernels = run->layer->machine->kernels;
    const SparseMatrix *matrix = &((const SparseRows *)run->job)->matrix;
    size_t count = range_size(rows), width = round_up(count, kernels->lanes);
    Range outputs = {bands.begin * SPARSE_BAND_ROWS,
                     MIN(bands.end * SPARSE_BAND_ROWS, matrix->rows)};
    size_t corner = rows.begin * matrix->rows + outputs.begin;
    float *sums = inputs + matrix->slice_channels * width;
    if (count < width) /* so that the spare lanes hold no slow denormals */
        memset(inputs, 0, (matrix->slice_channels + range_size(outputs)) * width * sizeof(float));
    if (run->residual)
        kernels->transpose(run->residual + corner, matrix->rows, count, range_size(outputs), sums,
                           width);
    for (size_t slice = 0, first = 0; first < matrix->channels;
         slice++, first += matrix->slice_channels) {
        kernels->transpose((const float *)run->inputs[0] + rows.begin * matrix->channels + first,
                           matrix->channels, count,
                           MIN(matrix->slice_channels, matrix->channels - first), inputs, width);
        for (size_t band = bands.begin; band < bands.end; band++) {
            SparseJob job = sparse_matrix_job(matrix, run, slice, band, sums, nullptr, 0);
            job.output = sums + (band - bands.begin) * SPARSE_BAND_ROWS * width;
            job.residual = run->residual ? job.output : nullptr;
            job.input = inputs;
            job.input_stride = job.output_stride = width;
            job.vectors = width / kernels->lanes;
            kernels->sparse(&job);
        }
    }
    float *output = (float *)run->outputs[0] + corner;
    kernels->transpose(sums, width, range_size(outputs), count, output, matrix->rows);
    epilogue_activate(run->layer, output, count, range_size(outputs), matrix->rows);
}

static void multiply_tiles(const Run *run, Range items, float *scratch) {
    const SparseRows *plan = run->job;
    size_t lanes = run->layer->machine->kernels->lanes;
    for (size_t item = items.begin; item < items.end; item++) {
        Range vectors =
            even_share(divide_up(plan->rows, lanes), plan->tiles, item / plan->band_blocks);
        multiply_tile(run, (Range){vectors.begin * lanes, MIN(vectors.end * lanes, plan->rows)},
                      even_share(sparse_band_count(&plan->matrix), plan->band_blocks,
                                 item % plan->band_blocks),
                      scratch);
    }
}

void sparse_rows_run(const Run *run, const SparseRows *plan) {
    Run multiplying = *run;
    multiplying.job = plan;
    size_t items = plan->tiles * plan->band_blocks;
    run_in_parallel(&multiplying, multiply_tiles, items,
                    (size_t)sparse_rows_cost(run->layer->machine, plan) / items);
}
