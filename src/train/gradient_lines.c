/* The gradients of Softmax and LayerNormalization, which each treat a line of numbers together. */
#include "ops/lines.h"
#include "train/gradient.h"

enum { X, SCALE, BIAS };

static void backward_softmax_lines(const Step *step, const void *job, Range range, float *) {
    const Lines *lines = job;
    const float *y = step->output->values, *of_y = step->of_output;
    Sink sink = step->of_inputs[X];
    size_t stride = lines->inner, span = lines->length * stride;
    for (size_t line = range.begin; line < range.end; line++) {
        size_t first = line / stride * span + line % stride;
        float mean = 0;
        for (size_t at = first; at < first + span; at += stride)
            mean += y[at] * of_y[at];
        for (size_t at = first; at < first + span; at += stride)
            sink.data[at] = (sink.adds ? sink.data[at] : 0) + y[at] * (of_y[at] - mean);
    }
}

static void backward_softmax(const Step *step) {
    const Lines *lines = step->layer->state;
    step_in_parallel(step, backward_softmax_lines, lines, lines->outer * lines->inner,
                     4 * lines->length);
}

const Gradient gradient_of_softmax = {
    .inputs = 1, .works_in_place = true, .backward = backward_softmax};

typedef struct {
    size_t rows, length, shares;
} LayerNorm;

static bool prepare_layer_norm(Step *step, Pool *, Error *error) {
    const Layer *layer = step->layer;
    Lines lines;
    if (!read_lines(&lines, &layer->outputs->shape, node_int(layer->node, "axis", -1), error))
        return false;
    LayerNorm *norm = step->state;
    size_t length = lines.length * lines.inner;
    *norm = (LayerNorm){lines.outer, length, step_share_count(step, lines.outer, length)};
    for (size_t i = SCALE; i <= BIAS; i++) {
        const Tensor *tensor = layer_input(layer, i);
        int first =
            tensor ? MAX(tensor->shape.rank - layer->outputs->shape.rank + lines.axis, 0) : 0;
        if (tensor &&
            (shape_count(&tensor->shape) != length || shape_span(&tensor->shape, 0, first) > 1))
            return UNSUPPORTED(error, "its scale and bias must have the shape of a line");
    }
    step_reserve(step, 2 * norm->shares * length, 2 * length);
    return true;
}

static void backward_norm_row(const Step *step, size_t row, float *of_scale, float *of_bias,
                              float *scratch) {
    static const float ZERO = 0, ONE = 1;
    const Kernels *kernels = step->kernels;
    size_t length = ((const LayerNorm *)step->state)->length;
    const float *x = step_input(step, X) + row * length, *of_y = step->of_output + row * length;
    const float *scale = step_input(step, SCALE);
    float mean = kernels->sum(x, length) / (float)length;
    float factor = 1 / sqrtf(kernels->squared_distance(x, mean, length) / (float)length +
                             node_float(step->layer->node, "epsilon", 1e-5F));
    float *standard = scratch, *of_standard = scratch + length;
    kernels->standardize(x, mean, factor, (Operand){&ONE, 0}, (Operand){&ZERO, 0}, standard,
                         length);
    float level = 0, tilt = 0;
    for (size_t i = 0; i < length; i++) {
        of_scale[i] += of_y[i] * standard[i];
        of_bias[i] += of_y[i];
        of_standard[i] = scale ? of_y[i] * scale[i] : of_y[i];
        level += of_standard[i];
        tilt += of_standard[i] * standard[i];
    }
    level /= (float)length, tilt /= (float)length;
    Sink sink = step->of_inputs[X];
    for (size_t i = 0, at = row * length; sink.data && i < length; i++, at++)
        sink.data[at] = (sink.adds ? sink.data[at] : 0) +
                        factor * (of_standard[i] - level - standard[i] * tilt);
}

static void backward_norm_shares(const Step *step, const void *job, Range shares, float *scratch) {
    const LayerNorm *norm = job;
    size_t bytes = norm->length * sizeof(float);
    for (size_t share = shares.begin; share < shares.end; share++) {
        float *of_scale = memset(step->space->shared_scratch + share * norm->length, 0, bytes);
        float *of_bias = memset(of_scale + norm->shares * norm->length, 0, bytes);
        Range rows = even_share(norm->rows, norm->shares, share);
        for (size_t row = rows.begin; row < rows.end; row++)
            backward_norm_row(step, row, of_scale, of_bias, scratch);
    }
}

static void backward_layer_norm(const Step *step) {
    const LayerNorm *norm = step->state;
    const float *sums = step->space->shared_scratch;
    step_in_parallel(step, backward_norm_shares, norm, norm->shares,
                     4 * step->output->count / norm->shares);
    step_pour(step, step_sink(step, SCALE), sums, norm->length, norm->shares);
    step_pour(step, step_sink(step, BIAS), sums + norm->shares * norm->length, norm->length,
              norm->shares);
}

const Gradient gradient_of_layer_norm = {.inputs = 7,
                                         .works_in_place = true,
                                         .state_size = sizeof(LayerNorm),
                                         .prepare = prepare_layer_norm,
                                         .backward = backward_layer_norm};
