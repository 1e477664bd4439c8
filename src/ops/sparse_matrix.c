#include "ops/sparse_matrix.h"

#include <stdio.h>

/* The arrays of a packed matrix. Rows, columns and values go slice by slice, then band by band. */
typedef struct {
    float *bias, *values;
    uint32_t *first_entries; /* of each band of each slice */
    SparseRow *rows;
    uint16_t *columns;
} Arrays;

static size_t rows_per_slice(const SparseMatrix *matrix) {
    return matrix->rows / matrix->block_rows;
}

static Arrays locate_arrays(const SparseMatrix *matrix, const void *packed) {
    size_t slices = sparse_slice_count(matrix);
    Arrays arrays = {.bias = (float *)packed};
    arrays.values = arrays.bias + matrix->rows;
    arrays.first_entries = (uint32_t *)(arrays.values + matrix->entries * matrix->block_rows);
    arrays.rows = (SparseRow *)(arrays.first_entries + slices * sparse_band_count(matrix));
    arrays.columns = (uint16_t *)(arrays.rows + slices * rows_per_slice(matrix));
    return arrays;
}

Packing sparse_matrix_packing(const SparseMatrix *matrix,
                              void (*pack)(const Layer *, const void *const *, void *)) {
    size_t bytes = (matrix->rows + matrix->entries * matrix->block_rows) * sizeof(float) +
                   sparse_slice_count(matrix) * (sparse_band_count(matrix) * sizeof(uint32_t) +
                                                 rows_per_slice(matrix) * sizeof(SparseRow)) +
                   matrix->entries * sizeof(uint16_t);
    return (Packing){pack, bytes, matrix->slice_channels * 2 + (matrix->block_rows > 1)};
}

/* Either a row's weights are together, or there is one position for each channel. */
static size_t column_stride(const Weights *weights) {
    return weights->positions > 1 ? 1 : weights->channel_stride;
}

static inline size_t count_entries(const float *first, size_t columns, size_t stride,
                                   size_t row_stride, const size_t block_rows) {
    uint32_t count = 0;
    for (size_t k = 0; k < columns; k++) {
        uint32_t any = 0;
        for (size_t r = 0; r < block_rows; r++)
            any |= first[k * stride + r * row_stride] != 0;
        count += any;
    }
    return count;
}

/* The common cases have constant arguments, which lets the compiler use vectors. */
static size_t count_in_row(const Weights *weights, size_t row, size_t block_rows, Range channels) {
    const float *first = weights_at(weights, row, channels.begin);
    size_t columns = (channels.end - channels.begin) * weights->positions;
    if (column_stride(weights) != 1)
        return count_entries(first, columns, column_stride(weights), weights->output_stride,
                             block_rows);
    if (block_rows == 1)
        return count_entries(first, columns, 1, 0, 1);
    return count_entries(first, columns, 1, weights->output_stride, SPARSE_BLOCK_ROWS);
}

static Census take_census(const Weights *weights) {
    Census census = {
        count_entries(weights->data, weights->outputs * weights_depth(weights), 1, 0, 1), 0};
    if (weights->outputs % SPARSE_BLOCK_ROWS || column_stride(weights) != 1)
        return census;
    if (census.nonzeros == weights->outputs * weights_depth(weights))
        return (Census){census.nonzeros, census.nonzeros / SPARSE_BLOCK_ROWS};
    for (size_t row = 0; row < weights->outputs; row += SPARSE_BLOCK_ROWS)
        census.blocks +=
            count_in_row(weights, row, SPARSE_BLOCK_ROWS, (Range){0, weights->channels});
    return census;
}

Census weights_census(const Weights *weights) {
    Census *kept = weights->layer->census;
    if (!kept)
        return take_census(weights);
    if (!kept->is_taken) {
        *kept = take_census(weights);
        kept->is_taken = true;
    }
    return *kept;
}

SparseMatrix sparse_matrix_plan(const Weights *weights, Census census, size_t block_rows,
                                size_t slice_columns) {
    size_t most_channels = MAX(slice_columns / weights->positions, 1);
    size_t slices = divide_up(weights->channels, most_channels);
    return (SparseMatrix){.rows = weights->outputs,
                          .block_rows = block_rows,
                          .entries = block_rows == 1 ? census.nonzeros : census.blocks,
                          .channels = weights->channels,
                          .positions = weights->positions,
                          .slice_channels = divide_up(weights->channels, slices)};
}

static void sort_by_count(SparseRow *rows, size_t count) {
    for (size_t i = 1; i < count; i++)
        for (size_t j = i; j > 0 && rows[j - 1].count > rows[j].count; j--) {
            SparseRow longer = rows[j - 1];
            rows[j - 1] = rows[j];
            rows[j] = longer;
        }
}

/* Every column is written and only the non-zero ones are kept, which spares a branch that could not
 * be predicted. */
static void pack_row(Arrays *to, const Weights *weights, size_t row, size_t count,
                     size_t block_rows, size_t first_channel) {
    const float *first = weights_at(weights, row, first_channel);
    size_t stride = column_stride(weights);
    for (size_t k = 0, kept = 0; kept < count; k++) {
        to->columns[kept] = (uint16_t)k;
        kept += block_rows == 1
                    ? first[k * stride] != 0
                    : count_entries(first + k * stride, 1, 0, weights->output_stride, block_rows);
    }
    for (size_t r = 0; r < block_rows; r++) {
        float scale = weights_scale(weights, row + r);
        for (size_t i = 0; i < count; i++)
            to->values[i * block_rows + r] =
                scale * first[to->columns[i] * stride + r * weights->output_stride];
    }
    to->columns += count;
    to->values += count * block_rows;
}

