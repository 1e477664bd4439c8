/* The input and output transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3), on the points 0, 1, -1
 * (and 2, -2). The weights' transform is in ops/conv_winograd.c. */
#pragma once

#include "kernels/vector.h"

enum { LARGEST_TILE = 6 };

INLINE void transform_input_line(Vec *d, const int m) {
    if (m == 2) {
        Vec d1 = d[1], d2 = d[2];
        d[0] = d[0] - d2, d[1] = d1 + d2, d[2] = d2 - d1, d[3] = d1 - d[3];
        return;
    }
    Vec even4 = vec_fma(vec_splat(-4), d[2], d[4]), odd4 = vec_fma(vec_splat(-4), d[1], d[3]);
    Vec even = d[4] - d[2], odd = d[3] - d[1];
    d[0] = vec_fma(vec_splat(4), d[0] - d[2], even);
    d[5] = vec_fma(vec_splat(-4), odd, d[5] - d[3]);
    d[1] = even4 + odd4;
    d[2] = even4 - odd4;
    d[3] = vec_fma(vec_splat(2), odd, even);
    d[4] = vec_fma(vec_splat(-2), odd, even);
}

INLINE void transform_output_line(Vec *d, const int m) {
    Vec sum = d[1] + d[2], difference = d[1] - d[2];
    if (m == 2) {
        d[0] = d[0] + sum, d[1] = difference - d[3];
        return;
    }
    Vec outer_sum = d[3] + d[4], outer_difference = d[3] - d[4];
    d[0] = d[0] + sum + outer_sum;
    d[1] = vec_fma(vec_splat(2), outer_difference, difference);
    d[2] = vec_fma(vec_splat(4), outer_sum, sum);
    d[3] = vec_fma(vec_splat(8), outer_difference, difference) + d[5];
}

INLINE bool tile_has(const WinogradTile *tile, size_t y, size_t x) {
    return y >= tile->rows.begin && y < tile->rows.end && x >= tile->columns.begin &&
           x < tile->columns.end;
}

INLINE void transform_input(const WinogradTile *shared, const float *pixels, float *positions,
                            const int m, const bool is_whole, const bool is_narrow) {
    const WinogradTile tile = *shared;
    const size_t side = m + 2, lanes = is_narrow ? MIN(tile.channels, LANES - 1) : LANES;
    for (size_t next = 0; next < tile.channels; next += LANES) {
        size_t c = MIN(next, tile.channels - lanes); /* a last vector is moved back */
        Vec half_done[LARGEST_TILE][LARGEST_TILE], d[LARGEST_TILE];
        for (size_t y = 0; y < side; y++) {
            UNROLLED
            for (size_t x = 0; x < side; x++)
                d[x] = is_whole || tile_has(&tile, y, x)
                           ? vec_load_first(pixels + (y - tile.rows.begin) * tile.line_stride +
                                                (x - tile.columns.begin) * tile.pixel_stride + c,
                                            lanes)
                           : vec_splat(0);
            transform_input_line(d, m);
            UNROLLED
            for (size_t x = 0; x < side; x++)
                half_done[x][y] = d[x];
        }
        for (size_t x = 0; x < side; x++) {
            UNROLLED
            for (size_t y = 0; y < side; y++)
                d[y] = half_done[x][y];
            transform_input_line(d, m);
            UNROLLED
            for (size_t y = 0; y < side; y++)
                vec_store_first(positions + (y * side + x) * tile.position_stride + c, d[y], lanes);
        }
    }
}

static void winograd_input(const WinogradTile *tile, const float *pixels, float *positions) {
    if (tile->channels < LANES && tile->m == 2)
        transform_input(tile, pixels, positions, 2, false, true);
    else if (tile->channels < LANES)
        transform_input(tile, pixels, positions, 4, false, true);
    else if (tile->m == 2)
        transform_input(tile, pixels, positions, 2, false, false);
    else if (tile_has(tile, 0, 0) && tile_has(tile, LARGEST_TILE - 1, LARGEST_TILE - 1))
        transform_input(tile, pixels, positions, 4, true, false);
    else
        transform_input(tile, pixels, positions, 4, false, false);
}

INLINE void transform_output(const WinogradTile *shared, const float *positions, const float *bias,
                             const float *residual, Clamp clamp, float *pixels, const int m,
                             const bool is_whole) {
    const WinogradTile tile = *shared;
    const size_t side = m + 2;
    for (size_t c = 0; c < tile.channels; c += LANES) {
        const size_t lanes = is_whole ? LANES : tile.channels - c;
        Vec half_done[LARGEST_TILE][LARGEST_TILE], d[LARGEST_TILE];
        for (size_t x = 0; x < side; x++) {
            UNROLLED
            for (size_t y = 0; y < side; y++)
                d[y] = vec_load(positions + (y * side + x) * tile.position_stride + c);
            transform_output_line(d, m);
            UNROLLED
            for (int y = 0; y < m; y++)
                half_done[y][x] = d[y];
        }
        for (size_t y = 0; y < (size_t)m && y < tile.rows.end; y++) {
            UNROLLED
            for (size_t x = 0; x < side; x++)
                d[x] = half_done[y][x];
            transform_output_line(d, m);
            UNROLLED
            for (size_t x = 0; x < (size_t)m; x++) {
                if (x >= tile.columns.end)
                    break;
                size_t at = y * tile.line_stride + x * tile.pixel_stride + c;
                Vec v = d[x] + vec_load(bias + c);
                v = residual ? v + vec_load_first(residual + at, lanes) : v;
                vec_store_first(pixels + at, vec_clamp(v, clamp), lanes);
            }
        }
    }
}

static void winograd_output(const WinogradTile *tile, const float *positions, const float *bias,
                            const float *residual, Clamp clamp, float *pixels) {
    if (tile->m == 2)
        transform_output(tile, positions, bias, residual, clamp, pixels, 2, false);
    else if (tile->channels % LANES)
        transform_output(tile, positions, bias, residual, clamp, pixels, 4, false);
    else
        transform_output(tile, positions, bias, residual, clamp, pixels, 4, true);
}
