/* Conv: its shape rule, the choice of method, and the two methods that need few lines. */
#include "ops/conv.h"

#include <inttypes.h>

Weights conv_weights(const Layer *layer, const void *const *inputs) {
    const Conv *conv = layer->state;
    size_t channels = conv->input.channels / conv->groups;
    size_t positions = window_positions(&conv->sliding.window);
    return (Weights){.layer = layer,
                     .data = inputs ? inputs[CONV_WEIGHTS] : nullptr,
                     .outputs = conv->output.channels,
                     .channels = channels,
                     .positions = positions,
                     .output_stride = channels * positions,
                     .channel_stride = positions,
                     .factor = 1,
                     .bias = inputs && layer_input(layer, CONV_BIAS) ? inputs[CONV_BIAS] : nullptr,
                     .bias_step = 1,
                     .bias_factor = 1};
}

bool conv_is_pointwise(const Conv *conv) {
    const Window *w = &conv->sliding.window;
    return window_positions(w) == 1 && w->y.stride == 1 && w->x.stride == 1 &&
           conv->input.pixels == conv->output.pixels;
}

bool conv_read_groups(size_t *count, Layer *layer, const Tensor *weights, const Tensor *bias,
                      Error *error) {
    const Shape *input = &layer->inputs[CONV_X]->shape;
    const int64_t *dims = weights->shape.dims;
    int64_t groups = node_int(layer->node, "group", 1);
    if (groups < 1 || dims[0] % groups || dims[1] * groups != input->dims[1])
        return INVALID(error, "weights of shape %s in %" PRId64 " groups do not fit the input %s",
                       shape_text(&weights->shape).text, groups, shape_text(input).text);
    if (bias && (int64_t)shape_count(&bias->shape) != dims[0])
        return INVALID(error, "a bias of shape %s does not fit %" PRId64 " output channels",
                       shape_text(&bias->shape).text, dims[0]);
    *count = (size_t)groups;
    layer->outputs->shape.dims[1] = dims[0];
    return shape_check(&layer->outputs->shape, error);
}

static bool infer_conv(Layer *layer, Error *error) {
    Conv *conv = layer->state;
    const Shape *input = &layer->inputs[CONV_X]->shape;
    const Tensor *weights = layer->inputs[CONV_WEIGHTS], *bias = layer_input(layer, CONV_BIAS);
    const int64_t *dims = weights->shape.dims;
    if (!expect_elements(weights, error) ||
        !sliding_infer(&conv->sliding, layer, dims + 2, (size_t)MAX(weights->shape.rank - 2, 0),
                       error))
        return false;
    Shape *output = &layer->outputs->shape;
    if (!conv_read_groups(&conv->groups, layer, weights, bias, error))
        return false;
    conv->input = image_size(input);
    conv->output = image_size(output);

    layer->weight_count = shape_count(&weights->shape);
    layer->macs = (double)(conv->output.batch * conv->output.pixels) * (double)layer->weight_count;
    layer->channel_axis = 1;
    bool is_depthwise = conv->groups == conv->input.channels && conv->groups > 1;
    layer->fuses = is_depthwise ? FUSES_AFFINE | FUSES_ACTIVATION : FUSES_ALL;
    if (layer->has_constant_weights) {
        Weights matrix = conv_weights(layer, nullptr);
        matrix.data = weights->data;
        conv->census = weights_census(&matrix);
        layer->zero_count = layer->weight_count - conv->census.nonzeros;
    }
    return true;
}

static double cost_depthwise(const Layer *layer, Layout layout) {
    const Conv *conv = layer->state;
    if (conv->groups == 1 || conv->groups != conv->input.channels ||
        conv->groups != conv->output.channels)
        return INFINITY;
    return channelwise_cost(layer, &conv->sliding.window, layout);
}

static void pack_depthwise(const Layer *layer, const void *const *inputs, void *packed) {
    const Window *window = &((const Conv *)layer->state)->sliding.window;
    Weights weights = conv_weights(layer, inputs);
    for (size_t c = 0; c < weights.outputs; c++) {
        ((float *)packed)[c] = weights_bias(&weights, c);
        for (size_t p = 0; p < weights.positions; p++)
            ((float *)packed)[channelwise_weight_index(layer, window, c, p)] =
                weights_scale(&weights, c) * weights_at(&weights, c, 0)[p];
    }
}

