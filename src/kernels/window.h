/* Depthwise convolution and pooling, for both layouts.
 *
 * Both slide along a line and keep SLIDE outputs in registers, so that an input is loaded once for
 * all the windows that cover it. Over pixels the line is a row and the lanes are channels; over
 * planes the line is a column and the lanes are neighbouring columns. */
#pragma once

#include "kernels/window_three.h"

enum { SLIDE = 7, WIDE = 6, LARGEST_SLIDING_WINDOW = 7, PREFETCHED_WIDTH = 64 };

/* What is constant in one compiled copy of the loops. A size of 0 is the copy for any window,
 * which computes one output at a time. */
typedef struct {
    int size, stride;
    bool is_max, is_planes;
} WindowKind;

INLINE Vec window_fold(Vec total, Vec input, Vec weight, const bool is_max) {
    return is_max ? vec_max(total, input) : vec_fma(input, weight, total);
}

INLINE Vec window_mask(Vec input, Mask mask, const bool is_max) {
    return is_max ? vec_select(mask, input, vec_splat(-INFINITY)) : vec_keep(mask, input);
}

/* Folds in one line of inputs, from position `first` on a line of `length`. */
INLINE void slide(Vec *totals, const Vec *weights, const float *line, ptrdiff_t step, int first,
                  int length, Mask mask, const WindowKind s) {
    const int last_start = (SLIDE - 1) * s.stride;
    line += first * step;
    UNROLLED
    for (int i = 0; i < last_start + s.size; i++, line += step) {
        if ((i < s.size / 2 && first + i < 0) || (i > last_start && first + i >= length))
            continue;
        Vec input = s.is_planes && s.stride == 2 ? vec_load_evens_mixed(line)
                    : s.is_planes                ? vec_load(line)
                                                 : vec_load_once(line);
        if (s.is_planes)
            input = window_mask(input, mask, s.is_max);
        UNROLLED
        for (int k = 0; k < s.size; k++)
            if (i >= k && i - k <= last_start && (i - k) % s.stride == 0)
                totals[(i - k) / s.stride] =
                    window_fold(totals[(i - k) / s.stride], input, weights[k], s.is_max);
    }
}

/* Outputs (y, x) to (y, x + SLIDE - 1), or the one output, of channels from c on. */
INLINE void window_pixels_block(const WindowJob *job, const Window *w, int y, int x, size_t c,
                                const WindowKind s) {
    const size_t channels = job->channels, lanes = s.size ? LANES : channels - c;
    const int outputs = s.size ? SLIDE : 1, first = x * w->x.stride - w->x.pad;
    Vec totals[SLIDE], weights[LARGEST_SLIDING_WINDOW] = {};
    UNROLLED
    for (int i = 0; i < outputs; i++)
        totals[i] = s.is_max ? vec_splat(-INFINITY) : vec_load_first(job->bias + c, lanes);
    for (int ky = 0; ky < w->y.size; ky++) {
        int in_y = y * w->y.stride - w->y.pad + ky * w->y.dilation;
        if (in_y < 0 || in_y >= w->y.input)
            continue;
        const float *line = job->input + (size_t)in_y * w->x.input * channels + c;
        size_t weight = (size_t)ky * w->x.size * channels + c;
        if (s.size) {
            UNROLLED
            for (int k = 0; k < s.size; k++)
                weights[k] =
                    s.is_max ? vec_splat(0) : vec_load(job->weights + weight + k * channels);
            slide(totals, weights, line, (ptrdiff_t)channels, first, w->x.input, (Mask){}, s);
            continue;
        }
        for (int k = 0, in_x = first; k < w->x.size; k++, in_x += w->x.dilation) {
            if (in_x < 0 || in_x >= w->x.input)
                continue;
            if (!s.is_max)
                weights[0] = vec_load_first(job->weights + weight + k * channels, lanes);
            totals[0] = window_fold(totals[0], vec_load_first(line + in_x * channels, lanes),
                                    weights[0], s.is_max);
        }
    }
    float *output = job->output + ((size_t)y * w->x.output + x) * channels + c;
    UNROLLED
    for (int i = 0; i < outputs; i++)
        vec_store_first(output + i * channels, vec_clamp(totals[i], job->clamp), lanes);
}

