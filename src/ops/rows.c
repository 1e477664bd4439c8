#include "ops/rows.h"

#include "ops/running.h"

Range same_rows(const Layer *layer, Range rows) {
    (void)layer;
    return rows;
}

/* A tensor as blocks of whole rows: each image's pixels, or each of its planes. */
static size_t block_count(const Layer *layer) {
    ImageSize size = image_size(&layer->outputs->shape);
    return size.batch * (layer->layout == LAYOUT_PIXELS ? 1 : size.channels);
}

static void copy_blocks(const Run *run, Range blocks, float *scratch) {
    (void)scratch;
    const Layer *layer = run->layer;
    const RowRanges *ranges = layer->state;
    const int64_t *dims = layer->outputs->shape.dims;
    size_t row = (size_t)(dims[3] * (layer->layout == LAYOUT_PIXELS ? dims[1] : 1));
    size_t to_stride = stored_count(layer->outputs, layer->layout) / block_count(layer);
    for (size_t i = 0; i < layer->input_count; i++) {
        Range has = ranges->inputs[i], rows = range_overlap(has, ranges->output);
        size_t from_stride = stored_count(layer->inputs[i], layer->layout) / block_count(layer);
        const float *from = (const float *)run->inputs[i] + (rows.begin - has.begin) * row;
        float *to = (float *)run->outputs[0] + (rows.begin - ranges->output.begin) * row;
        for (size_t b = blocks.begin; b < blocks.end; b++)
            memcpy(to + b * to_stride, from + b * from_stride, range_size(rows) * row * sizeof(float));
    }
}

static bool run_copy_rows(const Run *run, Error *error) {
    (void)error;
    size_t blocks = block_count(run->layer);
    run_in_parallel(run, copy_blocks, blocks, shape_count(&run->layer->outputs->shape) / blocks / 2);
    return true;
}

static bool run_blend_means(const Run *run, Error *error) {
    (void)error;
    const Layer *layer = run->layer;
    const RowRanges *ranges = layer->state;
    size_t count = shape_count(&layer->outputs->shape);
    float *restrict mean = run->outputs[0];
    memset(mean, 0, count * sizeof *mean);
    for (size_t i = 0; i < layer->input_count; i++) {
        float share = (float)range_size(ranges->inputs[i]) / (float)range_size(ranges->output);
        const float *restrict part = run->inputs[i];
        for (size_t k = 0; k < count; k++)
            mean[k] += share * part[k];
    }
    return true;
}

const Operator op_copy_rows = {.run = run_copy_rows};
const Operator op_blend_means = {.run = run_blend_means};
