/* Depthwise convolution and maximum pooling on pixels of codes.
 *
 * Four input rows are interleaved, so that one product takes a whole column of a 3x3 window, and
 * each column serves every window that covers it. */
#pragma once

#include "kernels/code_ending.h"

/* Some channels of up to four rows of the window. A row in the padding has a step of 0. */
typedef struct {
    const uint8_t *rows[QUAD];
    size_t steps[QUAD];
    size_t count, pad, width;
    const Bytes *padding;
} Band;

INLINE Band band_of(const CodeWindowJob *job, size_t four, size_t channel, size_t count,
                    const Bytes *padding) {
    const WindowAxis *x = &job->window->x, *y = &job->window->y;
    Band band = {.count = count, (size_t)x->pad, (size_t)x->input, padding};
    UNROLLED
    for (int r = 0; r < QUAD; r++) {
        int k = (int)four * QUAD + r, at = (int)job->row * y->stride - y->pad + k * y->dilation;
        bool exists = k < y->size && at >= 0 && at < y->input;
        band.rows[r] = exists ? job->input + (size_t)at * x->input * job->channels + channel
                              : (const uint8_t *)padding;
        band.steps[r] = exists ? job->channels : 0;
    }
    return band;
}

/* `column` counts the padding. Past the first `rows` rows the weights are zero. */
INLINE void band_column(const Band *band, size_t column, Bytes quads[QUAD], const int rows,
                        const int vectors) {
    size_t x = column - band->pad; /* wraps around left of the image */
    Bytes loaded[QUAD];
    if (__builtin_expect(x >= band->width, 0)) {
        quads[0] = quads[1] = quads[2] = quads[3] = *band->padding;
        return;
    }
    UNROLLED
    for (int r = 0; r < QUAD; r++)
        loaded[r] = r < rows ? bytes_mix(bytes_load_first(band->rows[r] + x * band->steps[r],
                                                          band->count, vectors))
                             : loaded[0];
    bytes_interleave(loaded, quads);
}

INLINE void add_column(Ints *to, const Ints *from, const Bytes *quads, const DotWeights *weights,
                       const int vectors) {
    UNROLLED
    for (int v = 0; v < vectors; v++)
        to[v] = dot_add(from[v], dot_codes(quads[v]), weights[v]);
}

/* A 3x3 window at a stride of 1 or 2 keeps its weights in registers, with the sums of the windows
 * that have had one column and two. */
INLINE void slide_three(const CodeWindowJob *job, const Finish *finish, const Factors *factors,
                        const Band *band, size_t channel, Destination to, const int vectors) {
    const bool skips = job->window->x.stride == 2;
    DotWeights weights[3][QUAD];
    UNROLLED
    for (size_t k = 0; k < 3; k++)
        weights_load(weights[k], job->weights + (3 * channel + k * DOT_COLUMNS) * QUAD, vectors);
    Ints starts[1][QUAD], one[QUAD], two[QUAD] = {{}}, sums[QUAD];
    Bytes quads[QUAD];
    sums_start(starts, finish->ending.starts + channel, 1, vectors);
    band_column(band, 0, quads, 3, vectors);
    add_column(one, starts[0], quads, weights[0], vectors);
    for (size_t pixel = 0, column = 1; pixel < to.rows; pixel++, to.at += to.stride) {
        if (skips || pixel == 0) {
            band_column(band, column++, quads, 3, vectors);
            add_column(two, one, quads, weights[1], vectors);
            if (!skips)
                add_column(one, starts[0], quads, weights[0], vectors);
        }
        band_column(band, column++, quads, 3, vectors);
        add_column(sums, two, quads, weights[2], vectors);
        if (!skips)
            add_column(two, one, quads, weights[1], vectors);
        add_column(one, starts[0], quads, weights[0], vectors);
        READ_AFRESH(finish);
        READ_AFRESH(factors);
        finish_sums(finish, factors, sums, to.at, to.columns, false, vectors);
    }
}

