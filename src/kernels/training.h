/* The contracts of the kernels that only training needs. Images lie as pixels (HWC). */
#pragma once

#include "kernels/kernels.h"

/* output[r][c] (+)= the sum over k of left[k][r] * right[k][c]. */
typedef struct {
    const float *left, *right;
    size_t left_stride, right_stride;
    size_t depth, rows;
    size_t columns; /* whole vectors */
    float *output;
    size_t output_stride;
    bool adds;
} OuterJob;

/* Copies what some output pixels read: a row for each, by position and then channel, with zeros for
 * the padding. The pixels are counted through the whole batch. */
typedef struct {
    const Window *window;
    const float *input;
    size_t pixel_stride, channels;
    Range pixels;
    float *rows;
    size_t row_stride;
} PixelPatchJob;

/* One image of a depthwise convolution. Weights and their gradients are [position][channel]. */
typedef struct {
    const Window *window;
    size_t channels;
    const float *input, *weights, *of_output;
    float *of_input, *of_weights;
    bool adds; /* to the input's gradients; the weights' are always added to */
} DepthwiseJob;

/* A pass over rows of `channels` floats. The gate lets a gradient through where the layer's result
 * was strictly inside the clamp: that is `result` if given, or else x * scale + shift. */
typedef struct {
    size_t channels;
    const float *x, *result, *residual;
    float *gradients, *output;
    const float *scale, *shift, *centre, *slope, *offset; /* for each channel */
    Clamp clamp;
} ChannelJob;

/* Winograd's F(4x4, 3x3) has this many transformed positions, and a 3x3 window this many taps. */
enum { WINOGRAD_POSITIONS = 36, WINOGRAD_TAPS = 9 };

struct TrainingKernels {
    void (*outer_products)(const OuterJob *job);
    void (*gather_pixels)(const PixelPatchJob *job);

    /* From taps to positions, for `count` channels in whole vectors. A stride may be negative. */
    void (*winograd_weights)(const float *taps, ptrdiff_t tap_stride, float *positions,
                             size_t position_stride, size_t count);
    /* The transposes of that, and of winograd_output. */
    void (*winograd_weight_gradients)(const float *positions, size_t position_stride, float *taps,
                                      size_t count);
    void (*winograd_output_gradients)(const WinogradTile *tile, const float *pixels,
                                      float *positions);

    void (*depthwise_weight_gradients)(const DepthwiseJob *job, Range output_rows);
    void (*depthwise_input_gradients)(const DepthwiseJob *job, Range input_rows);
    /* Adds each gradient of one pixel to the first source pixel that reaches the maximum. Sources
     * below 0 are left out. */
    void (*route_to_maximum)(const float *maxima, const float *gradients, const int32_t *sources,
                             size_t source_count, const float *input, float *of_input,
                             size_t channels);

    /* `sums` has two rows, which these add to. Here x - centre, and its square. */
    void (*channel_moments)(const ChannelJob *job, Range rows, float *sums);
    /* Here the gated gradient and, given x, that times x - centre. Given `result`, it also stores
     * the gated gradient. With neither, all pass. */
    void (*channel_gradient_sums)(const ChannelJob *job, Range rows, float *sums);
    /* output = clamp(x * scale + shift + residual) */
    void (*channel_affine)(const ChannelJob *job, Range rows);
    /* output = gated gradient * scale + (x - centre) * slope + offset + residual */
    void (*channel_input_gradients)(const ChannelJob *job, Range rows);

    /* of_x (+)= of_y times the slope at x, where the result was y. */
    void (*activation_gradients)(Activation activation, const float *x, const float *y,
                                 const float *of_y, float *of_x, bool adds, size_t count);
};
