/* The operators on codes that have no weights. */
#include "ops/coded.h"
#include "ops/rows.h"

enum { CHUNK = 4096, MEAN_CHUNK = 256 };

static double vector_count(const Layer *layer, const Tensor *tensor) {
    return (double)shape_count(&tensor->shape) /
           (double)((const Coded *)layer->state)->kernels->lanes;
}

/* Planes of floats and of codes have different strides. */
static double cost_map(const Layer *layer, Layout layout) {
    bool is_uniform = layer->inputs[0]->type == layer->outputs->type;
    return layout == LAYOUT_PLANES && !is_uniform ? INFINITY
                                                  : 3 * vector_count(layer, layer->outputs);
}

static double cost_on_pixels(const Layer *layer, Layout layout) {
    return layout == LAYOUT_PLANES ? INFINITY : 2 * vector_count(layer, layer->inputs[0]);
}

static void map_chunks(const Run *run, Range chunks, float *) {
    const Layer *layer = run->layer;
    const Coded *coded = layer->state;
    const uint8_t *input = run->inputs[0];
    Range at = {chunks.begin * CHUNK,
                MIN(chunks.end * CHUNK, stored_count(layer->outputs, layer->layout))};
    Coding coding = coded->ending.output_coding;
    if (coded->table) {
        coded->kernels->look_up(coded->table, input + at.begin,
                                (uint8_t *)run->outputs[0] + at.begin, range_size(at));
    } else if (layer->op == &op_encode) {
        layer->machine->kernels->quantize((const float *)run->inputs[0] + at.begin,
                                          (ByteScale){coding.step, coding.zero},
                                          (uint8_t *)run->outputs[0] + at.begin, range_size(at));
    } else {
        Ending ending = coded_ending(run, 0);
        coded->kernels->rescale(input, at, 0, &ending);
    }
}

static bool run_map(const Run *run, Error *) {
    size_t count = stored_count(run->layer->outputs, run->layer->layout);
    run_in_parallel(run, map_chunks, divide_up(count, CHUNK), CHUNK / 8);
    return true;
}

static void prepare_gate(Layer *layer) {
    layer->shared_floats = (size_t)layer->outputs->shape.dims[1] + MOST_CODE_LANES;
}

static void gate_pixels(const Run *run, Range pixels, float *) {
    ImageSize size = image_size(&run->layer->outputs->shape);
    size_t first = *(const size_t *)run->job * size.pixels * size.channels;
    Ending ending = coded_ending(run, first);
    ending.scales = run->shared_scratch;
    ((const Coded *)run->layer->state)
        ->kernels->rescale((const uint8_t *)run->inputs[0] + first,
                           (Range){pixels.begin * size.channels, pixels.end * size.channels},
                           size.channels, &ending);
}

static bool run_gate(const Run *run, Error *) {
    ImageSize size = image_size(&run->layer->outputs->shape);
    float step = ((const Coded *)run->layer->state)->input.step;
    Run gating = *run;
    for (size_t n = 0; n < size.batch; n++) {
        for (size_t c = 0; c < size.channels; c++)
            run->shared_scratch[c] = step * ((const float *)run->inputs[1])[n * size.channels + c];
        for (size_t c = 0; c < MOST_CODE_LANES; c++)
            run->shared_scratch[size.channels + c] = run->shared_scratch[c];
        gating.job = &n;
        run_in_parallel(&gating, gate_pixels, size.pixels, size.channels / 8 + 1);
    }
    return true;
}

static double cost_max_pool(const Layer *layer, Layout layout) {
    double positions = (double)window_positions(&((const Sliding *)layer->state)->window);
    return layout == LAYOUT_PLANES ? INFINITY
                                   : vector_count(layer, layer->outputs) * (1 + positions / 2);
}

static void pool_rows(const Run *run, Range rows, float *) {
    const Coded *coded = run->layer->state;
    const Window *w = &coded->sliding.window;
    ImageSize size = image_size(&run->layer->outputs->shape);
    for (size_t row = rows.begin; row < rows.end; row++) {
        size_t image = row / w->y.output;
        const uint8_t *input =
            (const uint8_t *)run->inputs[0] + image * w->y.input * w->x.input * size.channels;
        coded->kernels->window_maximum(&(CodeWindowJob){w, input, size.channels, row % w->y.output},
                                       (uint8_t *)run->outputs[0] +
                                           image * size.pixels * size.channels);
    }
}

static bool run_max_pool(const Run *run, Error *) {
    const Layer *layer = run->layer;
    size_t rows =
        (size_t)layer->outputs->shape.dims[0] * ((const Sliding *)layer->state)->window.y.output;
    run_in_parallel(run, pool_rows, rows, (size_t)cost_max_pool(layer, LAYOUT_PIXELS) / rows);
    return true;
}

static void average_chunks(const Run *run, Range chunks, float *) {
    const Coded *coded = run->layer->state;
    ImageSize size = image_size(&run->layer->inputs[0]->shape);
    size_t each = divide_up(size.channels, MEAN_CHUNK);
    for (size_t chunk = chunks.begin; chunk < chunks.end; chunk++) {
        size_t image = chunk / each, first = chunk % each * MEAN_CHUNK;
        coded->kernels->column_means((const uint8_t *)run->inputs[0] +
                                         image * size.pixels * size.channels + first,
                                     coded->input, size.channels, size.pixels,
                                     MIN(size.channels - first, (size_t)MEAN_CHUNK),
                                     (float *)run->outputs[0] + image * size.channels + first);
    }
}

static bool run_mean(const Run *run, Error *) {
    ImageSize size = image_size(&run->layer->inputs[0]->shape);
    run_in_parallel(run, average_chunks, size.batch * divide_up(size.channels, MEAN_CHUNK),
                    size.pixels * MIN(size.channels, (size_t)MEAN_CHUNK) / 8 + 20);
    return true;
}

#define MAP .state_size = sizeof(Coded), .works_in_place = true, .input_rows = same_rows

const Operator op_encode = {MAP, .cost = cost_map, .run = run_map};
const Operator op_look_up = {MAP, .cost = cost_map, .run = run_map};
const Operator op_plain_look_up = {MAP, .run = run_map};
const Operator op_rescale = {MAP, .cost = cost_map, .run = run_map};
const Operator op_coded_gate = {MAP, .needs_layout = true, .cost = cost_on_pixels,
                                .prepare = prepare_gate, .run = run_gate};
const Operator op_coded_max_pool = {
    .state_size = sizeof(Coded),
    .needs_layout = true,
    .cost = cost_max_pool,
    .input_rows = sliding_input_rows,
    .narrow = sliding_narrow,
    .run = run_max_pool,
};
const Operator op_coded_mean = {
    .state_size = sizeof(Coded),
    .needs_layout = true,
    .averages_rows = true,
    .cost = cost_on_pixels,
    .input_rows = same_rows,
    .run = run_mean,
};
