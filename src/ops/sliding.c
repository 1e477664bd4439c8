#include "ops/sliding.h"

#include <inttypes.h>

#include "ops/running.h"

typedef struct {
    int64_t input, size, stride, dilation, before, after;
    int auto_pad;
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
    if (r.auto_pad >= PAD_SAME_UPPER) {
        int64_t total = MAX((r.input - 1) / r.stride * r.stride + reach - r.input, 0);
        r.before = r.auto_pad == PAD_SAME_UPPER ? total / 2 : total - total / 2;
        r.after = total - r.before;
    } else if (r.auto_pad == PAD_NOTHING) {
        r.before = r.after = 0;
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
    /* To PyTorch and ONNX Runtime, what a last window has past the pads is not padding; to ONNX's
     * reference it is. Models are trained with the first meaning, but never with a dilation. */
    *pad_after = (int)(r.after + (r.dilation > 1 ? r.stride : 0));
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

bool window_read_attributes(WindowAttributes *attributes, const Layer *layer, size_t count,
                            Error *error) {
    static const char *const PADDINGS[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", nullptr};
    int choice = PAD_AS_GIVEN;
    if (count < 1 || count > 3)
        return UNSUPPORTED(error, "runs over one to three spatial axes, not %zu", count);
    bool ok = read_list(&attributes->strides, layer, "strides", count, 1, error) &&
              read_list(&attributes->dilations, layer, "dilations", count, 1, error) &&
              read_list(&attributes->pads, layer, "pads", 2 * count, 0, error) &&
              (!*node_string(layer->node, "auto_pad", "") ||
               read_choice(&choice, layer, "auto_pad", PADDINGS, error));
    attributes->auto_pad = choice;
    return ok;
}

bool volume_infer(Volume *volume, Shape *output, const Shape *input, const Layer *layer,
                  const int64_t *sizes, size_t size_count, Error *error) {
    if (input->rank != (int)size_count + 2)
        return INVALID(error, "its window has %zu axes, which does not fit the input %s",
                       size_count, shape_text(input).text);
    WindowAttributes given;
    if (!window_read_attributes(&given, layer, size_count, error))
        return false;
    const WindowAxis unit = {1, 1, 1, 1, 1, 0};
    *volume = (Volume){{unit, unit, unit}, .positions = 1};
    *output = *input;
    for (size_t i = 0, at = 3 - size_count; i < size_count; i++, at++) {
        AxisRequest request = {input->dims[2 + i],     sizes[i],
                               given.strides.items[i], given.dilations.items[i],
                               given.pads.items[i],    given.pads.items[size_count + i],
                               given.auto_pad};
        if (!infer_axis(&volume->axes[at], &volume->pads_after[at], request, layer->node, error))
            return false;
        output->dims[2 + i] = volume->axes[at].output;
        volume->positions = multiply_sizes(volume->positions, (size_t)sizes[i]);
    }
    if (!shape_check(output, error))
        return false;
    volume->input_pixels = image_size(input).pixels;
    volume->output_pixels = image_size(output).pixels;
    return volume->positions <= MAX_ELEMENTS ||
           FAIL(error, CLEAVE_ERROR_LIMIT, "its window is past the limit on elements");
}

void volume_sources(const Volume *volume, size_t pixel, int32_t *sources) {
    const WindowAxis *a = volume->axes;
    int out_x = (int)pixel % a[2].output, line = (int)pixel / a[2].output;
    for (int kz = 0; kz < a[0].size; kz++)
        for (int ky = 0; ky < a[1].size; ky++) {
            int32_t z = volume_source_along(volume, 0, line / a[1].output, kz);
            int32_t y = volume_source_along(volume, 1, line % a[1].output, ky);
            for (int kx = 0; kx < a[2].size; kx++) {
                int32_t x = volume_source_along(volume, 2, out_x, kx), least = MIN(MIN(z, y), x);
                *sources++ = least < 0 ? least : (z * a[1].input + y) * a[2].input + x;
            }
        }
}

bool sliding_infer(Sliding *sliding, Layer *layer, const int64_t *sizes, size_t size_count,
                   Error *error) {
    Volume volume;
    Shape shape;
    if (!expect_floats(layer, error) || !expect_elements(layer->inputs[0], error) ||
        !volume_infer(&volume, &shape, &layer->inputs[0]->shape, layer, sizes, size_count, error))
        return false;
    *sliding =
        (Sliding){{volume.axes[1], volume.axes[2]}, volume.pads_after[1], volume.pads_after[2]};
    return set_output_shape(layer, &shape);
}

bool sliding_fits(const Layer *layer) {
    const Tensor *input = layer->inputs[0];
    return input->type == CLEAVE_FLOAT32 && input->shape.rank <= 4 &&
           shape_count(&input->shape) > 0 && layer->node->outputs.count == 1;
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
                       .weights = packed ? packed + channels : nullptr,
                       .clamp = epilogue_clamp(run->layer)};
}

static void slide_over_rows(const Run *run, Range rows, float *) {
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

static void slide_over_planes(const Run *run, Range planes, float *) {
    const WindowJob whole = start_job(run);
    WindowJob job = whole;
    const Window *w = job.window;
    job.input_stride = plane_stride((size_t)w->y.input * w->x.input, LAYOUT_PLANES);
    job.output_stride = plane_stride((size_t)w->y.output * w->x.output, LAYOUT_PLANES);
    size_t in_cache = MAX(run->layer->machine->l1_bytes / 2 / sizeof(float) /
                              MAX(job.input_stride, job.output_stride),
                          1);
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
