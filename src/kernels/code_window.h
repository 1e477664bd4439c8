/* Depthwise convolution and maximum pooling on pixels of codes.
 *
 * Four input rows are interleaved into a line, so that one product takes a whole column of a 3x3
 * window, and each column of the line serves every window that covers it. */
#pragma once

#include "kernels/code_ending.h"

/* The line is [column][four rows][vector]. */
INLINE void interleave_line(const CodeWindowJob *job, size_t channel, size_t count,
                            const int vectors) {
    const WindowAxis x = job->window->x, y = job->window->y;
    const size_t fours = divide_up(y.size, QUAD), span = window_span(&x);
    const Range inside = {MIN((size_t)x.pad, span), MIN((size_t)x.pad + x.input, span)};
    const size_t channels = job->channels, pitch = fours * vectors;
    const Bytes padding = bytes_splat(job->zero);
    for (size_t four = 0; four < fours; four++) {
        const uint8_t *rows[QUAD];
        UNROLLED
        for (int r = 0; r < QUAD; r++) {
            int k = (int)four * QUAD + r, at = (int)job->row * y.stride - y.pad + k * y.dilation;
            bool exists = k < y.size && at >= 0 && at < y.input;
            rows[r] = exists ? job->input + (size_t)at * x.input * channels + channel : NULL;
        }
        Bytes *line = (Bytes *)job->scratch + four * vectors;
        for (size_t column = 0; column < span; column++, line += pitch) {
            Bytes loaded[QUAD], quads[QUAD] = {padding, padding, padding, padding};
            if (column >= inside.begin && column < inside.end) {
                size_t at = (column - inside.begin) * channels;
                UNROLLED
                for (int r = 0; r < QUAD; r++)
                    loaded[r] = rows[r] ? bytes_mix(bytes_load_first(rows[r] + at, count, vectors))
                                        : padding;
                bytes_interleave(loaded, quads);
            }
            UNROLLED
            for (int v = 0; v < vectors; v++)
                line[v] = quads[v];
        }
    }
}

INLINE void depthwise_tile(const CodeWindowJob *job, const Finish *finish, const Factors *factors,
                           size_t channel, size_t first, Destination to, const int rows,
                           const int vectors) {
    const WindowAxis *x = &job->window->x;
    const size_t fours = divide_up(job->window->y.size, QUAD), pitch = fours * vectors;
    const size_t step = x->stride * pitch;
    const int8_t *panel = job->weights + channel * fours * x->size * QUAD;
    Ints sums[DOT_ROWS][QUAD];
    sums_start(sums, finish->ending.starts + channel, rows, vectors);
    for (size_t four = 0; four < fours; four++) {
        const Bytes *column = (const Bytes *)job->scratch + first * step + four * vectors;
        for (int k = 0; k < x->size; k++, column += x->dilation * pitch) {
            DotWeights weights[QUAD];
            weights_load(weights, panel, vectors);
            panel += (size_t)DOT_COLUMNS * QUAD;
            UNROLLED
            for (int i = 0; i < rows * vectors; i++)
                sums[i / vectors][i % vectors] =
                    dot_add(sums[i / vectors][i % vectors],
                            dot_codes(column[i / vectors * step + i % vectors]),
                            weights[i % vectors]);
        }
    }
    finish_tile(finish, factors, sums, to, rows, vectors);
}

INLINE void depthwise_block(const CodeWindowJob *job, const Finish *finish, size_t channel,
                            size_t count, const int vectors) {
    enum { PIXELS = 4 };
    size_t width = (size_t)job->window->x.output;
    Factors factors;
    factors_load(&factors, finish, channel, vectors);
    interleave_line(job, channel, count, vectors);
    Destination to = {job->row * width * job->channels + channel, job->channels, .columns = count};
    for (size_t first = 0; first < width; first += to.rows, to.at += to.rows * to.stride) {
        size_t left = width - first;
        if (left >= PIXELS)
            to.rows = PIXELS, depthwise_tile(job, finish, &factors, channel, first, to, PIXELS, vectors);
        else if (left == 3)
            to.rows = 3, depthwise_tile(job, finish, &factors, channel, first, to, 3, vectors);
        else
            to.rows = 1, depthwise_tile(job, finish, &factors, channel, first, to, 1, vectors);
    }
}

static void code_depthwise(const CodeWindowJob *job, const Ending *ending) {
    Finish finish = finish_plan(ending);
    for (size_t channel = 0; channel < job->channels; channel += DOT_COLUMNS) {
        size_t count = MIN(job->channels - channel, (size_t)DOT_COLUMNS);
        WITH_VECTORS(divide_up(count, LANES), depthwise_block, job, &finish, channel, count);
    }
}

/* The positions of one output's window that lie on the image. */
INLINE Range positions_inside(const WindowAxis *axis, int output) {
    int first = output * axis->stride - axis->pad;
    Range inside = {0, (size_t)axis->size};
    if (first < 0)
        inside.begin = divide_up(-first, axis->dilation);
    if (first + (axis->size - 1) * axis->dilation >= axis->input)
        inside.end = divide_up(MAX(axis->input - first, 0), axis->dilation);
    return inside;
}

static void code_window_maximum(const CodeWindowJob *job, uint8_t *output) {
    const WindowAxis x = job->window->x, y = job->window->y;
    const size_t channels = job->channels;
    const uint8_t *input = job->input;
    const int top = (int)job->row * y.stride - y.pad;
    Range down = positions_inside(&y, (int)job->row);
    output += job->row * x.output * channels;
    for (int pixel = 0; pixel < x.output; pixel++, output += channels) {
        Range across = positions_inside(&x, pixel);
        for (size_t c = 0; c < channels; c += BYTE_LANES) {
            Bytes most = {0};
            for (size_t ky = down.begin; ky < down.end; ky++) {
                ptrdiff_t line = (ptrdiff_t)(top + (int)ky * y.dilation) * x.input;
                for (size_t kx = across.begin; kx < across.end; kx++) {
                    size_t at = (size_t)(line + (pixel * x.stride - x.pad + (int)kx * x.dilation));
                    most = bytes_max(most, bytes_load_first(input + at * channels + c, channels - c, QUAD));
                }
            }
            bytes_store_first(output + c, most, channels - c, QUAD);
        }
    }
}
