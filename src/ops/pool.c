/* MaxPool and AveragePool. An average is a depthwise sum, corrected where the window overhangs. */
#include "ops/pool.h"
#include "ops/running.h"
#include "ops/sliding.h"

typedef struct {
    Sliding sliding;
    bool counts_padding;
} State;

static bool is_trivial(const WindowAxis *axis) {
    return axis->size == 1 && axis->stride == 1 && axis->output == axis->input;
}

static bool infer_pool(Layer *layer, Error *error) {
    State *state = layer->state;
    Integers sizes;
    if (!read_attribute_integers(&sizes, layer, "kernel_shape", error) ||
        !sliding_infer(&state->sliding, layer, sizes.items, sizes.count, error))
        return false;
    state->counts_padding = node_int(layer->node, "count_include_pad", 0);
    layer->window_reads = (double)shape_count(&layer->outputs->shape) *
                          (double)window_positions(&state->sliding.window);
    layer->is_view = is_trivial(&state->sliding.window.y) && is_trivial(&state->sliding.window.x);
    return true;
}

static double cost_pool(const Layer *layer, Layout layout) {
    return channelwise_cost(layer, &((const State *)layer->state)->sliding.window, layout);
}

static void prepare_max_pool(Layer *layer) { layer->choice.kernel = "pool"; }

static bool run_max_pool(const Run *run, Error *) {
    channelwise_run(run, &((const State *)run->layer->state)->sliding.window);
    return true;
}

static void pack_average(const Layer *layer, const void *const *, void *packed) {
    const Window *window = &((const State *)layer->state)->sliding.window;
    size_t channels = image_size(&layer->outputs->shape).channels;
    for (size_t i = 0; i < layer->packing.bytes / sizeof(float); i++)
        ((float *)packed)[i] = i < channels ? 0 : 1 / (float)window_positions(window);
}

static void prepare_average_pool(Layer *layer) {
    const Window *window = &((const State *)layer->state)->sliding.window;
    layer->choice.kernel = "pool";
    layer->packing = (Packing){pack_average, channelwise_packed_bytes(layer, window), 0};
}

/* The window's size over the number of its positions that the average counts. */
static float correction(const WindowAxis *axis, int pad_after, bool counts_padding, int output) {
    int first = output * axis->stride - axis->pad, counted = 0;
    int low = counts_padding ? -axis->pad : 0,
        high = axis->input + (counts_padding ? pad_after : 0);
    if (first >= low && first + (axis->size - 1) * axis->dilation < high)
        return 1;
    for (int k = 0, at = first; k < axis->size; k++, at += axis->dilation)
        counted += at >= low && at < high;
    return (float)axis->size / (float)MAX(counted, 1);
}

static void scale_pixel(const Run *run, size_t pixel, float factor) {
    ImageSize size = image_size(&run->layer->outputs->shape);
    bool on_pixels = run->layer->layout == LAYOUT_PIXELS;
    size_t stride = plane_stride(size.pixels, run->layer->layout);
    for (size_t image = 0; image < size.batch; image++) {
        float *first = (float *)run->outputs[0] + image * size.channels * stride +
                       pixel * (on_pixels ? size.channels : 1);
        for (size_t c = 0; c < size.channels; c++)
            first[on_pixels ? c : c * stride] *= factor;
    }
}

static bool run_average_pool(const Run *run, Error *) {
    const State *state = run->layer->state;
    const Sliding *sliding = &state->sliding;
    const Window *w = &sliding->window;
    channelwise_run(run, w);
    for (int y = 0; y < w->y.output; y++) {
        float row = correction(&w->y, sliding->pad_after_y, state->counts_padding, y);
        for (int x = 0; x < w->x.output; x++) {
            float factor = row * correction(&w->x, sliding->pad_after_x, state->counts_padding, x);
            if (factor != 1)
                scale_pixel(run, (size_t)y * w->x.output + x, factor);
        }
    }
    return true;
}

#define POOL                                                                                       \
    .required_inputs = 1, .state_size = sizeof(State), .needs_layout = true,                       \
    .general = &op_general_pool, .fits = sliding_fits, .infer = infer_pool, .cost = cost_pool,     \
    .input_rows = sliding_input_rows, .narrow = sliding_narrow

const Operator op_max_pool = {POOL, KIND(POOL_MAX), .prepare = prepare_max_pool,
                              .run = run_max_pool};
const Operator op_average_pool = {POOL, KIND(POOL_AVERAGE), .prepare = prepare_average_pool,
                                  .run = run_average_pool};