static void prepare_depthwise(Layer *layer) {
    const Window *window = &((const Conv *)layer->state)->sliding.window;
    layer->choice.kernel = "depthwise";
    layer->packing =
        (Packing){pack_depthwise, channelwise_packed_bytes(layer, window), layer->layout};
}

static void run_depthwise(const Run *run) {
    channelwise_run(run, &((const Conv *)run->layer->state)->sliding.window);
}

/* On one pixel, as in squeeze-and-excitation, a convolution is a fully connected layer. */
static double cost_column(const Layer *layer, Layout layout) {
    const Conv *conv = layer->state;
    if (layout != LAYOUT_PIXELS || !layer->has_constant_weights || conv->groups > 1 ||
        conv->input.pixels > 1 || !conv_is_pointwise(conv))
        return INFINITY;
    return (double)conv->input.batch * sparse_column_cost(conv->census, conv->output.channels);
}

static void pack_column(const Layer *layer, const void *const *inputs, void *packed) {
    Weights weights = conv_weights(layer, inputs);
    sparse_matrix_pack(&((const Conv *)layer->state)->column, &weights, packed);
}

static void prepare_column(Layer *layer) {
    Conv *conv = layer->state;
    Weights weights = conv_weights(layer, nullptr);
    conv->column = sparse_column_plan(&weights, conv->census);
    layer->choice.kernel = "sparse fully connected";
    layer->choice.is_sparse = true;
    layer->packing = sparse_matrix_packing(&conv->column, pack_column);
}

static void run_column(const Run *run) {
    const Conv *conv = run->layer->state;
    sparse_column_run(run, &conv->column, conv->input.batch);
}

static const ConvMethod conv_depthwise = {cost_depthwise, prepare_depthwise, run_depthwise, false};
static const ConvMethod conv_column = {cost_column, prepare_column, run_column, true};

static const ConvMethod *const METHODS[] = {&conv_direct, &conv_winograd, &conv_depthwise,
                                            &conv_planes, &conv_column};

static const ConvMethod *fastest_method(const Layer *layer, Layout layout) {
    const ConvMethod *fastest = METHODS[0];
    for (size_t i = 1; i < COUNT_OF(METHODS); i++)
        if (METHODS[i]->cost(layer, layout) < fastest->cost(layer, layout))
            fastest = METHODS[i];
    return fastest;
}

static double cost_conv(const Layer *layer, Layout layout) {
    return fastest_method(layer, layout)->cost(layer, layout);
}

static void narrow_conv(Layer *layer, Range rows) {
    Conv *conv = layer->state;
    sliding_narrow(layer, rows);
    layer->macs /= (double)conv->output.pixels;
    conv->input = image_size(&layer->inputs[CONV_X]->shape);
    conv->output = image_size(&layer->outputs->shape);
    layer->macs *= (double)conv->output.pixels;
}

static void prepare_conv(Layer *layer) {
    Conv *conv = layer->state;
    double dense = INFINITY, sparse = INFINITY;
    for (size_t i = 0; i < COUNT_OF(METHODS); i++) {
        double *best = METHODS[i]->skips_zeros ? &sparse : &dense;
        *best = fmin(*best, fmin(METHODS[i]->cost(layer, LAYOUT_PIXELS),
                                 METHODS[i]->cost(layer, LAYOUT_PLANES)));
    }
    conv->method = fastest_method(layer, layer->layout);
    conv->method->prepare(layer);
    explain_sparsity(layer, sparse, dense);
}

static bool run_conv(const Run *run, Error *) {
    ((const Conv *)run->layer->state)->method->run(run);
    return true;
}

const Operator op_conv = {
    .required_inputs = 2,
    .optional_inputs = 1,
    .state_size = sizeof(Conv),
    .packed_inputs = 1 << CONV_WEIGHTS | 1 << CONV_BIAS,
    .needs_layout = true,
    .general = &op_general_conv,
    .fits = sliding_fits,
    .infer = infer_conv,
    .cost = cost_conv,
    .input_rows = sliding_input_rows,
    .narrow = narrow_conv,
    .prepare = prepare_conv,
    .run = run_conv,
};
