/* ConvTranspose, one output row at a time. Each row of the window that reaches it multiplies one
 * input row, and the products are added along the row.
 *
 * The packed weights are the bias, and then panels for each group and row of the window. */
#include "ops/conv.h"
#include "ops/panels.h"

typedef struct {
    Sliding sliding; /* for those who describe layers */
    WindowAxis axes[3];
    size_t groups, channels, outputs; /* the last two of one group */
} State;

static bool fits_pixels(const Layer *layer) {
    return layer->inputs[CONV_X]->shape.rank <= 4 && shape_count(&layer->inputs[CONV_X]->shape) > 0;
}

static bool is_in_reach(int64_t value, int64_t least) {
    return value >= least && value <= MAX_WINDOW_REACH;
}

static bool infer_axis(WindowAxis *axis, const Layer *layer, const WindowAttributes *given,
                       size_t i, Error *error) {
    Integers extra, wanted;
    if (!read_attribute_integers(&extra, layer, "output_padding", error) ||
        !read_attribute_integers(&wanted, layer, "output_shape", error))
        return false;
    size_t count = given->strides.count;
    int64_t input = layer->inputs[CONV_X]->shape.dims[2 + i],
            size = layer->inputs[CONV_WEIGHTS]->shape.dims[2 + i];
    int64_t stride = given->strides.items[i], dilation = given->dilations.items[i];
    bool pads = given->auto_pad == PAD_AS_GIVEN;
    int64_t before = pads ? given->pads.items[i] : 0,
            after = pads ? given->pads.items[count + i] : 0;
    bool ok = is_in_reach(input, 1) && is_in_reach(stride, 1) && is_in_reach(dilation, 1) &&
              is_in_reach(before, 0) && is_in_reach(after, 0) && is_in_reach(extra.items[i], 0);
    int64_t full = ok ? stride * (input - 1) + extra.items[i] + (size - 1) * dilation + 1 : 0;
    bool is_chosen = wanted.count >= count || given->auto_pad >= PAD_SAME_UPPER;
    int64_t output = !ok                     ? 0
                     : wanted.count >= count ? wanted.items[wanted.count - count + i]
                     : is_chosen             ? input * stride
                                             : full - before - after;
    if (!is_in_reach(full, 1) || !is_in_reach(output, 1))
        return INVALID(error,
                       "sizes, strides and dilations must be positive, pads not negative, and "
                       "their reach at most %d",
                       MAX_WINDOW_REACH);
    int64_t total = MAX(full - output, 0);
    if (is_chosen)
        before = given->auto_pad == PAD_SAME_UPPER ? total / 2 : total - total / 2;
    *axis =
        (WindowAxis){(int)input, (int)output, (int)size, (int)stride, (int)dilation, (int)before};
    return true;
}

static bool infer_conv_transpose(Layer *layer, Error *error) {
    State *state = layer->state;
    Shape shape = layer->inputs[CONV_X]->shape;
    const Tensor *weights = layer->inputs[CONV_WEIGHTS];
    const int64_t *dims = weights->shape.dims;
    int64_t groups = node_int(layer->node, "group", 1);
    size_t count = (size_t)MAX(shape.rank - 2, 0);
    WindowAttributes given;
    if (!expect_floats(layer, error) || !expect_elements(weights, error) ||
        !window_read_attributes(&given, layer, count, error))
        return false;
    if (weights->shape.rank != shape.rank || groups < 1 || dims[0] % groups ||
        dims[0] != shape.dims[1])
        return INVALID(error, "weights of shape %s do not fit the input %s",
                       shape_text(&weights->shape).text, shape_text(&shape).text);
    layer->weight_count = shape_count(&weights->shape);
    layer->macs = (double)shape_count(&shape) * (double)shape_span(&weights->shape, 1, shape.rank);
    const WindowAxis unit = {1, 1, 1, 1, 1, 0};
    *state = (State){
        .axes = {unit, unit, unit}, (size_t)groups, (size_t)(dims[0] / groups), (size_t)dims[1]};
    shape.dims[1] = dims[1] * groups;
    for (size_t i = 0, at = 3 - count; i < count; i++, at++) {
        if (!infer_axis(&state->axes[at], layer, &given, i, error))
            return false;
        shape.dims[2 + i] = state->axes[at].output;
    }
    state->sliding.window = (Window){state->axes[1], state->axes[2]};
    layer->window_reads = (double)groups * state->axes[0].output * state->axes[0].size *
                          state->axes[1].output * state->axes[1].size * (double)shape.dims[0];
    layer->fuses = FUSES_AFFINE | FUSES_ACTIVATION;
    layer->channel_axis = 1;
    return expect_count(layer_input(layer, CONV_BIAS), (size_t)shape.dims[1], "bias", error) &&
           set_output_shape(layer, &shape);
}

