/* What training adds to Winograd's F(4x4, 3x3): the weights' transform, which it repeats at every
 * step, and the transposes through which gradients return. */
#pragma once

#include "kernels/training.h"
#include "kernels/winograd.h"

/* From three taps to six positions. */
INLINE void spread_taps(Vec *d) {
    Vec first = d[0], middle = d[1], last = d[2];
    Vec inner = (first + last) * vec_splat(-1.F / 6);
    Vec outer = vec_fma(first, vec_splat(1.F / 24), last * vec_splat(1.F / 6));
    d[0] = first * vec_splat(0.25F);
    d[1] = vec_fma(middle, vec_splat(-1.F / 6), inner);
    d[2] = vec_fma(middle, vec_splat(1.F / 6), inner);
    d[3] = vec_fma(middle, vec_splat(1.F / 12), outer);
    d[4] = vec_fma(middle, vec_splat(-1.F / 12), outer);
    d[5] = last;
}

INLINE void collect_taps(Vec *d) {
    Vec inner = (d[1] + d[2]) * vec_splat(-1.F / 6), outer = d[3] + d[4];
    d[0] = vec_fma(d[0], vec_splat(0.25F), vec_fma(outer, vec_splat(1.F / 24), inner));
    d[1] = vec_fma(d[2] - d[1], vec_splat(1.F / 6), (d[3] - d[4]) * vec_splat(1.F / 12));
    d[2] = vec_fma(outer, vec_splat(1.F / 6), inner) + d[5];
}

/* From four outputs to six positions. */
INLINE void spread_outputs(Vec *d) {
    Vec even = d[0] + d[2], odd = d[1] + d[3];
    Vec outer_even = vec_fma(vec_splat(4), d[2], d[0]);
    Vec outer_odd = vec_fma(vec_splat(4), d[3], d[1]);
    d[5] = d[3];
    d[1] = even + odd;
    d[2] = even - odd;
    d[3] = vec_fma(vec_splat(2), outer_odd, outer_even);
    d[4] = vec_fma(vec_splat(-2), outer_odd, outer_even);
}

typedef enum { SPREAD_TAPS, COLLECT_TAPS, SPREAD_OUTPUTS } LineTransform;

INLINE void transform_line(Vec *d, const LineTransform transform) {
    if (transform == SPREAD_TAPS)
        spread_taps(d);
    else if (transform == COLLECT_TAPS)
        collect_taps(d);
    else
        spread_outputs(d);
}

/* Along both axes of a square, of which only `height` x `width` exist. */
INLINE void transform_square(const float *from, ptrdiff_t down, ptrdiff_t across, int height,
                             int width, float *to, size_t to_stride, size_t count,
                             const LineTransform transform) {
    const int side = transform == SPREAD_TAPS ? 3 : transform == COLLECT_TAPS ? LARGEST_TILE : 4;
    const int new_side = transform == COLLECT_TAPS ? 3 : LARGEST_TILE;
    for (size_t c = 0; c < count; c += LANES) {
        Vec half_done[LARGEST_TILE][LARGEST_TILE], d[LARGEST_TILE];
        UNROLLED
        for (int x = 0; x < side; x++) {
            UNROLLED
            for (int y = 0; y < side; y++)
                d[y] = y < height && x < width ? vec_load(from + c + (y * down + x * across))
                                               : vec_splat(0);
            transform_line(d, transform);
            UNROLLED
            for (int y = 0; y < new_side; y++)
                half_done[y][x] = d[y];
        }
        float *next = to + c;
        UNROLLED
        for (int y = 0; y < new_side; y++) {
            transform_line(half_done[y], transform);
            UNROLLED
            for (int x = 0; x < new_side; x++, next += to_stride)
                vec_store(next, half_done[y][x]);
        }
    }
}

static void winograd_weights(const float *taps, ptrdiff_t tap_stride, float *positions,
                             size_t position_stride, size_t count) {
    transform_square(taps, 3 * tap_stride, tap_stride, 3, 3, positions, position_stride, count,
                     SPREAD_TAPS);
}

static void winograd_weight_gradients(const float *positions, size_t position_stride, float *taps,
                                      size_t count) {
    transform_square(positions, LARGEST_TILE * (ptrdiff_t)position_stride,
                     (ptrdiff_t)position_stride, LARGEST_TILE, LARGEST_TILE, taps, count, count,
                     COLLECT_TAPS);
}

static void winograd_output_gradients(const WinogradTile *tile, const float *pixels,
                                      float *positions) {
    transform_square(pixels, (ptrdiff_t)tile->line_stride, (ptrdiff_t)tile->pixel_stride,
                     (int)tile->rows.end, (int)tile->columns.end, positions, tile->position_stride,
                     tile->channels, SPREAD_OUTPUTS);
}
