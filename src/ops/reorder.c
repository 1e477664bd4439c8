#include "ops/reorder.h"

#include "kernels/codes.h"
#include "ops/running.h"

enum { CHUNK_PIXELS = 64 };

double reorder_cost(const Tensor *tensor, Layout from, Layout to) {
    bool transposes = from == LAYOUT_PIXELS || to == LAYOUT_PIXELS;
    return 500 + (double)shape_count(&tensor->shape) * (transposes ? 0.9 : 0.4) *
                     (tensor->is_codes ? 0.3 : 1);
}

/* The first of the pixels that are copied, and the bytes from there to the next of each kind. */
typedef struct {
    char *first;
    size_t image, channel, pixel;
} Side;

static Side find_side(const void *data, const Tensor *tensor, Layout layout, size_t first_pixel) {
    ImageSize size = image_size(&tensor->shape);
    size_t unit = type_size(tensor->type), plane = tensor_plane_stride(tensor, layout) * unit;
    Side side = {(char *)data, size.channels * plane, layout == LAYOUT_PIXELS ? unit : plane,
                 layout == LAYOUT_PIXELS ? size.channels * unit : unit};
    side.first += first_pixel * side.pixel;
    return side;
}

static bool is_between_planes(const Layer *layer) {
    return layer->layout != LAYOUT_PIXELS &&
           ((const RowRanges *)layer->state)->from != LAYOUT_PIXELS;
}

/* Each image of each input is divided into channels, or else into runs of pixels. */
static size_t chunks_per_image(const Layer *layer) {
    ImageSize size = image_size(&layer->outputs->shape);
    return is_between_planes(layer) ? size.channels
                                    : MAX(size.pixels / layer->input_count / CHUNK_PIXELS, 1);
}

/* The strides count bytes. */
static void transpose(const Layer *layer, const char *input, size_t input_stride, size_t rows,
                      size_t columns, char *output, size_t output_stride) {
    const Kernels *kernels = layer->machine->kernels;
    if (layer->outputs->is_codes)
        code_kernels_for(kernels, false)
            ->transpose((const uint8_t *)input, input_stride, rows, columns, (uint8_t *)output,
                        output_stride);
    else
        kernels->transpose((const float *)input, input_stride / sizeof(float), rows, columns,
                           (float *)output, output_stride / sizeof(float));
}

static void copy_image(const Layer *layer, Side to, Side from, size_t pixels, Range chunks) {
    if (is_between_planes(layer)) {
        for (size_t c = chunks.begin; c < chunks.end; c++)
            memcpy(to.first + c * to.channel, from.first + c * from.channel, pixels * to.pixel);
        return;
    }
    size_t channels = (size_t)layer->outputs->shape.dims[1], parts = chunks_per_image(layer);
    size_t begin = even_share(pixels, parts, chunks.begin).begin;
    size_t count = even_share(pixels, parts, chunks.end).begin - begin;
    const char *input = from.first + begin * from.pixel;
    char *output = to.first + begin * to.pixel;
    if (((const RowRanges *)layer->state)->from == layer->layout)
        memcpy(output, input, count * to.pixel);
    else if (layer->layout == LAYOUT_PIXELS)
        transpose(layer, input, from.channel, channels, count, output, to.pixel);
    else
        transpose(layer, input, from.pixel, count, channels, output, to.channel);
}

/* The inputs are outermost, so that each thread copies the strip that it computed. */
static void copy_chunks(const Run *run, Range chunks, float *) {
    const Layer *layer = run->layer;
    const RowRanges *ranges = layer->state;
    ImageSize size = image_size(&layer->outputs->shape);
    size_t width = size.pixels / (ranges->output.end - ranges->output.begin),
           each = chunks_per_image(layer);
    for (size_t item = chunks.begin / each; item * each < chunks.end; item++) {
        size_t i = item / size.batch, image = item % size.batch, start = item * each;
        Range has = ranges->inputs[i], rows = range_overlap(has, ranges->output);
        Side from = find_side(run->inputs[i], layer->inputs[i], ranges->from,
                              (rows.begin - has.begin) * width);
        Side to = find_side(run->outputs[0], layer->outputs, layer->layout,
                            (rows.begin - ranges->output.begin) * width);
        from.first += image * from.image;
        to.first += image * to.image;
        copy_image(layer, to, from, range_size(rows) * width,
                   (Range){MAX(chunks.begin, start) - start, MIN(chunks.end - start, each)});
    }
}

static bool run_reorder(const Run *run, Error *) {
    const Layer *layer = run->layer;
    if (!has_layouts(layer->outputs)) {
        memcpy(run->outputs[0], run->inputs[0], tensor_bytes(layer->outputs));
        return true;
    }
    size_t chunks =
        layer->input_count * image_size(&layer->outputs->shape).batch * chunks_per_image(layer);
    run_in_parallel(run, copy_chunks, chunks, shape_count(&layer->outputs->shape) / chunks);
    return true;
}

const Operator op_reorder = {.run = run_reorder};