static double cost_conv_transpose(const Layer *layer, Layout layout) {
    return layout == LAYOUT_PIXELS ? layer->macs / (double)layer->machine->kernels->lanes
                                   : INFINITY;
}

static size_t window_rows(const State *state) {
    return (size_t)state->axes[0].size * state->axes[1].size;
}
static size_t product_columns(const State *state) { return state->axes[2].size * state->outputs; }

/* Then the weights are a vector of channels for each position of the window, and not panels. */
static bool is_depthwise(const Layer *layer) {
    const State *state = layer->state;
    return state->channels == 1 && state->outputs == 1 && state->groups > 1 &&
           layer->layout == LAYOUT_PIXELS;
}

static size_t panels_offset(const Layer *layer, size_t group, size_t window_row) {
    const State *state = layer->state;
    return state->groups * state->outputs +
           (group * window_rows(state) + window_row) *
               panels_floats(layer->machine->kernels, state->channels, product_columns(state));
}

static size_t weight_index(const Layer *layer, size_t channel, size_t output, size_t position) {
    const State *state = layer->state;
    size_t width = (size_t)state->axes[2].size;
    if (is_depthwise(layer))
        return (1 + position) * state->groups + channel;
    return panels_offset(layer, channel / state->channels, position / width) +
           panels_index(layer->machine->kernels, state->channels, product_columns(state),
                        channel % state->channels, position % width * state->outputs + output);
}

static void pack_weights(const Layer *layer, const void *const *inputs, void *packed) {
    const State *state = layer->state;
    const float *weight = inputs[CONV_WEIGHTS],
                *bias = layer_input(layer, CONV_BIAS) ? inputs[CONV_BIAS] : nullptr;
    float *floats = memset(packed, 0, layer->packing.bytes);
    size_t width = (size_t)state->axes[2].size;
    for (size_t m = 0; m < state->groups * state->outputs; m++)
        floats[m] = epilogue_bias(layer, m, bias ? bias[m] : 0);
    for (size_t c = 0; c < state->groups * state->channels; c++)
        for (size_t m = 0, group = c / state->channels; m < state->outputs; m++)
            for (size_t p = 0; p < window_rows(state) * width; p++)
                floats[weight_index(layer, c, m, p)] =
                    *weight++ * epilogue_scale(layer, group * state->outputs + m);
}

static void prepare_conv_transpose(Layer *layer) {
    const State *state = layer->state;
    const WindowAxis *x = &state->axes[2];
    layer->choice.kernel = "dense transposed";
    size_t floats = is_depthwise(layer) ? state->groups + layer->weight_count
                                        : panels_offset(layer, state->groups, 0);
    layer->packing = (Packing){pack_weights, floats * sizeof(float), is_depthwise(layer)};
    layer->thread_floats = x->input * (product_columns(state) + state->channels) +
                           x->output * state->groups * state->outputs;
}

/* The input position that window position `k` takes to an output position, or -1. */
static int source_of(const WindowAxis *axis, int output, int k) {
    int at = output + axis->pad - k * axis->dilation;
    return at >= 0 && at % axis->stride == 0 && at / axis->stride < axis->input ? at / axis->stride
                                                                                : -1;
}

static void add_products(const Kernels *kernels, const State *state, const float *products,
                         float *row) {
    const WindowAxis x = state->axes[2];
    size_t count = state->outputs, stride = state->groups * count;
    /* Windows that tile the row make the products the row as it is. */
    if (x.size == x.stride && x.dilation == 1 && x.pad == 0 && state->groups == 1) {
        kernels->arithmetic(ARITHMETIC_ADD, (Operand){row, 1}, (Operand){products, 1}, NO_CLAMP,
                            row, MIN(x.output, x.input * x.size) * count);
        return;
    }
    for (int i = 0; i < x.input; i++)
        for (int k = 0, at = i * x.stride - x.pad; k < x.size;
             k++, at += x.dilation, products += count)
            for (size_t m = 0; at >= 0 && at < x.output && m < count; m++)
                row[at * stride + m] += products[m];
}

