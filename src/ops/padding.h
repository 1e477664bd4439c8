/* A copy of an image's pixels with its padding around it, so that windows can be read in place. */
#pragma once

#include "ops/operator.h"

/* The part of the padded input that the windows reach. */
static inline size_t padded_length(const WindowAxis *axis) {
    return MAX(window_span(axis), (size_t)axis->input + axis->pad);
}

static inline size_t padded_pixels(const Window *w) {
    return padded_length(&w->y) * padded_length(&w->x);
}

static inline bool window_needs_padding(const Window *w) {
    return padded_pixels(w) > (size_t)w->y.input * w->x.input;
}

typedef struct {
    const Window *window;
    const void *image;
    size_t pixel_bytes; /* in the copy */
    uint8_t fill;
    bool narrows; /* from float32 to bfloat16 */
} Padding;

/* Into the run's shared scratch. */
void pad_image(const Run *run, const Padding *padding);

/* The same without any padding, as bfloat16. */
void round_to_scratch(const Run *run, const float *floats, size_t count);