/* Outputs (y, x...) to (y + SLIDE - 1, x...), or the one row of them, of channel c. */
INLINE void window_planes_block(const WindowJob *job, const Window *w, int y, int x, size_t c,
                                const WindowKind s) {
    const int outputs = s.size ? SLIDE : 1, first = y * w->y.stride - w->y.pad;
    const int width = s.size ? s.size : w->x.size;
    const size_t weight = c * w->y.size * width;
    const Vec spread = s.stride == 2
                           ? vec_load_evens_mixed(COUNTING)
                           : vec_load(COUNTING) * vec_splat(s.size ? 1 : (float)w->x.stride);
    Vec totals[SLIDE], weights[LARGEST_SLIDING_WINDOW] = {};
    UNROLLED
    for (int i = 0; i < outputs; i++)
        totals[i] = vec_splat(s.is_max ? -INFINITY : job->bias[c]);
    for (int kx = 0, in_x = x * w->x.stride - w->x.pad; kx < width; kx++, in_x += w->x.dilation) {
        Mask mask = vec_within(spread + vec_splat((float)in_x), w->x.input);
        const float *line = job->input + c * job->input_stride + in_x;
        if (s.size) {
            UNROLLED
            for (int k = 0; k < s.size; k++)
                weights[k] =
                    vec_splat(s.is_max ? 0 : job->weights[weight + (size_t)k * width + kx]);
            slide(totals, weights, line, w->x.input, first, w->y.input, mask, s);
            continue;
        }
        for (int k = 0, in_y = first; k < w->y.size; k++, in_y += w->y.dilation) {
            if (in_y < 0 || in_y >= w->y.input || !mask_bits(mask))
                continue;
            if (!s.is_max)
                weights[0] = vec_splat(job->weights[weight + (size_t)k * width + kx]);
            Vec input = vec_load_strided(line + (size_t)in_y * w->x.input, w->x.stride, mask);
            totals[0] =
                window_fold(totals[0], window_mask(input, mask, s.is_max), weights[0], s.is_max);
        }
    }
    /* A row narrower than a vector spills into the next row, which is written later. */
    float *plane = job->output + c * job->output_stride;
    size_t at = (size_t)y * w->x.output + x;
    UNROLLED
    for (int i = 0; i < outputs; i++, at += w->x.output) {
        Vec total = vec_clamp(s.stride == 2 ? vec_unmix(totals[i]) : totals[i], job->clamp);
        vec_store_first(plane + at, total, job->output_stride - at);
    }
}

/* A last block that would overhang is moved back, and computes some outputs again. */
INLINE size_t block_start(size_t wanted, size_t block, size_t total) {
    return total < block ? 0 : MIN(wanted, total - block);
}

/* Any window over pixels: one output, and `vectors` whole vectors of channels from c on. The
 * positions are those that fall on the image. */
INLINE void window_pixels_wide(const WindowJob *job, const Window *w, Range down, Range across,
                               ptrdiff_t corner, float *output, size_t c, const size_t vectors,
                               const bool is_max) {
    const size_t channels = job->channels, step = w->x.dilation * channels;
    Vec totals[WIDE];
    UNROLLED
    for (size_t v = 0; v < vectors; v++)
        totals[v] = is_max ? vec_splat(-INFINITY) : vec_load(job->bias + c + v * LANES);
    for (size_t ky = down.begin; ky < down.end; ky++) {
        size_t input =
            (size_t)corner + (ky * w->x.input * w->y.dilation) * channels + across.begin * step + c;
        size_t weight = (ky * w->x.size + across.begin) * channels + c;
        for (size_t kx = across.begin; kx < across.end; kx++, input += step, weight += channels) {
            UNROLLED
            for (size_t v = 0; v < vectors; v++)
                totals[v] = window_fold(
                    totals[v], vec_load(job->input + input + v * LANES),
                    is_max ? totals[v] : vec_load(job->weights + weight + v * LANES), is_max);
        }
    }
    UNROLLED
    for (size_t v = 0; v < vectors; v++)
        vec_store(output + c + v * LANES, vec_clamp(totals[v], job->clamp));
}

static Range positions_inside(const WindowAxis *axis, int first) {
    int last = first + (axis->size - 1) * axis->dilation;
    return (Range){first >= 0 ? 0 : divide_up((size_t)-first, (size_t)axis->dilation),
                   last < axis->input
                       ? (size_t)axis->size
                       : divide_up((size_t)MAX(axis->input - first, 0), (size_t)axis->dilation)};
}