static void add_depthwise(const Run *run, const float *input, size_t window_row, float *row) {
    const State *state = run->layer->state;
    const WindowAxis x = state->axes[2];
    size_t count = state->groups;
    for (int k = 0; k < x.size; k++) {
        Operand weights = {(const float *)run->packed +
                               weight_index(run->layer, 0, 0, window_row * x.size + k),
                           1};
        for (int i = 0, at = k * x.dilation - x.pad; i < x.input; i++, at += x.stride)
            if (at >= 0 && at < x.output)
                run->layer->machine->kernels->scale_shift(input + i * count, weights,
                                                          (Operand){row + at * count, 1}, NO_CLAMP,
                                                          row + at * count, count);
    }
}

/* `pixel` is the input row's first. */
static void add_input_row(const Run *run, size_t image, size_t pixel, size_t window_row, float *row,
                          float *scratch) {
    const Layer *layer = run->layer;
    const State *state = layer->state;
    ImageSize size = image_size(&layer->inputs[CONV_X]->shape);
    const float *input = (const float *)run->inputs[CONV_X] + image * size.channels * size.pixels;
    size_t width = (size_t)state->axes[2].input, columns = product_columns(state);
    if (is_depthwise(layer)) {
        add_depthwise(run, input + pixel * size.channels, window_row, row);
        return;
    }
    for (size_t group = 0, c = 0; group < state->groups; group++, c += state->channels) {
        PanelProduct product = {input + pixel * size.channels + c,
                                width,
                                size.channels,
                                (const float *)run->packed +
                                    panels_offset(layer, group, window_row),
                                state->channels,
                                columns,
                                scratch,
                                columns};
        if (layer->layout == LAYOUT_PLAIN) {
            product.input = scratch + width * columns, product.input_stride = state->channels;
            layer->machine->kernels->transpose(input + c * size.pixels + pixel, size.pixels,
                                               state->channels, width, scratch + width * columns,
                                               state->channels);
        }
        panels_multiply(layer->machine->kernels, &product);
        add_products(layer->machine->kernels, state, scratch, row + group * state->outputs);
    }
}

static void compute_rows(const Run *run, Range rows, float *scratch) {
    const Layer *layer = run->layer;
    const Kernels *kernels = layer->machine->kernels;
    const WindowAxis *axes = ((const State *)layer->state)->axes;
    ImageSize size = image_size(&layer->outputs->shape);
    size_t width = (size_t)axes[2].output, length = width * size.channels,
           height = size.pixels / width;
    for (size_t index = rows.begin; index < rows.end; index++) {
        size_t image = index / height, line = index % height;
        float *row =
            layer->layout == LAYOUT_PLAIN ? scratch : (float *)run->outputs[0] + index * length;
        memcpy(row, run->packed, size.channels * sizeof(float));
        for (size_t done = size.channels; done < length; done *= 2)
            memcpy(row + done, row, MIN(done, length - done) * sizeof(float));
        for (int k = 0; k < axes[0].size * axes[1].size; k++) {
            int z = source_of(&axes[0], (int)line / axes[1].output, k / axes[1].size);
            int y = source_of(&axes[1], (int)line % axes[1].output, k % axes[1].size);
            if (z >= 0 && y >= 0)
                add_input_row(run, image, ((size_t)z * axes[1].input + y) * axes[2].input,
                              (size_t)k, row, scratch + length);
        }
        kernels->activate(layer->epilogue.activation, row, row, length);
        if (layer->layout == LAYOUT_PLAIN)
            kernels->transpose(row, size.channels, width, size.channels,
                               (float *)run->outputs[0] + image * size.channels * size.pixels +
                                   line * width,
                               size.pixels);
    }
}

static bool run_conv_transpose(const Run *run, Error *) {
    const WindowAxis *axes = ((const State *)run->layer->state)->axes;
    size_t rows = (size_t)run->layer->outputs->shape.dims[0] * axes[0].output * axes[1].output;
    run_in_parallel(run, compute_rows, rows, (size_t)(run->layer->macs / 8) / rows);
    return true;
}

#define TRANSPOSED                                                                                 \
    .required_inputs = 2, .optional_inputs = 1, .state_size = sizeof(State),                       \
    .packed_inputs = 1 << CONV_WEIGHTS | 1 << CONV_BIAS, .infer = infer_conv_transpose,            \
    .prepare = prepare_conv_transpose, .run = run_conv_transpose

static const Operator on_plain_tensors = {TRANSPOSED};
const Operator op_conv_transpose = {TRANSPOSED, .needs_layout = true, .general = &on_plain_tensors,
                                    .fits = fits_pixels, .cost = cost_conv_transpose};
