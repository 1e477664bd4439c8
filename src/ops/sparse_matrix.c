#include "ops/sparse_matrix.h"

#include <stdio.h>

enum { FEWEST_DIVIDED_ROWS = 64, MOST_BAND_ROWS = 132, MOST_OFFSET = UINT16_MAX };

/* The arrays of a packed matrix. All but the bias go slice by slice, then band by band. */
typedef struct {
    float *bias, *values;
    uint32_t *first_entries; /* of each band of each slice */
    SparseGroup *groups;
    uint16_t *offsets;
} Arrays;

static size_t group_count(const SparseMatrix *matrix, size_t rows) {
    return divide_up(rows, matrix->block_rows > 1 ? matrix->block_rows : SPARSE_GROUP_ROWS);
}

/* A sorted band's padding adds up to no more than its longest row, for each row but one of a group.
 */
static size_t most_entries(const SparseMatrix *matrix) {
    size_t longest = sparse_band_count(matrix) * matrix->channels * matrix->positions;
    return matrix->entries +
           (matrix->block_rows > 1 ? 0 : (SPARSE_GROUP_ROWS - 1) * MIN(longest, matrix->entries));
}

static Arrays locate_arrays(const SparseMatrix *matrix, const void *packed) {
    size_t slices = sparse_slice_count(matrix);
    Arrays arrays = {.bias = (float *)packed};
    arrays.values = arrays.bias + matrix->rows;
    arrays.first_entries = (uint32_t *)(arrays.values + most_entries(matrix) * matrix->block_rows);
    arrays.groups = (SparseGroup *)(arrays.first_entries + slices * sparse_band_count(matrix));
    arrays.offsets = (uint16_t *)(arrays.groups + slices * group_count(matrix, matrix->rows));
    return arrays;
}