INLINE void window_pixels_row(const WindowJob *job, const Window *w, size_t y, const bool is_max) {
    const size_t channels = job->channels, wide = (size_t)WIDE * LANES;
    const int top = (int)y * w->y.stride - w->y.pad;
    const Range down = positions_inside(&w->y, top);
    float *output = job->output + y * w->x.output * channels;
    for (int x = 0, left = -w->x.pad; x < w->x.output;
         x++, left += w->x.stride, output += channels) {
        Range across = positions_inside(&w->x, left);
        ptrdiff_t corner = ((ptrdiff_t)top * w->x.input + left) * (ptrdiff_t)channels;
        size_t c = 0;
        for (; c + wide <= channels; c += wide)
            window_pixels_wide(job, w, down, across, corner, output, c, WIDE, is_max);
        for (; c + wide / 3 <= channels; c += wide / 3)
            window_pixels_wide(job, w, down, across, corner, output, c, WIDE / 3, is_max);
        for (; c < channels; c += LANES)
            window_pixels_wide(job, w, down, across, corner, output, MIN(c, channels - LANES), 1,
                               is_max);
    }
}

/* A block reads a plane down its columns, which the CPU's own prefetcher does not follow. So each
 * block fetches its share of the next band of rows, in and out. */
INLINE void prefetch_next_band(const WindowJob *job, const Window *w, size_t y, size_t x, size_t c,
                               const int stride) {
    const float *input = job->input + c * job->input_stride +
                         ((y + SLIDE) * stride + 1) * w->x.input + x * SLIDE * stride * stride;
    const float *output =
        job->output + c * job->output_stride + (y + SLIDE) * w->x.output + x * SLIDE;
    UNROLLED
    for (size_t at = 0; at < (size_t)SLIDE * LANES * stride * stride;
         at += CACHE_LINE / sizeof(float))
        __builtin_prefetch(input + at);
    UNROLLED
    for (size_t at = 0; at < (size_t)SLIDE * LANES; at += CACHE_LINE / sizeof(float))
        __builtin_prefetch(output + at);
}

INLINE void window_loops(const WindowJob *shared, const WindowKind s) {
    const WindowJob job = *shared; /* copies that the stores cannot alias */
    const Window w = *job.window;
    const size_t outputs = s.size ? SLIDE : 1, height = w.y.output, width = w.x.output;
    if (s.is_planes) {
        for (size_t c = 0; c < job.channels; c++)
            for (size_t y = 0; y < height; y += outputs)
                for (size_t x = 0; x < width; x += LANES) {
                    if (s.size && width >= PREFETCHED_WIDTH)
                        prefetch_next_band(&job, &w, y, x, c, s.stride);
                    window_planes_block(&job, &w, (int)block_start(y, outputs, height),
                                        (int)block_start(x, LANES, width), c, s);
                }
    } else if (!s.size && job.channels >= LANES) {
        for (size_t y = job.rows.begin; y < job.rows.end; y++)
            window_pixels_row(&job, &w, y, s.is_max);
    } else {
        for (size_t y = job.rows.begin; y < job.rows.end; y++)
            for (size_t x = 0; x < width; x += outputs)
                for (size_t c = 0; c < job.channels; c += LANES)
                    window_pixels_block(&job, &w, (int)y, (int)block_start(x, outputs, width),
                                        block_start(c, LANES, job.channels), s);
    }
}

static bool can_slide(const WindowAxis *axis, int size, int stride) {
    return axis->size == size && axis->stride == stride && axis->dilation == 1 &&
           axis->pad <= size / 2 && axis->output >= SLIDE &&
           (axis->output - 1) * stride - axis->pad < axis->input;
}

INLINE bool window_try(const WindowJob *job, const WindowKind s) {
    const Window *w = job->window;
    bool fits = s.is_max == !job->weights && can_slide(&w->x, s.size, s.stride) &&
                (s.is_planes ? can_slide(&w->y, s.size, s.stride) : job->channels >= LANES);
    if (fits)
        window_loops(job, s);
    return fits;
}

INLINE void window_any(const WindowJob *job, const bool is_planes) {
    if (window_try(job, (WindowKind){3, 1, false, is_planes}) ||
        window_try(job, (WindowKind){3, 2, false, is_planes}) ||
        window_try(job, (WindowKind){5, 1, false, is_planes}) ||
        window_try(job, (WindowKind){5, 2, false, is_planes}) ||
        window_try(job, (WindowKind){7, 1, false, is_planes}) ||
        window_try(job, (WindowKind){2, 2, false, is_planes}) ||
        window_try(job, (WindowKind){2, 2, true, is_planes}) ||
        window_try(job, (WindowKind){3, 1, true, is_planes}) ||
        window_try(job, (WindowKind){3, 2, true, is_planes}))
        return;
    if (job->weights)
        window_loops(job, (WindowKind){0, 0, false, is_planes});
    else
        window_loops(job, (WindowKind){0, 0, true, is_planes});
}

static void window_pixels(const WindowJob *job) { window_any(job, false); }

static void window_planes(const WindowJob *job) {
    if (!window_three(job))
        window_any(job, true);
}
