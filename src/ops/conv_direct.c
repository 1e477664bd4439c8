/* Any convolution over pixels, as a dense product whose rows are patches read in place. The only
 * copy is of the input with its padding around it. */
#include "ops/conv.h"

/* The part of the padded input that the windows reach. */
static size_t reach(const WindowAxis *axis) {
    size_t needed =
        (size_t)(axis->output - 1) * axis->stride + (size_t)(axis->size - 1) * axis->dilation + 1;
    return MAX(needed, (size_t)axis->input + axis->pad);
}

static size_t padded_pixels(const Window *w) { return reach(&w->y) * reach(&w->x); }

static bool needs_padding(const Conv *conv) {
    return padded_pixels(&conv->sliding.window) > conv->input.pixels;
}

static DenseProduct plan_product(const Layer *layer) {
    const Conv *conv = layer->state;
    Weights weights = conv_weights(layer, NULL);
    size_t images = conv_is_pointwise(conv) ? conv->output.batch : 1;
    return dense_product_plan(layer->machine, images * conv->output.pixels, weights_depth(&weights),
                              conv->output.channels / conv->groups, conv->groups);
}

static double cost_direct(const Layer *layer, Layout layout) {
    const Conv *conv = layer->state;
    if (layout != LAYOUT_PIXELS)
        return INFINITY;
    DenseProduct product = plan_product(layer);
    double padding =
        needs_padding(conv) ? 0.4 * (double)(conv->input.pixels * conv->input.channels) : 0;
    return (conv_is_pointwise(conv) ? 1 : (double)conv->input.batch) *
           (dense_product_cost(layer->machine, &product) + padding);
}

static void pack_direct(const Layer *layer, const void *const *inputs, void *packed) {
    Weights weights = conv_weights(layer, inputs);
    dense_product_pack(&((const Conv *)layer->state)->direct, &weights, packed);
}

static void prepare_direct(Layer *layer) {
    Conv *conv = layer->state;
    conv->direct = plan_product(layer);
    layer->choice.kernel = conv_is_pointwise(conv) ? "dense pointwise" : "dense direct";
    size_t floats = dense_product_packed_floats(layer->machine, &conv->direct);
    layer->packing = (Packing){pack_direct, floats * sizeof(float), 0};
    if (needs_padding(conv))
        layer->shared_floats =
            multiply_sizes(padded_pixels(&conv->sliding.window), conv->input.channels);
}

static void pad_lines(const Run *run, Range lines, float *scratch) {
    (void)scratch;
    const Conv *conv = run->layer->state;
    const Window *w = &conv->sliding.window;
    size_t channels = conv->input.channels, width = reach(&w->x) * channels;
    size_t before = w->x.pad * channels, inside = w->x.input * channels;
    for (size_t line = lines.begin; line < lines.end; line++) {
        float *to = run->shared_scratch + line * width;
        size_t y = line - (size_t)w->y.pad; /* wraps around above the image */
        if (y >= (size_t)w->y.input) {
            memset(to, 0, width * sizeof(float));
            continue;
        }
        memset(to, 0, before * sizeof(float));
        memcpy(to + before, (const float *)run->job + y * inside, inside * sizeof(float));
        memset(to + before + inside, 0, (width - before - inside) * sizeof(float));
    }
}

static GemmJob job_for_patches(const Conv *conv, const float *image) {
    const Window *w = &conv->sliding.window;
    size_t channels = conv->input.channels, line = reach(&w->x) * channels;
    /* Without groups or dilation, a window's row is one run. */
    bool is_solid = conv->groups == 1 && w->x.dilation == 1;
    return (GemmJob){.input = image,
                     .line_rows = conv_is_pointwise(conv) ? SIZE_MAX : (size_t)w->x.output,
                     .line_stride = w->y.stride * line,
                     .row_stride = w->x.stride * channels,
                     .runs_down = {(size_t)w->y.size, w->y.dilation * line},
                     .runs_across = {is_solid ? 1 : (size_t)w->x.size, w->x.dilation * channels},
                     .run_length = is_solid ? w->x.size * channels : channels / conv->groups,
                     .output_stride = conv->output.channels};
}

static void run_direct(const Run *run) {
    const Conv *conv = run->layer->state;
    const Window *w = &conv->sliding.window;
    size_t images = conv_is_pointwise(conv) ? 1 : conv->input.batch;
    for (size_t n = 0; n < images; n++) {
        const float *image =
            (const float *)run->inputs[CONV_X] + n * conv->input.pixels * conv->input.channels;
        if (needs_padding(conv)) {
            Run padding = *run;
            padding.job = image;
            run_in_parallel(&padding, pad_lines, reach(&w->y),
                            reach(&w->x) * conv->input.channels / 2);
            image = run->shared_scratch;
        }
        size_t offset = n * conv->output.pixels * conv->output.channels;
        GemmJob job = job_for_patches(conv, image);
        job.output = (float *)run->outputs[0] + offset;
        job.residual = run->residual ? run->residual + offset : NULL;
        dense_product_run(run, &conv->direct, run->packed, &job);
    }
}

const ConvMethod conv_direct = {cost_direct, prepare_direct, run_direct, false};
