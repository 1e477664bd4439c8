/* The gradients of pooling. Each output pixel's go back to the pixels in its window. */
#include "ops/running.h"
#include "ops/sliding.h"
#include "train/gradient.h"

typedef struct {
    Volume volume;
    ImageSize input;
    int32_t *sources; /* for each position of each output pixel */
    float *shares;    /* for each output pixel of an average */
} Pooling;

static bool list_sources(Step *step, const int64_t *sizes, size_t size_count, Pool *pool,
                         Error *error) {
    Pooling *pooling = step->state;
    const Volume *volume = &pooling->volume;
    const Shape *input = &step->layer->inputs[0]->shape;
    Shape output;
    if (!expect_rank(step->layer->inputs[0], 3, 4, error) ||
        !volume_infer(&pooling->volume, &output, input, step->layer, sizes, size_count, error))
        return false;
    pooling->input = image_size(input);
    pooling->sources =
        POOL_NEW(pool, int32_t, multiply_sizes(volume->output_pixels, volume->positions), error);
    pooling->shares = POOL_NEW(pool, float, volume->output_pixels, error);
    if (!pooling->sources || !pooling->shares)
        return false;
    int32_t least = node_int(step->layer->node, "count_include_pad", 0) ? IN_PADDING : 0;
    for (size_t pixel = 0; pixel < volume->output_pixels; pixel++) {
        int32_t *sources = pooling->sources + pixel * volume->positions;
        volume_sources(volume, pixel, sources);
        size_t counted = 0;
        for (size_t p = 0; p < volume->positions; p++)
            counted += sources[p] >= least;
        pooling->shares[pixel] = 1 / (float)MAX(counted, 1);
    }
    return true;
}

static bool prepare_pool(Step *step, Pool *pool, Error *error) {
    Integers sizes;
    return read_attribute_integers(&sizes, step->layer, "kernel_shape", error) &&
           list_sources(step, sizes.items, sizes.count, pool, error);
}

static bool prepare_global_pool(Step *step, Pool *pool, Error *error) {
    const Shape *input = &step->layer->inputs[0]->shape;
    return list_sources(step, input->dims + 2, (size_t)MAX(input->rank - 2, 0), pool, error);
}

static void share_out(const float *restrict gradients, float share, const int32_t *sources,
                      size_t source_count, float *restrict of_input, size_t channels) {
    for (size_t s = 0; s < source_count; s++)
        for (size_t c = 0; sources[s] >= 0 && c < channels; c++)
            of_input[(size_t)sources[s] * channels + c] += share * gradients[c];
}

static void backward_image(const Step *step, size_t image) {
    const Pooling *pooling = step->state;
    const Volume *volume = &pooling->volume;
    const WindowAxis *y = &volume->axes[1], *x = &volume->axes[2];
    size_t channels = pooling->input.channels, line = x->input * channels;
    size_t size = pooling->input.pixels * channels;
    const float *input = step_input(step, 0) + image * size;
    float *of_input = step->of_inputs[0].data + image * size;
    size_t cleared = step->of_inputs[0].adds ? size : 0;
    for (size_t pixel = 0; pixel < volume->output_pixels; pixel++) {
        if (pixel % x->output == 0) { /* just ahead, so that the zeros are still in the cache */
            size_t row = pixel / x->output, reach = (size_t)y->size * y->dilation;
            size_t end = row + 1 == (size_t)y->output ? size : (row * y->stride + reach) * line;
            end = CLAMP(end, cleared, size);
            memset(of_input + cleared, 0, (end - cleared) * sizeof(float));
            cleared = end;
        }
        size_t at = (image * volume->output_pixels + pixel) * channels;
        const int32_t *sources = pooling->sources + pixel * volume->positions;
        if (step->gradient == &gradient_of_average_pool)
            share_out(step->of_output + at, pooling->shares[pixel], sources, volume->positions,
                      of_input, channels);
        else
            step->kernels->training->route_to_maximum(step->output->values + at,
                                                      step->of_output + at, sources,
                                                      volume->positions, input, of_input, channels);
    }
}

static void backward_images(const Step *step, const void *, Range images, float *) {
    for (size_t image = images.begin; image < images.end; image++)
        backward_image(step, image);
}

static void backward_pool(const Step *step) {
    ImageSize size = ((const Pooling *)step->state)->input;
    step_in_parallel(step, backward_images, nullptr, size.batch, size.pixels * size.channels);
}

/* The engine takes a global maximum only over planes. */
static void forward_global_max(const Step *step) {
    const Pooling *pooling = step->state;
    ImageSize size = pooling->input;
    Window window = {pooling->volume.axes[1], pooling->volume.axes[2]};
    for (size_t image = 0; image < size.batch; image++)
        step->kernels->window_pixels(
            &(WindowJob){&window, step_input(step, 0) + image * size.pixels * size.channels,
                         step->output->values + image * size.channels, size.channels,
                         .clamp = NO_CLAMP, .rows = {0, 1}});
}

#define POOLING                                                                                    \
    .inputs = 1, .reading = READS_PIXELS, .state_size = sizeof(Pooling), .backward = backward_pool

const Gradient gradient_of_max_pool = {POOLING, .prepare = prepare_pool};
const Gradient gradient_of_average_pool = {POOLING, .prepare = prepare_pool};
const Gradient gradient_of_global_max_pool = {POOLING, .prepare = prepare_global_pool,
                                              .forward = forward_global_max};
