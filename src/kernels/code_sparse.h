/* Sparse product of codes. Four planes' pixels are interleaved in registers, which the four
 * channels of a block then share, so that zeros cost nothing and each product is a full one. */
#pragma once

#include "kernels/code_ending.h"

INLINE void sparse_block_sums(const CodeSparseJob *job, size_t block, const uint8_t *input,
                              Ints sums[SPARSE_BLOCK_ROWS][QUAD]) {
    const SparseQuad *end = job->quads + job->firsts[block + 1];
    for (const SparseQuad *quad = job->quads + job->firsts[block]; quad < end; quad++) {
        Bytes planes[QUAD], pixels[QUAD];
        DotCodes codes[QUAD];
        UNROLLED
        for (int k = 0; k < QUAD; k++)
            planes[k] = bytes_load(input + job->offsets[quad->columns[k]]);
        bytes_interleave(planes, pixels);
        UNROLLED
        for (int v = 0; v < QUAD; v++)
            codes[v] = dot_codes(pixels[v]);
        UNROLLED
        for (int r = 0; r < SPARSE_BLOCK_ROWS; r++) {
            DotWeights weights = dot_weights(bytes_splat_quad(quad->weights[r]));
            UNROLLED
            for (int v = 0; v < QUAD; v++)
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
            for (int i = 0; i < SPARSE_BLOCK_ROWS * QUAD; i++)
                sums[i / QUAD][i % QUAD] = finish.ending.starts[channel + i / QUAD] + (Ints){0};
            sparse_block_sums(&job, block, job.input + pixel, sums);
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
    Bytes v = {0};
    if (stride > 2) {
        for (size_t i = 0; i < count; i++)
            v[i] = from[i * stride];
        return v;
    }
    typedef uint16_t Pairs __attribute__((vector_size(sizeof(Bytes))));
    typedef uint8_t Half __attribute__((vector_size(sizeof(Bytes) / 2)));
    Half evens = __builtin_convertvector((Pairs)bytes_load_first(from, 2 * count - 1, QUAD), Half);
    memcpy(&v, &evens, sizeof evens);
    return v;
}

/* The outputs along an axis whose input, `offset` from the window's start, is not padding. */
INLINE Range outputs_inside(const WindowAxis *axis, int offset, size_t outputs) {
    int first = offset - axis->pad;
    return (Range){MIN(divide_up(MAX(-first, 0), axis->stride), outputs),
                   MIN(divide_up(MAX(axis->input - first, 0), axis->stride), outputs)};
}

static void code_shift_plane(const Window *window, int column, int first_row, size_t rows,
                             uint8_t zero, const uint8_t *plane, uint8_t *output) {
    const WindowAxis x = window->x, y = window->y;
    size_t width = (size_t)x.output, step = x.stride == 2 ? BYTE_LANES / 2 : BYTE_LANES;
    Range across = outputs_inside(&x, column * x.dilation, width);
    Range down = outputs_inside(&y, first_row, rows);
    for (size_t at = 0; at < rows * width; at += BYTE_LANES)
        bytes_store_first(output + at, bytes_splat(zero), rows * width - at, QUAD);
    for (size_t first = across.begin; first < across.end; first += step) {
        size_t count = MIN(across.end - first, step);
        const uint8_t *from = plane + ((int)first * x.stride + column * x.dilation - x.pad);
        for (size_t row = down.begin; row < down.end; row++) {
            size_t line = (size_t)((int)row * y.stride + first_row - y.pad) * x.input;
            bytes_store_first(output + row * width + first,
                              bytes_load_strided(from + line, x.stride, count), count, QUAD);
        }
    }
}
