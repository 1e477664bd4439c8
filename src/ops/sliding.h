/* The sliding window of convolution and pooling. One spatial axis is treated as a single row. */
#pragma once

#include "ops/arguments.h"

/* Kernels compare positions as floats, which count exactly up to 2^24. */
enum { MAX_WINDOW_REACH = 1 << 23 };

typedef struct {
    Window window;
    int pad_after_y, pad_after_x;
} Sliding;

/* Reads strides, dilations, pads, auto_pad and ceil_mode for a window of `sizes`, and gives the
 * first output the input's shape with new spatial sizes. */
bool sliding_infer(Sliding *sliding, Layer *layer, const int64_t *sizes, size_t size_count,
                   Error *error);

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
