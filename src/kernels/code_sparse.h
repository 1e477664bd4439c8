/* Sparse product of codes. Four planes' pixels are interleaved in registers, which the four
 * channels of a block then share, so that zeros cost nothing and each product is a full one. */
#pragma once

#include "kernels/code_ending.h"

/* For the DOT_VECTORS vectors from `first` on, which are as many as have registers. */
INLINE void sparse_block_sums(const CodeSparseJob *job, size_t block, const uint8_t *input,
                              const int32_t *starts, Ints sums[SPARSE_BLOCK_ROWS][QUAD],
                              const int first) {
    UNROLLED
    for (int i = 0; i < SPARSE_BLOCK_ROWS * DOT_VECTORS; i++)
        sums[i / DOT_VECTORS][first + i % DOT_VECTORS] = starts[i / DOT_VECTORS] + (Ints){};
    const SparseQuad *end = job->quads + job->firsts[block + 1];
    for (const SparseQuad *quad = job->quads + job->firsts[block]; quad < end; quad++) {
        Bytes planes[QUAD], pixels[QUAD];
        DotCodes codes[QUAD];
        UNROLLED
        for (int k = 0; k < QUAD; k++)
            planes[k] = bytes_load(input + job->offsets[quad->columns[k]]);
        bytes_interleave(planes, pixels);
        UNROLLED
        for (int v = first; v < first + DOT_VECTORS; v++)
            codes[v] = dot_codes(pixels[v]);
        UNROLLED
        for (int r = 0; r < SPARSE_BLOCK_ROWS; r++) {
            DotWeights weights = dot_weights(bytes_splat_quad(quad->weights[r]));
            UNROLLED
            for (int v = first; v < first + DOT_VECTORS; v++)
                sums[r][v] = dot_add(sums[r][v], codes[v], weights);
        }
    }
}

static void code_sparse(const CodeSparseJob *shared, const Ending *ending) {
    const CodeSparseJob job = *shared; /* copies that the stores cannot alias */
    const Finish finish = finish_plan(ending);
    for (size_t block = job.blocks.begin; block < job.blocks.end; block++) {
        size_t channel = block * SPARSE_BLOCK_ROWS;
        for (size_t pixel = job.pixels.begin; pixel < job.pixels.end; pixel += BYTE_LANES) {
            Ints sums[SPARSE_BLOCK_ROWS][QUAD];
            UNROLLED
            for (int first = 0; first < QUAD; first += DOT_VECTORS)
                sparse_block_sums(&job, block, job.input + pixel, finish.ending.starts + channel,
                                  sums, first);
            UNROLLED
            for (int r = 0; r < SPARSE_BLOCK_ROWS; r++) {
                Factors factors;
                factors_splat(&factors, &finish, channel + r);
                finish_sums(&finish, &factors, sums[r], (channel + r) * job.output_stride + pixel,
                            BYTE_LANES, true, QUAD);
            }
        }
    }
}

INLINE Bytes bytes_load_strided(const uint8_t *from, int stride, size_t count) {
    if (stride == 1)
        return bytes_load_first(from, count, QUAD);
    if (stride == 2)
        return bytes_evens(bytes_load_first(from, 2 * count - 1, QUAD));
    uint8_t lanes[BYTE_LANES] = {};
    for (size_t i = 0; i < count; i++)
        lanes[i] = from[i * stride];
    return bytes_load(lanes);
}

/* The outputs along an axis whose input, `offset` from the window's start, is not padding. */
INLINE Range outputs_inside(const WindowAxis *axis, int offset, size_t outputs) {
    int first = offset - axis->pad;
    return (Range){MIN(divide_up(MAX(-first, 0), axis->stride), outputs),
                   MIN(divide_up(MAX(axis->input - first, 0), axis->stride), outputs)};
}

INLINE void fill_codes(uint8_t *output, Range range, uint8_t code) {
    for (size_t at = range.begin; at < range.end; at += BYTE_LANES)
        bytes_store_first(output + at, bytes_splat(code), range.end - at, QUAD);
}

/* Rows as wide as the input's are copied as one run, and then get their padding back. */
INLINE void shift_whole(const uint8_t *from, uint8_t *output, size_t width, Range across,
                        Range down, uint8_t zero) {
    size_t count = (range_size(down) - 1) * width + range_size(across);
    uint8_t *to = output + down.begin * width + across.begin;
    for (size_t at = 0; at < count; at += BYTE_LANES)
        bytes_store_first(to + at, bytes_load_first(from + at, count - at, QUAD), count - at, QUAD);
    for (size_t x = across.end; x < across.begin + width; x++)
        for (size_t at = x - across.begin; at < count; at += width)
            to[at] = zero;
}

static void code_shift_planes(const CodeShiftJob *shared) {
    const CodeShiftJob job = *shared;
    const WindowAxis x = job.window->x, y = job.window->y;
    const size_t width = (size_t)x.output, step = x.stride == 2 ? BYTE_LANES / 2 : BYTE_LANES;
    const Range across = outputs_inside(&x, job.column * x.dilation, width);
    const Range down = outputs_inside(&y, job.first_row, job.rows);
    const size_t line = (size_t)y.stride * x.input;
    for (size_t c = 0; c < job.channels; c++) {
        uint8_t *output = job.output + c * job.output_stride;
        if (range_size(across) < width || range_size(down) < job.rows)
            fill_codes(output, (Range){0, job.rows * width}, job.zero);
        if (range_size(across) == 0 || range_size(down) == 0)
            continue;
        const uint8_t *corner =
            job.input + c * job.input_stride +
            (size_t)((int)down.begin * y.stride + job.first_row - y.pad) * x.input +
            (size_t)((int)across.begin * x.stride + job.column * x.dilation - x.pad);
        if (x.stride == 1 && line == width) {
            shift_whole(corner, output, width, across, down, job.zero);
            continue;
        }
        for (size_t first = across.begin; first < across.end; first += step) {
            size_t count = MIN(across.end - first, step);
            const uint8_t *from = corner + (first - across.begin) * x.stride;
            for (size_t row = down.begin; row < down.end; row++, from += line)
                bytes_store_first(output + row * width + first,
                                  bytes_load_strided(from, x.stride, count), count, QUAD);
        }
    }
}
