/* Any convolution over pixels, as a dense product whose rows are patches read in place. The only
 * copy is of the input with its padding around it. */
#include "ops/conv.h"
#include "ops/padding.h"

static DenseProduct plan_product(const Layer *layer) {
    const Conv *conv = layer->state;
    Weights weights = conv_weights(layer, nullptr);
    size_t images = conv_is_pointwise(conv) ? conv->output.batch : 1;
    return dense_product_plan_for(&weights, images * conv->output.pixels, conv->groups);
}

/* Of the copy, which is also how inputs become bfloat16. */
static bool needs_copy(const Conv *conv, const DenseProduct *product) {
    return product->is_bfloat || window_needs_padding(&conv->sliding.window);
}

/* In floats, or in pairs of bfloat16 numbers. */
static size_t pixel_size(const Conv *conv) {
    return conv->input.channels >> conv->direct.is_bfloat;
}

static double cost_direct(const Layer *layer, Layout layout) {
    const Conv *conv = layer->state;
    if (layout != LAYOUT_PIXELS)
        return INFINITY;
    DenseProduct product = plan_product(layer);
    double padding =
        needs_copy(conv, &product)
            ? (product.is_bfloat ? 0.15 : 0.4) * (double)(conv->input.pixels * conv->input.channels)
            : 0;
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
    if (conv->direct.is_bfloat)
        layer->choice.kernel = conv_is_pointwise(conv) ? "bf16 pointwise" : "bf16 direct";
    else
        layer->choice.kernel = conv_is_pointwise(conv) ? "dense pointwise" : "dense direct";
    size_t floats = dense_product_packed_floats(layer->machine, &conv->direct);
    layer->packing = (Packing){pack_direct, floats * sizeof(float), conv->direct.is_bfloat};
    size_t pixels =
        conv_is_pointwise(conv) ? conv->direct.rows : padded_pixels(&conv->sliding.window);
    if (needs_copy(conv, &conv->direct))
        layer->shared_floats = multiply_sizes(pixels, pixel_size(conv));
}

static GemmJob job_for_patches(const Conv *conv, const float *image) {
    const Window *w = &conv->sliding.window;
    size_t channels = pixel_size(conv), line = padded_length(&w->x) * channels;
    /* Without groups or dilation, a window's row is one run. */
    bool is_solid = conv->groups == 1 && w->x.dilation == 1;
    return (GemmJob){.input = image,
                     .line_rows = conv_is_pointwise(conv) ? SIZE_MAX : (size_t)w->x.output,
                     .line_stride = w->y.stride * line,
                     .row_stride = w->x.stride * channels,
                     .runs_down = {(size_t)w->y.size, w->y.dilation * line},
                     .runs_across = {is_solid ? 1 : (size_t)w->x.size, w->x.dilation * channels},
                     .run_length = is_solid ? w->x.size * channels : channels / conv->direct.groups,
                     .output_stride = conv->output.channels};
}

static void run_direct(const Run *run) {
    const Conv *conv = run->layer->state;
    const Window *w = &conv->sliding.window;
    size_t images = conv_is_pointwise(conv) ? 1 : conv->input.batch;
    for (size_t n = 0; n < images; n++) {
        const float *image =
            (const float *)run->inputs[CONV_X] + n * conv->input.pixels * conv->input.channels;
        if (conv->direct.is_bfloat && conv_is_pointwise(conv))
            round_to_scratch(run, image, shape_count(&run->layer->inputs[CONV_X]->shape));
        else if (needs_copy(conv, &conv->direct))
            pad_image(run, &(Padding){w, image, pixel_size(conv) * sizeof(float), 0,
                                      conv->direct.is_bfloat});
        image = needs_copy(conv, &conv->direct) ? run->shared_scratch : image;
        size_t offset = n * conv->output.pixels * conv->output.channels;
        GemmJob job = job_for_patches(conv, image);
        job.output = (float *)run->outputs[0] + offset;
        job.residual = run->residual ? run->residual + offset : nullptr;
        dense_product_run(run, &conv->direct, run->packed, &job);
    }
}

const ConvMethod conv_direct = {cost_direct, prepare_direct, run_direct, false};
