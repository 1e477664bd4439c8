/* BatchNormalization for inference: a scale and a shift for each channel. */
#include "ops/arguments.h"
#include "ops/rows.h"
#include "ops/running.h"

enum { X, SCALE, BIAS, MEAN, VARIANCE, INPUT_COUNT };

static bool infer_batch_norm(Layer *layer, Error *error) {
    const Shape *shape = &layer->inputs[X]->shape;
    if (node_int(layer->node, "training_mode", 0) || !node_int(layer->node, "spatial", 1))
        return UNSUPPORTED(error, "runs only for inference, with statistics for each channel");
    for (size_t i = SCALE; i < INPUT_COUNT; i++)
        if (shape->rank < 2 || (int64_t)shape_count(&layer->inputs[i]->shape) != shape->dims[1])
            return INVALID(error, "its parameters of shape %s do not fit the input %s",
                           shape_text(&layer->inputs[i]->shape).text, shape_text(shape).text);
    layer->fuses = FUSES_AFFINE | FUSES_ACTIVATION;
    layer->channel_axis = 1;
    return expect_floats(layer, error) && set_output_shape(layer, shape);
}

static void normalize(const Layer *layer, const void *const *inputs, float *scale, float *shift) {
    const float *gain = inputs[SCALE], *bias = inputs[BIAS];
    const float *mean = inputs[MEAN], *variance = inputs[VARIANCE];
    double epsilon = node_float(layer->node, "epsilon", 1e-5F);
    for (int64_t c = 0; c < layer->outputs->shape.dims[1]; c++) {
        double factor = gain[c] / sqrt(variance[c] + epsilon);
        scale[c] = (float)(scale[c] * factor);
        shift[c] = (float)((shift[c] - (double)mean[c]) * factor + bias[c]);
    }
}

static bool fold_batch_norm(const Layer *layer, size_t input, int channel_axis, float *scale,
                            float *shift) {
    if (input != X || channel_axis != 1)
        return false;
    const void *inputs[INPUT_COUNT];
    for (size_t i = 0; i < INPUT_COUNT; i++)
        inputs[i] = layer->inputs[i]->data;
    normalize(layer, inputs, scale, shift);
    return true;
}

static void pack_batch_norm(const Layer *layer, const void *const *inputs, void *packed) {
    size_t channels = image_size(&layer->outputs->shape).channels;
    float *scale = packed, *shift = scale + channels;
    for (size_t c = 0; c < channels; c++)
        scale[c] = 1, shift[c] = 0;
    normalize(layer, inputs, scale, shift);
    for (size_t c = 0; c < channels; c++) {
        scale[c] *= epilogue_scale(layer, c);
        shift[c] = epilogue_bias(layer, c, shift[c]);
    }
}

static void prepare_batch_norm(Layer *layer) {
    size_t channels = image_size(&layer->outputs->shape).channels;
    layer->packing = (Packing){pack_batch_norm, 2 * channels * sizeof(float), 0};
}

/* A row is a pixel's channels, or a channel's pixels. */
static bool rows_are_pixels(const Layer *layer) {
    return layer->layout == LAYOUT_PIXELS || image_size(&layer->outputs->shape).pixels == 1;
}

static size_t row_length(const Layer *layer) {
    ImageSize size = image_size(&layer->outputs->shape);
    return rows_are_pixels(layer) ? size.channels : plane_stride(size.pixels, layer->layout);
}

static void normalize_rows(const Run *run, Range rows, float *) {
    const Layer *layer = run->layer;
    size_t channels = image_size(&layer->outputs->shape).channels;
    size_t length = row_length(layer), step = rows_are_pixels(layer);
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *scale = (const float *)run->packed + (step ? 0 : row % channels);
        float *output = (float *)run->outputs[0] + row * length;
        layer->machine->kernels->scale_shift(
            (const float *)run->inputs[X] + row * length, (Operand){scale, step},
            (Operand){scale + channels, step}, epilogue_clamp(layer), output, length);
        epilogue_activate(layer, output, 1, length, length);
    }
}

static bool run_batch_norm(const Run *run, Error *) {
    size_t length = row_length(run->layer);
    run_in_parallel(run, normalize_rows,
                    stored_count(run->layer->outputs, run->layer->layout) / length,
                    length / 2 + 20);
    return true;
}

const Operator op_batch_normalization = {
    .required_inputs = INPUT_COUNT,
    .packed_inputs = 1 << SCALE | 1 << BIAS | 1 << MEAN | 1 << VARIANCE,
    .works_in_place = true,
    .infer = infer_batch_norm,
    .fold = fold_batch_norm,
    .cost = cost_of_nothing,
    .input_rows = same_rows,
    .prepare = prepare_batch_norm,
    .run = run_batch_norm,
};
