/* Gathers one tile's patches from planes, so that any convolution becomes a sparse product. */
#pragma once

#include "kernels/vector.h"

/* Lanes of one vector of output pixels whose inputs lie evenly spaced in a plane. */
typedef struct {
    Vec y, x; /* each lane's first input position */
    Mask lanes;
    ptrdiff_t source; /* of lane 0's first input, had it one */
} PatchRun;

INLINE void gather_run(const PatchJob *shared, const PatchRun *run, float *to, const int stride,
                       const bool is_first) {
    const PatchJob job = *shared;
    const Window w = *job.window;
    const size_t row = job.row_stride, channel_rows = row * w.y.size * w.x.size;
    for (int dy = 0; dy < w.y.size * w.y.dilation; dy += w.y.dilation) {
        Mask rows = mask_and(run->lanes, vec_within(run->y + vec_splat((float)dy), w.y.input));
        for (int dx = 0; dx < w.x.size * w.x.dilation; dx += w.x.dilation, to += row) {
            Mask mask = mask_and(rows, vec_within(run->x + vec_splat((float)dx), w.x.input));
            float *target = to, *end = to + job.channels * channel_rows;
            if (!mask_bits(mask)) {
                for (; is_first && target < end; target += channel_rows)
                    vec_store(target, vec_splat(0));
                continue;
            }
            const float *from = job.input + (run->source + (ptrdiff_t)dy * w.x.input + dx);
            for (; target < end; target += channel_rows, from += job.plane_stride) {
                Vec v = vec_load_strided(from, stride, mask);
                vec_store(target,
                          is_first ? vec_keep(mask, v) : vec_select(mask, v, vec_load(target)));
            }
        }
    }
}

INLINE void gather_vectors(const PatchJob *job, const int stride) {
    const Window w = *job->window;
    const Vec lane = vec_load(COUNTING);
    /* Then the next output row's inputs follow on, and a whole vector is one run. */
    const bool rows_follow = (int64_t)w.y.stride * w.x.input == (int64_t)w.x.output * stride;
    int out_y = (int)(job->first_pixel / w.x.output), out_x = (int)(job->first_pixel % w.x.output);
    for (size_t v = 0; v < job->vectors; v++) {
        PatchRun run = {};
        for (int at = 0, begin = 0; at < LANES;) {
            int y = out_y * w.y.stride - w.y.pad, x = (out_x - at) * stride - w.x.pad;
            Mask earlier = vec_less(lane, vec_splat((float)at));
            run.y = vec_select(earlier, run.y, vec_splat((float)y));
            run.x = vec_select(earlier, run.x,
                               vec_fma(lane, vec_splat((float)stride), vec_splat((float)x)));
            int taken = MIN(LANES - at, w.x.output - out_x);
            at += taken;
            if ((out_x += taken) == w.x.output)
                out_x = 0, out_y++;
            if (rows_follow && at < LANES)
                continue;
            run.lanes = vec_within(lane - vec_splat((float)begin), at - begin);
            run.source = (ptrdiff_t)y * w.x.input + x;
            if (begin == 0)
                gather_run(job, &run, job->rows + v * LANES, stride, true);
            else
                gather_run(job, &run, job->rows + v * LANES, stride, false);
            begin = at;
        }
    }
}

INLINE void copy_tile(const PatchJob *job, const size_t vectors) {
    const size_t plane_stride = job->plane_stride, row_stride = job->row_stride;
    const float *from = job->input + job->first_pixel;
    for (float *to = job->rows, *end = to + job->channels * row_stride; to < end;
         to += row_stride, from += plane_stride) {
        for (size_t at = 0; at < vectors * LANES; at += LANES)
            vec_store(to + at, vec_load_once(from + at));
        prefetch_tile(from + vectors * LANES, vectors);
    }
}

static bool is_identity(const WindowAxis *axis) {
    return axis->size == 1 && axis->stride == 1 && axis->input == axis->output;
}

static void gather_patches(const PatchJob *job) {
    int stride = job->window->x.stride;
    bool copies = is_identity(&job->window->x) && is_identity(&job->window->y);
    if (copies && job->vectors == 3)
        copy_tile(job, 3);
    else if (copies && job->vectors == 4)
        copy_tile(job, 4);
    else if (copies)
        copy_tile(job, job->vectors);
    else if (stride == 1)
        gather_vectors(job, 1);
    else if (stride == 2)
        gather_vectors(job, 2);
    else
        gather_vectors(job, stride);
}
