#include "ops/reorder.h"

#include "ops/running.h"

enum { CHUNK = 64 };

double reorder_cost(const Tensor *tensor, Layout from, Layout to) {
    bool transposes = from == LAYOUT_PIXELS || to == LAYOUT_PIXELS;
    return 500 + (double)shape_count(&tensor->shape) * (transposes ? 0.9 : 0.4);
}

static void copy_planes(const Run *run, Range planes, float *scratch) {
    (void)scratch;
    size_t pixels = image_size(&run->layer->outputs->shape).pixels;
    size_t from_stride = plane_stride(pixels, *(const Layout *)run->layer->state);
    size_t to_stride = plane_stride(pixels, run->layer->layout);
    for (size_t plane = planes.begin; plane < planes.end; plane++)
        memcpy((float *)run->outputs[0] + plane * to_stride,
               (const float *)run->inputs[0] + plane * from_stride, pixels * sizeof(float));
}

static size_t chunks_per_image(ImageSize size) { return MAX(size.pixels / CHUNK, 1); }

static void transpose_chunks(const Run *run, Range chunks, float *scratch) {
    (void)scratch;
    const Layer *layer = run->layer;
    ImageSize size = image_size(&layer->outputs->shape);
    bool to_pixels = layer->layout == LAYOUT_PIXELS;
    size_t stride =
        plane_stride(size.pixels, to_pixels ? *(const Layout *)layer->state : layer->layout);
    size_t per_image = chunks_per_image(size);
    for (size_t chunk = chunks.begin; chunk < chunks.end; chunk++) {
        size_t image = chunk / per_image, first = chunk % per_image * CHUNK;
        size_t count = chunk % per_image + 1 == per_image ? size.pixels - first : CHUNK;
        size_t in_planes = image * size.channels * stride + first;
        size_t in_pixels = (image * size.pixels + first) * size.channels;
        const float *input = run->inputs[0];
        float *output = run->outputs[0];
        if (to_pixels)
            layer->machine->kernels->transpose(input + in_planes, stride, size.channels, count,
                                               output + in_pixels, size.channels);
        else
            layer->machine->kernels->transpose(input + in_pixels, size.channels, count,
                                               size.channels, output + in_planes, stride);
    }
}

static bool run_reorder(const Run *run, Error *error) {
    (void)error;
    const Layer *layer = run->layer;
    Layout from = *(const Layout *)layer->state;
    if (from == layer->layout) {
        memcpy(run->outputs[0], run->inputs[0],
               stored_count(layer->outputs, from) * type_size(layer->outputs->type));
        return true;
    }
    ImageSize size = image_size(&layer->outputs->shape);
    if (from == LAYOUT_PIXELS || layer->layout == LAYOUT_PIXELS)
        run_in_parallel(run, transpose_chunks, size.batch * chunks_per_image(size),
                        CHUNK * size.channels);
    else
        run_in_parallel(run, copy_planes, size.batch * size.channels, size.pixels / 2 + 20);
    return true;
}

const Operator op_reorder = {
    .required_inputs = 1, .state_size = sizeof(Layout), .run = run_reorder};
