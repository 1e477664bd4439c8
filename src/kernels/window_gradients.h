/* Sliding windows in training: gathering patches, and the gradients of depthwise convolution and of
 * max pooling. */
#pragma once

#include "kernels/elementwise.h"
#include "kernels/training.h"

INLINE bool is_below(int index, int limit) { return (unsigned)index < (unsigned)limit; }

INLINE void copy_run(float *to, const float *from, size_t count) {
    FOR_EACH_VECTOR(at, lanes, count,
                    vec_store_first(to + at, vec_load_first(from + at, lanes), lanes));
}

INLINE void clear_run(float *to, size_t count) {
    FOR_EACH_VECTOR(at, lanes, count, vec_store_first(to + at, vec_splat(0), lanes));
}

INLINE void gather_patch(const PixelPatchJob *job, const Window *w, const float *image, int top,
                         int left, float *to) {
    const size_t channels = job->channels, step = job->pixel_stride, width = w->x.size * channels;
    bool is_solid =
        channels == step && w->x.dilation == 1 && left >= 0 && left + w->x.size <= w->x.input;
    for (int ky = 0, y = top; ky < w->y.size; ky++, y += w->y.dilation, to += width) {
        if (!is_below(y, w->y.input)) {
            clear_run(to, width);
            continue;
        }
        const float *line = image + (size_t)y * w->x.input * step;
        if (is_solid)
            copy_run(to, line + left * step, width);
        for (int kx = 0, x = left; !is_solid && kx < w->x.size; kx++, x += w->x.dilation) {
            if (is_below(x, w->x.input))
                copy_run(to + kx * channels, line + x * step, channels);
            else
                clear_run(to + kx * channels, channels);
        }
    }
}

static void gather_pixels(const PixelPatchJob *shared) {
    const PixelPatchJob job = *shared; /* copies that the stores cannot alias */
    const Window w = *job.window;
    const size_t image_stride = (size_t)w.y.input * w.x.input * job.pixel_stride;
    size_t line = job.pixels.begin / w.x.output;
    int x = (int)(job.pixels.begin % w.x.output), y = (int)(line % w.y.output);
    const float *image = job.input + line / w.y.output * image_stride;
    for (size_t row = 0; row < range_size(job.pixels); row++) {
        gather_patch(&job, &w, image, y * w.y.stride - w.y.pad, x * w.x.stride - w.x.pad,
                     job.rows + row * job.row_stride);
        if (++x == w.x.output)
            x = 0, y++;
        if (y == w.y.output)
            y = 0, image += image_stride;
    }
}

enum { TAP_BLOCK = 3 };

/* One vector of channels, and the square of taps from (ky, kx) on, whose sums stay in registers. */
INLINE void sum_tap_block(const DepthwiseJob *job, const Window *w, Range rows, int ky, int kx,
                          size_t c, const size_t lanes) {
    const ptrdiff_t channels = (ptrdiff_t)job->channels, line = w->x.input * channels;
    const ptrdiff_t down = w->y.dilation * line, across = w->x.dilation * channels;
    const int height = MIN(w->y.size - ky, TAP_BLOCK), width = MIN(w->x.size - kx, TAP_BLOCK);
    Vec sums[TAP_BLOCK][TAP_BLOCK] = {};
    const float *of_output = job->of_output + rows.begin * w->x.output * channels + c;
    for (size_t y = rows.begin; y < rows.end; y++) {
        int top = (int)y * w->y.stride - w->y.pad + ky * w->y.dilation;
        int left = kx * w->x.dilation - w->x.pad;
        bool has_row[TAP_BLOCK];
        UNROLLED
        for (int i = 0; i < TAP_BLOCK; i++)
            has_row[i] = i < height && is_below(top + i * w->y.dilation, w->y.input);
        for (int x = 0; x < w->x.output; x++, left += w->x.stride, of_output += channels) {
            Vec gradient = vec_load_first(of_output, lanes);
            ptrdiff_t corner = top * line + left * channels + (ptrdiff_t)c;
            UNROLLED
            for (int j = 0; j < TAP_BLOCK; j++) {
                if (j >= width || !is_below(left + j * w->x.dilation, w->x.input))
                    continue;
                UNROLLED
                for (int i = 0; i < TAP_BLOCK; i++)
                    if (has_row[i])
                        sums[i][j] = vec_fma(
                            vec_load_first(job->input + (corner + i * down + j * across), lanes),
                            gradient, sums[i][j]);
            }
        }
    }
    UNROLLED
    for (int tap = 0; tap < TAP_BLOCK * TAP_BLOCK; tap++) {
        int i = tap / TAP_BLOCK, j = tap % TAP_BLOCK;
        if (i >= height || j >= width)
            continue;
        float *total = job->of_weights + ((ky + i) * w->x.size + kx + j) * channels + c;
        vec_store_first(total, vec_load_first(total, lanes) + sums[i][j], lanes);
    }
}

