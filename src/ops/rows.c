#include "ops/rows.h"

Range same_rows(const Layer *, Range rows) { return rows; }

static bool run_blend_means(const Run *run, Error *) {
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

const Operator op_blend_means = {.run = run_blend_means};
