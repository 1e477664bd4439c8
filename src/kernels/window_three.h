/* Depthwise 3x3 convolution over planes. Its nine weights stay in registers for a whole column of
 * vectors, and each row of inputs is loaded once. */
#pragma once

#include "kernels/vector.h"

enum { PREFETCHED_COLUMNS = 40 };

/* The inputs under the window's three columns, for a vector of outputs. */
typedef struct {
    Vec at[3];
} Across;

typedef struct {
    Mask left, right;
    ptrdiff_t input, output; /* within a row */
} Column;

INLINE Across across_load(const float *plane, const Window *w, const Column *column, int y,
                          const int stride) {
    if (__builtin_expect((unsigned)y >= (unsigned)w->y.input, 0))
        return (Across){};
    const float *from = plane + (ptrdiff_t)y * w->x.input + column->input;
    if (stride == 1)
        return (Across){{vec_keep(column->left, vec_load(from)), vec_load(from + 1),
                         vec_keep(column->right, vec_load(from + 2))}};
    Vec first = vec_load(from), second = vec_load(from + LANES);
    return (Across){{vec_keep(column->left, vec_evens_mixed(first, second)),
                     vec_odds_mixed(first, second),
                     vec_keep(column->right, vec_load_evens_mixed(from + 2))}};
}

INLINE Vec across_add(Vec total, Across inputs, const Vec *weights) {
    UNROLLED
    for (int k = 0; k < 3; k++)
        total = vec_fma(inputs.at[k], weights[k], total);
    return total;
}

INLINE void slide_down(const WindowJob *job, const Window *w, const Column *column, size_t c,
                       const int stride, const bool prefetches) {
    const float *input = job->input + c * job->input_stride;
    float *output = job->output + c * job->output_stride;
    Vec weights[9], bias = vec_splat(job->bias[c]);
    UNROLLED
    for (int k = 0; k < 9; k++)
        weights[k] = vec_splat(job->weights[c * 9 + k]);
    int y = -w->y.pad;
    /* The sums of the windows that have had one row and two. */
    Vec one = across_add(bias, across_load(input, w, column, y++, stride), weights), two = one;
    if (stride == 1) {
        Across inputs = across_load(input, w, column, y++, stride);
        two = across_add(one, inputs, weights + 3);
        one = across_add(bias, inputs, weights);
    }
    const size_t width = (size_t)w->x.output, end = width * w->y.output;
    for (size_t at = (size_t)column->output; at < end; at += width) {
        if (prefetches) { /* the next job's planes, which the CPU would not find by itself */
            __builtin_prefetch(input + job->channels * job->input_stride + at * stride * stride, 0,
                               2);
            if (stride == 2)
                __builtin_prefetch(
                    input + job->channels * job->input_stride + at * 4 + (size_t)2 * LANES, 0, 2);
            __builtin_prefetch(output + job->channels * job->output_stride + at, 0, 2);
        }
        if (stride == 2)
            two = across_add(one, across_load(input, w, column, y++, stride), weights + 3);
        Across inputs = across_load(input, w, column, y++, stride);
        Vec total = across_add(two, inputs, weights + 6);
        if (stride == 1)
            two = across_add(one, inputs, weights + 3);
        one = across_add(bias, inputs, weights);
        total = vec_clamp(stride == 2 ? vec_unmix(total) : total, job->clamp);
        /* A row narrower than a vector spills into the next row, which is written later. */
        vec_store(output + at, total);
    }
}

INLINE void three_loops(const WindowJob *shared, const int stride) {
    const WindowJob job = *shared; /* copies that the stores cannot alias */
    const Window w = *job.window;
    const Vec spread = stride == 2 ? vec_load_evens_mixed(COUNTING) : vec_load(COUNTING);
    for (int wanted = 0; wanted < w.x.output; wanted += LANES) {
        int x = MAX(MIN(wanted, w.x.output - LANES), 0), first = x * stride - w.x.pad;
        Column column = {vec_within(spread + vec_splat((float)first), w.x.input),
                         vec_within(spread + vec_splat((float)first + 2), w.x.input), first, x};
        for (size_t c = 0; c < job.channels; c++)
            if (w.x.input >= PREFETCHED_COLUMNS)
                slide_down(&job, &w, &column, c, stride, true);
            else
                slide_down(&job, &w, &column, c, stride, false);
    }
}

static bool is_three(const WindowAxis *axis, int stride) {
    return axis->size == 3 && axis->stride == stride && axis->dilation == 1;
}

/* False if the job is of another kind. */
static bool window_three(const WindowJob *job) {
    const WindowAxis *x = &job->window->x, *y = &job->window->y;
    /* The middle column has no mask, and the last row's vector must end within its plane. */
    if (!job->weights || x->stride > 2 || !is_three(x, x->stride) || !is_three(y, x->stride) ||
        x->pad > 1 || (x->output - 1) * x->stride - x->pad + 1 >= x->input ||
        (size_t)(y->output - 1) * x->output + LANES > job->output_stride)
        return false;
    if (x->stride == 1)
        three_loops(job, 1);
    else
        three_loops(job, 2);
    return true;
}