Packing sparse_matrix_packing(const SparseMatrix *matrix,
                              void (*pack)(const Layer *, const void *const *, void *)) {
    size_t bytes =
        (matrix->rows + most_entries(matrix) * matrix->block_rows) * sizeof(float) +
        sparse_slice_count(matrix) * (sparse_band_count(matrix) * sizeof(uint32_t) +
                                      group_count(matrix, matrix->rows) * sizeof(SparseGroup)) +
        most_entries(matrix) * sizeof(uint16_t);
    return (Packing){pack, bytes,
                     (matrix->tile * 2 + matrix->reads_in_place) * 2 + (matrix->block_rows > 1)};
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

static SparseMatrix plan(const Weights *weights, Census census, size_t block_rows, size_t tile,
                         size_t slice_columns) {
    enum { WHOLE_GROUPS = SPARSE_BLOCK_ROWS * SPARSE_GROUP_ROWS };
    size_t slices = divide_up(weights->channels, MAX(slice_columns / weights->positions, 1));
    size_t rows = weights->outputs;
    /* An even number, which two threads can share. */
    size_t bands = rows < FEWEST_DIVIDED_ROWS ? 1 : round_up(divide_up(rows, MOST_BAND_ROWS), 2);
    return (SparseMatrix){.rows = rows,
                          .block_rows = block_rows,
                          .band_rows = round_up(MAX(divide_up(rows, bands), 1), WHOLE_GROUPS),
                          .entries = block_rows == 1 ? census.nonzeros : census.blocks,
                          .channels = weights->channels,
                          .positions = weights->positions,
                          .slice_channels = weights->positions > MOST_OFFSET / tile
                                                ? 0
                                                : divide_up(weights->channels, slices),
                          .tile = tile};
}

SparseMatrix sparse_matrix_plan(const Weights *weights, Census census, size_t block_rows) {
    const Machine *machine = weights->layer->machine;
    size_t tile = sparse_tile_vectors(machine->kernels, block_rows) * machine->kernels->lanes;
    size_t floats = MIN(machine->l1_bytes * 7 / 8 / sizeof(float), (size_t)MOST_OFFSET);
    return plan(weights, census, block_rows, tile, floats / tile);
}

/* A tile's sums should stay in L2 from one slice to the next, and every thread needs work. */
size_t sparse_band_blocks(const SparseMatrix *matrix, const Machine *machine, size_t tiles) {
    size_t threads = machine->threads;
    size_t for_cache =
        divide_up(matrix->rows * matrix->tile * sizeof(float), machine->l2_bytes / 2);
    size_t for_threads = tiles % threads && tiles < 4 * threads ? threads : 1;
    return CLAMP(round_up(for_cache, for_threads), 1, MAX(sparse_band_count(matrix), 1));
}

size_t sparse_scratch_floats(const SparseMatrix *matrix, size_t band_blocks) {
    size_t rows = divide_up(sparse_band_count(matrix), band_blocks) * matrix->band_rows;
    return sparse_input_floats(matrix) + rows * matrix->tile;
}

double sparse_vector_cost(const SparseMatrix *matrix, double tile_vectors) {
    /* Single rows load a vector for each multiply-add, and one more for the weight. */
    double per_entry = matrix->block_rows > 1 ? fmax(0.58 * SPARSE_BLOCK_ROWS, 4.2 / tile_vectors)
                                              : fmax(0.62 * (tile_vectors + 1), 1.5) / tile_vectors;
    return per_entry * (double)matrix->entries +
           2.5 * (double)(matrix->rows * sparse_slice_count(matrix));
}

typedef struct {
    uint16_t index, count;
} Row;

static void sort_by_count(Row *rows, size_t count) {
    for (size_t i = 1; i < count; i++) {
        Row row = rows[i];
        size_t j = i;
        for (; j > 0 && rows[j - 1].count > row.count; j--)
            rows[j] = rows[j - 1];
        rows[j] = row;
    }
}

/* Into every `step`th entry. Every column is written and only the non-zero ones are kept, which
 * spares a branch that could not be predicted. */
static void pack_row(const Arrays *to, const SparseMatrix *matrix, const Weights *weights, Row row,
                     size_t first_row, size_t first_channel, size_t lane) {
    size_t index = first_row + row.index, block_rows = matrix->block_rows;
    size_t stride = column_stride(weights), step = block_rows > 1 ? 1 : SPARSE_GROUP_ROWS;
    const float *first = weights_at(weights, index, first_channel);
    uint16_t *offsets = to->offsets + lane;
    for (size_t k = 0, kept = 0; kept < row.count; k++) {
        offsets[kept * step] = (uint16_t)k;
        kept += block_rows == 1
                    ? first[k * stride] != 0
                    : count_entries(first + k * stride, 1, 0, weights->output_stride, block_rows);
    }
    for (size_t r = 0; r < block_rows; r++) {
        float scale = weights_scale(weights, index + r);
        for (size_t i = 0; i < row.count; i++)
            to->values[i * step * block_rows + lane + r] =
                scale * first[offsets[i * step] * stride + r * weights->output_stride];
    }
    for (size_t i = 0; i < row.count; i++)
        offsets[i * step] *= matrix->reads_in_place ? 1 : (uint16_t)matrix->tile;
}

static void pack_band(Arrays *to, const SparseMatrix *matrix, const Weights *weights, Range band,
                      Range channels) {
    size_t block_rows = matrix->block_rows, together = block_rows > 1 ? 1 : SPARSE_GROUP_ROWS;
    size_t count = range_size(band) / block_rows;
    Row rows[MOST_BAND_ROWS];
    for (size_t i = 0, index = 0; i < count; i++, index += block_rows)
        rows[i] = (Row){(uint16_t)index,
                        (uint16_t)count_in_row(weights, band.begin + index, block_rows, channels)};
    sort_by_count(rows, count);
    /* The shortest row fills up the first group. */
    for (size_t end = (count - 1) % together + 1; end <= count; end += together, to->groups++) {
        size_t entries = rows[end - 1].count * together;
        *to->groups = (SparseGroup){rows[end - 1].count};
        memset(to->offsets, 0, entries * sizeof *to->offsets);
        memset(to->values, 0, entries * block_rows * sizeof *to->values);
        for (size_t lane = 0; lane < together; lane++) {
            Row row = rows[MAX(end + lane, together) - together];
            to->groups->rows[lane] = row.index;
            pack_row(to, matrix, weights, row, band.begin, channels.begin, lane);
        }
        to->offsets += entries;
        to->values += entries * block_rows;
    }
}

void sparse_matrix_pack(const SparseMatrix *matrix, const Weights *weights, void *packed) {
    Arrays to = locate_arrays(matrix, packed);
    const uint16_t *first_offset = to.offsets;
    for (size_t row = 0; row < matrix->rows; row++)
        to.bias[row] = weights_bias(weights, row);
    for (size_t channel = 0; channel < matrix->channels; channel += matrix->slice_channels)
        for (size_t band = 0; band < sparse_band_count(matrix); band++) {
            *to.first_entries++ = (uint32_t)(to.offsets - first_offset);
            pack_band(&to, matrix, weights, sparse_band_rows(matrix, (Range){band, band + 1}),
                      (Range){channel, MIN(channel + matrix->slice_channels, matrix->channels)});
        }
}

SparseJob sparse_matrix_job(const SparseMatrix *matrix, const Run *run, size_t slice, size_t band,
                            float *sums) {
    Arrays arrays = locate_arrays(matrix, run->packed);
    Range rows = sparse_band_rows(matrix, (Range){band, band + 1});
    size_t first_entry = arrays.first_entries[slice * sparse_band_count(matrix) + band];
    bool is_last = (slice + 1) * matrix->slice_channels >= matrix->channels;
    return (SparseJob){
        .groups = arrays.groups + slice * group_count(matrix, matrix->rows) +
                  group_count(matrix, rows.begin),
        .group_count = group_count(matrix, range_size(rows)),
        .block_rows = matrix->block_rows,
        .offsets = arrays.offsets + first_entry,
        .values = arrays.values + first_entry * matrix->block_rows,
        .bias = slice == 0 ? arrays.bias + rows.begin : nullptr,
        .sums = sums,
        .sums_stride = matrix->tile,
        .output = sums,
        .output_stride = matrix->tile,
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
    return plan(weights, census, 1, 1, MOST_OFFSET);
}

static void multiply_bands(const Run *run, Range bands, float *) {
    const SparseMatrix *matrix = run->job;
    for (size_t item = bands.begin; item < bands.end; item++) {
        size_t row = item / sparse_band_count(matrix), band = item % sparse_band_count(matrix);
        Range rows = sparse_band_rows(matrix, (Range){band, band + 1});
        size_t first = row * matrix->rows + rows.begin;
        float *output = (float *)run->outputs[0] + first;
        for (size_t slice = 0; slice < sparse_slice_count(matrix); slice++) {
            SparseJob job = sparse_matrix_job(matrix, run, slice, band, output);
            job.residual = run->residual && slice == 0 ? run->residual + first : nullptr;
            job.input = (const float *)run->inputs[0] + row * matrix->channels +
                        slice * matrix->slice_channels;
            run->layer->machine->kernels->sparse_column(&job);
        }
        epilogue_activate(run->layer, output, 1, range_size(rows), range_size(rows));
    }
}

void sparse_column_run(const Run *run, const SparseMatrix *matrix, size_t input_rows) {
    Run multiplying = *run;
    multiplying.job = matrix;
    size_t bands = sparse_band_count(matrix);
    run_in_parallel(&multiplying, multiply_bands, input_rows * bands,
                    (size_t)sparse_column_cost((Census){matrix->entries, 0}, matrix->rows) / bands);
}
