#include "ops/sliding.h"

#include <inttypes.h>

#include "ops/running.h"

typedef struct {
    int64_t input, size, stride, dilation, before, after;
} AxisRequest;

static bool is_in_reach(int64_t value, int64_t least) {
    return value >= least && value <= MAX_WINDOW_REACH;
}

static bool infer_axis(WindowAxis *axis, int *pad_after, AxisRequest r, const Node *node,
                       Error *error) {
    if (!is_in_reach(r.input, 1) || !is_in_reach(r.size, 1) || !is_in_reach(r.stride, 1) ||
        !is_in_reach(r.dilation, 1) || !is_in_reach(r.before, 0) || !is_in_reach(r.after, 0) ||
        !is_in_reach(r.size * r.dilation + r.input + r.before + r.after + r.stride, 1))
        return INVALID(error,
                       "sizes, strides and dilations must be positive, pads not negative, and "
                       "their reach at most %d",
                       MAX_WINDOW_REACH);
    int64_t reach = (r.size - 1) * r.dilation + 1;
    const char *padding = node_string(node, "auto_pad", "NOTSET");
    bool is_upper = text_equal(padding, "SAME_UPPER");
    if (is_upper || text_equal(padding, "SAME_LOWER")) {
        int64_t total = MAX((r.input - 1) / r.stride * r.stride + reach - r.input, 0);
        r.before = is_upper ? total / 2 : total - total / 2;
        r.after = total - r.before;
    } else if (text_equal(padding, "VALID")) {
        r.before = r.after = 0;
    } else if (*padding && !text_equal(padding, "NOTSET")) {
        return INVALID(error, "has the unknown auto_pad '%s'", padding);
    }
    bool rounds_up = node_int(node, "ceil_mode", 0);
    int64_t room = r.input + r.before + r.after - reach + (rounds_up ? r.stride - 1 : 0);
    if (room < 0)
        return INVALID(error, "its window of %" PRId64 " does not fit an input of %" PRId64, reach,
                       r.input);
    int64_t output = room / r.stride + 1;
    /* Rounding up adds no window that would start in the padding. */
    if (rounds_up && (output - 1) * r.stride >= r.input + r.before)
        output--;
    *axis = (WindowAxis){(int)r.input,  (int)output,     (int)r.size,
                         (int)r.stride, (int)r.dilation, (int)r.before};
    *pad_after = (int)r.after;
    return true;
}

static bool read_list(Integers *list, const Layer *layer, const char *name, size_t count,
                      int64_t fallback, Error *error) {
    if (!read_attribute_integers(list, layer, name, error))
        return false;
    for (; !list->is_given && list->count < count; list->count++)
        list->items[list->count] = fallback;
    return list->count == count ||
           INVALID(error, "'%s' has %zu items, not %zu", name, list->count, count);
}

bool sliding_infer(Sliding *sliding, Layer *layer, const int64_t *sizes, size_t size_count,
                   Error *error) {
    Shape shape = layer->inputs[0]->shape;
    if (shape.rank != (int)size_count + 2)
        return INVALID(error, "its window has %zu axes, which does not fit the input %s",
                       size_count, shape_text(&shape).text);
    if (size_count != 1 && size_count != 2)
        return UNSUPPORTED(error, "runs over one or two spatial axes, not %zu", size_count);
    Integers strides, dilations, pads;
    if (!expect_floats(layer, error) || !expect_elements(layer->inputs[0], error) ||
        !read_list(&strides, layer, "strides", size_count, 1, error) ||
        !read_list(&dilations, layer, "dilations", size_count, 1, error) ||
        !read_list(&pads, layer, "pads", 2 * size_count, 0, error))
        return false;
    sliding->window.y = (WindowAxis){1, 1, 1, 1, 1, 0};
    for (size_t i = 0; i < size_count; i++) {
        bool is_x = i + 1 == size_count;
        WindowAxis *axis = is_x ? &sliding->window.x : &sliding->window.y;
        AxisRequest request = {shape.dims[2 + i],  sizes[i],      strides.items[i],
                               dilations.items[i], pads.items[i], pads.items[size_count + i]};
        if (!infer_axis(axis, is_x ? &sliding->pad_after_x : &sliding->pad_after_y, request,
                        layer->node, error))
            return false;
        shape.dims[2 + i] = axis->output;
    }
    return shape_check(&shape, error) && set_output_shape(layer, &shape);
}

Range sliding_input_rows(const Layer *layer, Range rows) {
    const WindowAxis *y = &((const Sliding *)layer->state)->window.y;
    int begin = (int)rows.begin * y->stride - y->pad, reach = (y->size - 1) * y->dilation + 1;
    /* Rows that a stride skips are taken too: then the strip before is often the input as it is. */
    int end = begin + ((int)range_size(rows) - 1) * y->stride + MAX(reach, y->pad ? 0 : y->stride);
    return (Range){(size_t)CLAMP(begin, 0, y->input), (size_t)CLAMP(end, 0, y->input)};
}

