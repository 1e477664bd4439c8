#include "ops/sparse_rows.h"

SparseRows sparse_rows_plan(const Weights *weights, Census census, size_t rows) {
    SparseRows plan = {sparse_matrix_plan(weights, census, 1), rows};
    plan.tiles = divide_up(MAX(rows, 1), plan.matrix.tile);
    plan.band_blocks = sparse_band_blocks(&plan.matrix, weights->layer->machine, plan.tiles);
    return plan;
}

double sparse_rows_cost(const Machine *machine, const SparseRows *plan) {
    const SparseMatrix *matrix = &plan->matrix;
    double turning = 6 * (double)(matrix->rows + matrix->channels * plan->band_blocks);
    double vectors = (double)divide_up(MAX(plan->rows, 1), machine->kernels->lanes);
    return vectors * (sparse_vector_cost(matrix, vectors / (double)plan->tiles) + turning);
}

static void multiply_tile(const Run *run, Range rows, Range bands, float *inputs) {
    const Kernels *kernels = run->layer->machine->kernels;
    const SparseMatrix *matrix = &((const SparseRows *)run->job)->matrix;
    size_t count = range_size(rows), width = matrix->tile;
    Range outputs = sparse_band_rows(matrix, bands);
    size_t corner = rows.begin * matrix->rows + outputs.begin;
    float *sums = inputs + sparse_input_floats(matrix);
    if (count % kernels->lanes) /* so that the spare lanes hold no slow denormals */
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
            SparseJob job = sparse_matrix_job(
                matrix, run, slice, band, sums + (band - bands.begin) * matrix->band_rows * width);
            job.residual = run->residual && slice == 0 ? job.output : nullptr;
            job.input = inputs;
            job.vectors = divide_up(count, kernels->lanes);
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