static void depthwise_weight_gradients(const DepthwiseJob *shared, Range rows) {
    const DepthwiseJob job = *shared;
    const Window w = *job.window;
    for (int ky = 0; ky < w.y.size; ky += TAP_BLOCK)
        for (int kx = 0; kx < w.x.size; kx += TAP_BLOCK)
            FOR_EACH_VECTOR(c, lanes, job.channels,
                            sum_tap_block(&job, &w, rows, ky, kx, c, lanes));
}

/* A tap that reaches every stride-th pixel of an input row. The first of those is read by output
 * pixel `x`, which may lie outside, of the row at `gradients`. */
typedef struct {
    const float *weights, *gradients;
    int x;
} ReachingTap;

enum { TAPS_AT_ONCE = 4 };

INLINE void add_taps_of(const DepthwiseJob *job, const ReachingTap *taps, float *row, int phase,
                        bool adds, const int count) {
    const WindowAxis axis = job->window->x;
    const size_t channels = job->channels;
    for (int x = phase, step = 0; x < axis.input; x += axis.stride, step++) {
        const float *gradients[TAPS_AT_ONCE];
        UNROLLED
        for (int t = 0; t < count; t++)
            gradients[t] = is_below(taps[t].x + step, axis.output)
                               ? taps[t].gradients + (taps[t].x + step) * channels
                               : nullptr;
        float *pixel = row + x * channels;
        FOR_EACH_VECTOR(c, lanes, channels, {
            Vec total = adds ? vec_load_first(pixel + c, lanes) : vec_splat(0);
            UNROLLED
            for (int t = 0; t < count; t++)
                if (gradients[t])
                    total = vec_fma(vec_load_first(gradients[t] + c, lanes),
                                    vec_load_first(taps[t].weights + c, lanes), total);
            vec_store_first(pixel + c, total, lanes);
        });
    }
}

static void add_taps(const DepthwiseJob *job, const ReachingTap *taps, int count, float *row,
                     int phase, bool adds) {
    switch (count) {
    case 0: add_taps_of(job, taps, row, phase, adds, 0); break;
    case 1: add_taps_of(job, taps, row, phase, adds, 1); break;
    case 2: add_taps_of(job, taps, row, phase, adds, 2); break;
    case 3: add_taps_of(job, taps, row, phase, adds, 3); break;
    default: add_taps_of(job, taps, row, phase, adds, TAPS_AT_ONCE);
    }
}

static void gather_row_gradients(const DepthwiseJob *job, int y, int phase) {
    const Window *w = job->window;
    float *row = job->of_input + (size_t)y * w->x.input * job->channels;
    ReachingTap taps[TAPS_AT_ONCE];
    int count = 0;
    bool adds = job->adds;
    for (int ky = 0; ky < w->y.size; ky++) {
        int down = y + w->y.pad - ky * w->y.dilation;
        if (down % w->y.stride || !is_below(down / w->y.stride, w->y.output))
            continue;
        for (int kx = 0; kx < w->x.size; kx++) {
            int across = phase + w->x.pad - kx * w->x.dilation;
            if (across % w->x.stride)
                continue;
            if (count == TAPS_AT_ONCE) {
                add_taps(job, taps, count, row, phase, adds);
                count = 0, adds = true;
            }
            taps[count++] = (ReachingTap){
                job->weights + ((size_t)ky * w->x.size + kx) * job->channels,
                job->of_output + (size_t)(down / w->y.stride) * w->x.output * job->channels,
                across / w->x.stride};
        }
    }
    add_taps(job, taps, count, row, phase, adds);
}

static void depthwise_input_gradients(const DepthwiseJob *job, Range rows) {
    for (size_t y = rows.begin; y < rows.end; y++)
        for (int phase = 0; phase < MIN(job->window->x.stride, job->window->x.input); phase++)
            gather_row_gradients(job, (int)y, phase);
}

static void route_to_maximum(const float *maxima, const float *gradients, const int32_t *sources,
                             size_t source_count, const float *input, float *of_input,
                             size_t channels) {
    FOR_EACH_VECTOR(c, lanes, channels, {
        Vec maximum = vec_load_first(maxima + c, lanes);
        Vec unclaimed = vec_load_first(gradients + c, lanes);
        for (size_t s = 0; s < source_count; s++) {
            if (sources[s] < 0)
                continue;
            size_t at = (size_t)sources[s] * channels + c;
            Mask falls_short = vec_less(vec_load_first(input + at, lanes), maximum);
            Vec total = vec_load_first(of_input + at, lanes);
            vec_store_first(of_input + at, vec_select(falls_short, total, total + unclaimed),
                            lanes);
            unclaimed = vec_keep(falls_short, unclaimed);
        }
    });
}