void sliding_narrow(Layer *layer, Range rows) {
    Range input = sliding_input_rows(layer, rows);
    WindowAxis *y = &((Sliding *)layer->state)->window.y;
    y->pad += (int)input.begin - (int)rows.begin * y->stride;
    y->input = (int)range_size(input);
    y->output = (int)range_size(rows);
}

double channelwise_cost(const Layer *layer, const Window *window, Layout layout) {
    if (layout == LAYOUT_PLANES && !window_fits_planes(layer))
        return INFINITY;
    size_t lanes = layer->machine->kernels->lanes;
    ImageSize size = image_size(&layer->outputs->shape);
    size_t vectors = layout == LAYOUT_PIXELS
                         ? size.pixels * divide_up(size.channels, lanes)
                         : size.channels * window->y.output * divide_up(window->x.output, lanes);
    double per_position =
        layout == LAYOUT_PIXELS ? (size.channels < lanes ? 10 : 0.8) : 0.8 * window->x.stride;
    return (double)(size.batch * vectors) * (2 + per_position * (double)window_positions(window));
}

size_t channelwise_packed_bytes(const Layer *layer, const Window *window) {
    size_t channels = image_size(&layer->outputs->shape).channels;
    return multiply_sizes(channels * sizeof(float), 1 + window_positions(window));
}

size_t channelwise_weight_index(const Layer *layer, const Window *window, size_t channel,
                                size_t position) {
    size_t channels = image_size(&layer->outputs->shape).channels;
    return channels + (layer->layout == LAYOUT_PIXELS
                           ? position * channels + channel
                           : channel * window_positions(window) + position);
}

static WindowJob start_job(const Run *run) {
    const float *packed = run->packed;
    size_t channels = image_size(&run->layer->outputs->shape).channels;
    return (WindowJob){.window = run->job,
                       .channels = channels,
                       .bias = packed,
                       .weights = packed ? packed + channels : NULL,
                       .clamp = epilogue_clamp(run->layer)};
}

static void slide_over_rows(const Run *run, Range rows, float *scratch) {
    (void)scratch;
    WindowJob job = start_job(run);
    const Window *w = job.window;
    size_t height = (size_t)w->y.output, line = w->x.output * job.channels;
    for (size_t row = rows.begin; row < rows.end; row++) {
        size_t image = row / height;
        job.input = (const float *)run->inputs[0] + image * w->y.input * w->x.input * job.channels;
        job.output = (float *)run->outputs[0] + image * height * line;
        job.rows = (Range){row % height, row % height + 1};
        run->layer->machine->kernels->window_pixels(&job);
        epilogue_activate(run->layer, (float *)run->outputs[0] + row * line, 1, line, line);
    }
}

static void slide_over_planes(const Run *run, Range planes, float *scratch) {
    (void)scratch;
    const WindowJob whole = start_job(run);
    WindowJob job = whole;
    const Window *w = job.window;
    job.input_stride = plane_stride((size_t)w->y.input * w->x.input, LAYOUT_PLANES);
    job.output_stride = plane_stride((size_t)w->y.output * w->x.output, LAYOUT_PLANES);
    size_t in_cache = MAX(run->layer->machine->l1_bytes / 2 / sizeof(float) / job.output_stride, 1);
    for (size_t plane = planes.begin; plane < planes.end; plane += job.channels) {
        size_t channel = plane % whole.channels;
        job.channels = MIN(MIN(planes.end - plane, whole.channels - channel), in_cache);
        job.input = (const float *)run->inputs[0] + plane * job.input_stride;
        job.output = (float *)run->outputs[0] + plane * job.output_stride;
        if (whole.weights) {
            job.bias = whole.bias + channel;
            job.weights = whole.weights + channel * window_positions(w);
        }
        run->layer->machine->kernels->window_planes(&job);
        epilogue_activate(run->layer, job.output, job.channels, job.output_stride,
                          job.output_stride);
    }
}

void channelwise_run(const Run *run, const Window *window) {
    const Layer *layer = run->layer;
    ImageSize size = image_size(&layer->outputs->shape);
    bool on_pixels = layer->layout == LAYOUT_PIXELS;
    size_t count = size.batch * (on_pixels ? (size_t)window->y.output : size.channels);
    Run sliding = *run;
    sliding.job = window;
    run_in_parallel(&sliding, on_pixels ? slide_over_rows : slide_over_planes, count,
                    (size_t)channelwise_cost(layer, window, layer->layout) / count);
}