void sparse_matrix_pack(const SparseMatrix *matrix, const Weights *weights, void *packed) {
    Arrays to = locate_arrays(matrix, packed);
    const uint16_t *first_column = to.columns;
    for (size_t row = 0; row < matrix->rows; row++)
        to.bias[row] = weights_bias(weights, row);
    for (size_t channel = 0; channel < matrix->channels; channel += matrix->slice_channels) {
        Range channels = {channel, MIN(channel + matrix->slice_channels, matrix->channels)};
        for (size_t band = 0; band < matrix->rows; band += SPARSE_BAND_ROWS) {
            size_t count = MIN(matrix->rows - band, (size_t)SPARSE_BAND_ROWS) / matrix->block_rows;
            *to.first_entries++ = (uint32_t)(to.columns - first_column);
            for (size_t i = 0; i < count; i++) {
                size_t index = i * matrix->block_rows;
                size_t entries = count_in_row(weights, band + index, matrix->block_rows, channels);
                to.rows[i] = (SparseRow){(uint16_t)index, (uint16_t)entries};
            }
            sort_by_count(to.rows, count);
            for (size_t i = 0; i < count; i++)
                pack_row(&to, weights, band + to.rows[i].index, to.rows[i].count,
                         matrix->block_rows, channel);
            to.rows += count;
        }
    }
}

SparseJob sparse_matrix_job(const SparseMatrix *matrix, const Run *run, size_t slice, size_t band,
                            float *output, const float *residual, size_t output_stride) {
    Arrays arrays = locate_arrays(matrix, run->packed);
    size_t first_row = band * SPARSE_BAND_ROWS, block_rows = matrix->block_rows;
    size_t first_entry = arrays.first_entries[slice * sparse_band_count(matrix) + band];
    bool is_last = (slice + 1) * matrix->slice_channels >= matrix->channels;
    return (SparseJob){
        .rows = arrays.rows + (slice * matrix->rows + first_row) / block_rows,
        .row_count = MIN(matrix->rows - first_row, (size_t)SPARSE_BAND_ROWS) / block_rows,
        .block_rows = block_rows,
        .columns = arrays.columns + first_entry,
        .values = arrays.values + first_entry * block_rows,
        .bias = slice == 0 ? arrays.bias + first_row : nullptr,
        .residual = residual ? residual + first_row * output_stride : nullptr,
        .output = output + first_row * output_stride,
        .output_stride = output_stride,
        .clamp = is_last ? epilogue_clamp(run->layer) : NO_CLAMP,
    };
}

void explain_sparsity(Layer *layer, double sparse_cycles, double dense_cycles) {
    const char *note = layer->choice.note;
    char *text = layer->choice.reason.text;
    size_t room = sizeof layer->choice.reason.text;
    if (note) {
        size_t length = (size_t)snprintf(text, room, "%s; ", note);
        text += length, room -= length;
    }
    double gain = dense_cycles / sparse_cycles;
    bool is_pruned = layer->zero_count * 20 > layer->weight_count;
    if (!layer->has_constant_weights)
        snprintf(text, room, "the weights are computed");
    else if (!is_pruned)
        snprintf(text, room, "not pruned");
    else if (isinf(sparse_cycles))
        snprintf(text, room, "no sparse kernel for this kind of layer");
    else if (layer->choice.is_sparse && gain >= 1)
        snprintf(text, room, "estimated %.1fx as fast as dense", gain);
    else if (layer->choice.is_sparse)
        snprintf(text, room, "dense would save less than changing layout costs");
    else if (gain > 1)
        snprintf(text, room, "sparse would save less than changing layout costs");
    else
        snprintf(text, room, "too few zeros: sparse is estimated %.1fx as slow", 1 / gain);
}

double sparse_column_cost(Census census, size_t outputs) {
    return 1.6 * (double)census.nonzeros + 15 * (double)outputs;
}

SparseMatrix sparse_column_plan(const Weights *weights, Census census) {
    return sparse_matrix_plan(weights, census, 1, MAX_SLICE_COLUMNS);
}

static void multiply_bands(const Run *run, Range bands, float *) {
    const SparseMatrix *matrix = run->job;
    for (size_t item = bands.begin; item < bands.end; item++) {
        size_t row = item / sparse_band_count(matrix), band = item % sparse_band_count(matrix);
        float *output = (float *)run->outputs[0] + row * matrix->rows;
        const float *residual = run->residual ? run->residual + row * matrix->rows : nullptr;
        for (size_t slice = 0; slice < sparse_slice_count(matrix); slice++) {
            SparseJob job = sparse_matrix_job(matrix, run, slice, band, output, residual, 1);
            job.input = (const float *)run->inputs[0] + row * matrix->channels +
                        slice * matrix->slice_channels;
            run->layer->machine->kernels->sparse_column(&job);
        }
        size_t first = band * SPARSE_BAND_ROWS;
        size_t count = MIN(matrix->rows - first, (size_t)SPARSE_BAND_ROWS);
        epilogue_activate(run->layer, output + first, 1, count, count);
    }
}

void sparse_column_run(const Run *run, const SparseMatrix *matrix, size_t input_rows) {
    Run multiplying = *run;
    multiplying.job = matrix;
    size_t bands = sparse_band_count(matrix);
    run_in_parallel(&multiplying, multiply_bands, input_rows * bands,
                    (size_t)sparse_column_cost((Census){matrix->entries, 0}, matrix->rows) / bands);
}