/* Other windows read a line of interleaved columns: [column][four rows][vector]. */
INLINE void depthwise_tile(const CodeWindowJob *job, const Finish *finish, const Factors *factors,
                           size_t channel, size_t first, const Destination *to, const int rows,
                           const int vectors) {
    const WindowAxis *x = &job->window->x;
    const size_t fours = divide_up(job->window->y.size, QUAD), pitch = fours * vectors;
    const size_t step = x->stride * pitch;
    const int8_t *panel = job->weights + channel * fours * x->size * QUAD;
    Ints sums[DOT_ROWS][QUAD];
    sums_start(sums, finish->ending.starts + channel, rows, vectors);
    size_t four = 0;
    do {
        const Bytes *column = (const Bytes *)job->scratch + first * step + four * vectors;
        int k = 0;
        do {
            DotWeights weights[QUAD];
            weights_load(weights, panel, vectors);
            panel += (size_t)DOT_COLUMNS * QUAD;
            UNROLLED
            for (int r = 0; r < rows; r++)
                add_column(sums[r], sums[r], column + r * step, weights, vectors);
            column += x->dilation * pitch;
        } while (++k < x->size);
    } while (++four < fours);
    finish_tile(finish, factors, sums, to, rows, vectors);
}

INLINE void depthwise_block(const CodeWindowJob *job, const Finish *finish, size_t channel,
                            size_t count, const int vectors) {
    enum { PIXELS = 4 };
    const WindowAxis *x = &job->window->x;
    const size_t width = (size_t)x->output, fours = divide_up(job->window->y.size, QUAD),
                 span = window_span(x);
    const Bytes padding = bytes_splat(job->zero);
    Factors factors;
    factors_load(&factors, finish, channel, vectors);
    Destination to = {job->row * width * job->channels + channel, job->channels, width, count};
    if (x->size == 3 && job->window->y.size <= 3 && x->dilation == 1 && x->stride <= 2) {
        Band band = band_of(job, 0, channel, count, &padding);
        slide_three(job, finish, &factors, &band, channel, to, vectors);
        return;
    }
    for (size_t four = 0; four < fours; four++) {
        Band band = band_of(job, four, channel, count, &padding);
        Bytes *line = (Bytes *)job->scratch + four * vectors, quads[QUAD];
        for (size_t column = 0; column < span; column++, line += fours * vectors) {
            band_column(&band, column, quads, QUAD, vectors);
            UNROLLED
            for (int v = 0; v < vectors; v++)
                line[v] = quads[v];
        }
    }
    for (size_t first = 0; first < width; first += to.rows, to.at += to.rows * to.stride) {
        size_t left = width - first;
        to.rows = left % 3 == 0 && left < 3 * (size_t)PIXELS ? 3 : left >= PIXELS ? PIXELS : 1;
        if (to.rows == PIXELS)
            depthwise_tile(job, finish, &factors, channel, first, &to, PIXELS, vectors);
        else if (to.rows == 3)
            depthwise_tile(job, finish, &factors, channel, first, &to, 3, vectors);
        else
            depthwise_tile(job, finish, &factors, channel, first, &to, 1, vectors);
    }
}

static void code_depthwise(const CodeWindowJob *shared, const Ending *ending) {
    const Window window = *shared->window; /* copies that the stores cannot alias */
    CodeWindowJob copy = *shared, *job = &copy;
    job->window = &window;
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
            Bytes most = {};
            for (size_t ky = down.begin; ky < down.end; ky++) {
                ptrdiff_t line = (ptrdiff_t)(top + (int)ky * y.dilation) * x.input;
                for (size_t kx = across.begin; kx < across.end; kx++) {
                    size_t at = (size_t)(line + (pixel * x.stride - x.pad + (int)kx * x.dilation));
                    most = bytes_max(
                        most, bytes_load_first(input + at * channels + c, channels - c, QUAD));
                }
            }
            bytes_store_first(output + c, most, channels - c, QUAD);
        }
    }
}
