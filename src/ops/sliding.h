/* The sliding window of convolution and pooling. One spatial axis is treated as a single row. */
#pragma once

#include "ops/arguments.h"

/* Kernels compare positions as floats, which count exactly up to 2^24. */
enum { MAX_WINDOW_REACH = 1 << 23 };

typedef struct {
    Window window;
    int pad_after_y, pad_after_x;
} Sliding;

/* The same over three axes, of which the first have size 1 where the input has fewer. */
typedef struct {
    WindowAxis axes[3];
    int pads_after[3];
    size_t positions, input_pixels, output_pixels;
} Volume;

/* The attributes of a window of `count` axes, with their defaults. */
typedef struct {
    Integers strides, dilations, pads;
    enum { PAD_AS_GIVEN, PAD_NOTHING, PAD_SAME_UPPER, PAD_SAME_LOWER } auto_pad;
} WindowAttributes;

bool window_read_attributes(WindowAttributes *attributes, const Layer *layer, size_t count,
                            Error *error);

/* As sliding_infer, for any type, over `input`. It sets `output`. */
bool volume_infer(Volume *volume, Shape *output, const Shape *input, const Layer *layer,
                  const int64_t *sizes, size_t size_count, Error *error);

/* Gives each position of an output pixel's window its input pixel, or one of these. */
enum { IN_PADDING = -1, PAST_PADDING = -2 };
void volume_sources(const Volume *volume, size_t pixel, int32_t *sources);

/* The input position along one axis, or where else it lies. */
static inline int32_t volume_source_along(const Volume *volume, int axis, int output, int k) {
    const WindowAxis *a = &volume->axes[axis];
    int at = output * a->stride - a->pad + k * a->dilation;
    return at >= 0 && at < a->input                   ? at
           : at < a->input + volume->pads_after[axis] ? IN_PADDING
                                                      : PAST_PADDING;
}

/* Reads strides, dilations, pads, auto_pad and ceil_mode for a window of `sizes`, and gives the
 * first output the input's shape with new spatial sizes. */
bool sliding_infer(Sliding *sliding, Layer *layer, const int64_t *sizes, size_t size_count,
                   Error *error);

/* For Operator.fits: float32 over one or two axes, with one output. */
bool sliding_fits(const Layer *layer);

/* For operators whose state starts with a Sliding. */
Range sliding_input_rows(const Layer *layer, Range rows);
void sliding_narrow(Layer *layer, Range rows);

static inline size_t window_positions(const Window *window) {
    return (size_t)window->y.size * window->x.size;
}

/* Planes need more than one pixel: see has_layouts. */
static inline bool window_fits_planes(const Layer *layer) {
    return has_layouts(layer->inputs[0]) && has_layouts(layer->outputs);
}

/* For windows that treat each channel on its own. The packed weights are a bias for each channel
 * and then the weights; with none, the window takes its maximum. */
double channelwise_cost(const Layer *layer, const Window *window, Layout layout);
size_t channelwise_packed_bytes(const Layer *layer, const Window *window);
size_t channelwise_weight_index(const Layer *layer, const Window *window, size_t channel,
                                size_t position);
void channelwise_run(const Run *run, const Window *window);
