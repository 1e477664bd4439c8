/* Dense convolutions over a batch of pixels, with weights that change at every step. They serve the
 * forward pass, and with the weights turned around, the input's gradients. */
#pragma once

#include "train/gradient.h"

/* Output i along an axis is number first + i * step of `size` in the tensor that is written. */
typedef struct {
    size_t first, step, size;
} Placement;

typedef struct {
    Window window;                           /* its padding may be negative, and its size 0 */
    size_t batch, groups, channels, outputs; /* the last two are those of one group */
    /* The file's weights. Between an output and a channel are `stored_taps` of them, of which
     * position (y, x) takes number first_tap + y * tap_down + x * tap_across. */
    const float *weights;
    size_t output_stride, channel_stride, stored_taps;
    ptrdiff_t first_tap, tap_down, tap_across;
    const float *input, *bias, *residual; /* the last two may be null */
    float *output;
    Placement y, x; /* with steps above 1, there is no clamp, and the residual is the output */
    Clamp clamp;
} Convolution;

/* Reserving reads only the sizes. */
void convolution_reserve(const Step *step, const Convolution *conv);
void convolution_run(const Step *step, const Convolution *conv);

/* The gradients of the weights of a forward convolution, from step->of_output. */
void convolution_reserve_weight_gradients(const Step *step, const Convolution *conv);
void convolution_weight_gradients(const Step *step, const Convolution *conv, Sink sink);

/* The rest is what the files that compute these share. */

static inline size_t convolution_pixels(const Convolution *conv) {
    return conv->batch * conv->window.y.output * conv->window.x.output;
}

/* Each output pixel reads the input pixel in the same place, and nothing else. */
bool convolution_is_pointwise(const Convolution *conv);

/* Packs into the shared scratch: each group's bias, and after all of those its panels, by position
 * and then channel. Both are padded to whole vectors. */
size_t convolution_bias_floats(const Step *step, const Convolution *conv);
void convolution_reserve_packing(const Step *step, const Convolution *conv, bool is_winograd);
void convolution_pack(const Step *step, const Convolution *conv, bool is_winograd);

/* The tiles of Winograd's F(4x4, 3x3) in the batch; 0 if it does not apply or is slower. */
size_t winograd_tile_count(const Step *step, const Convolution *conv);
void winograd_reserve(const Step *step, const Convolution *conv);
void winograd_run(const Step *step, const Convolution *conv);

/* Transforms some channels of some tiles, into a row for each tile at each position. The pixels are
 * the input, or else the output's gradients. */
typedef struct {
    Range tiles, channels;
    float *positions;
    size_t row_stride, position_stride;
} TileBlock;

void winograd_transform_input(const Step *step, const Convolution *conv, const TileBlock *block);
void winograd_transform_gradients(const Step *step, const Convolution *conv,
                                  const TileBlock *block);

/* Whole cache lines, and an odd number of them, so that successive rows use every cache set. */
static inline size_t staggered(size_t floats) {
    return plane_stride(MAX(floats, 2), LAYOUT_PLANES);
}
