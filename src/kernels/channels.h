/* Passes over pixels with numbers for each channel: batch normalisation, and a bias's gradient. */
#pragma once

#include "kernels/slopes.h"
#include "kernels/training.h"

/* Rows that share one load of the channels' numbers. They are few, so that memory is read nearly in
 * order. */
enum { CHANNEL_ROWS = 4 };

typedef enum {
    PASS_MOMENTS,
    PASS_SUMS,
    PASS_SUMS_GATED_BY_RESULT,
    PASS_SUMS_GATED_BY_X,
    PASS_AFFINE,
    PASS_INPUT_GRADIENTS,
} ChannelPass;

INLINE Vec load_if_given(const float *from, size_t at, size_t lanes) {
    return from ? vec_load_first(from + at, lanes) : vec_splat(0);
}

INLINE void channel_block(const ChannelJob *job, size_t row, size_t c, float *sums,
                          const size_t lanes, const size_t rows, const ChannelPass pass) {
    const Vec scale = load_if_given(job->scale, c, lanes),
              shift = load_if_given(job->shift, c, lanes);
    const Vec centre = load_if_given(job->centre, c, lanes);
    const Vec slope = load_if_given(job->slope, c, lanes),
              offset = load_if_given(job->offset, c, lanes);
    Vec first = vec_splat(0), second = first;
    size_t at = row * job->channels + c;
    UNROLLED
    for (size_t r = 0; r < rows; r++, at += job->channels) {
        Vec x = load_if_given(job->x, at, lanes), affine = vec_fma(x, scale, shift);
        if (pass == PASS_AFFINE) {
            Vec total = affine + load_if_given(job->residual, at, lanes);
            vec_store_first(job->output + at, vec_clamp(total, job->clamp), lanes);
            continue;
        }
        Vec term = pass == PASS_MOMENTS ? x - centre : vec_load_first(job->gradients + at, lanes);
        if (pass == PASS_SUMS_GATED_BY_RESULT) {
            term = vec_keep(vec_between(vec_load_first(job->result + at, lanes), job->clamp), term);
            vec_store_first(job->gradients + at, term, lanes);
        } else if (pass == PASS_SUMS_GATED_BY_X || pass == PASS_INPUT_GRADIENTS) {
            term = vec_keep(vec_between(affine, job->clamp), term);
        }
        if (pass == PASS_INPUT_GRADIENTS) {
            Vec total = vec_fma(term, scale, vec_fma(x - centre, slope, offset));
            vec_store_first(job->output + at, total + load_if_given(job->residual, at, lanes),
                            lanes);
        }
        first += term;
        second = vec_fma(term, x - centre, second);
    }
    if (pass < PASS_AFFINE) {
        float *seconds = sums + job->channels;
        vec_store_first(sums + c, vec_load_first(sums + c, lanes) + first, lanes);
        vec_store_first(seconds + c, vec_load_first(seconds + c, lanes) + second, lanes);
    }
}

INLINE void channel_pass(const ChannelJob *shared, Range rows, float *sums,
                         const ChannelPass pass) {
    const ChannelJob job = *shared; /* a copy that the stores cannot alias */
    size_t row = rows.begin;
    for (; row + CHANNEL_ROWS <= rows.end; row += CHANNEL_ROWS)
        FOR_EACH_VECTOR(c, lanes, job.channels,
                        channel_block(&job, row, c, sums, lanes, CHANNEL_ROWS, pass));
    for (; row < rows.end; row++)
        for (size_t c = 0; c < job.channels; c += LANES)
            channel_block(&job, row, c, sums, job.channels - c, 1, pass);
}

static void channel_moments(const ChannelJob *job, Range rows, float *sums) {
    channel_pass(job, rows, sums, PASS_MOMENTS);
}

static void channel_gradient_sums(const ChannelJob *job, Range rows, float *sums) {
    if (job->result)
        channel_pass(job, rows, sums, PASS_SUMS_GATED_BY_RESULT);
    else if (job->x)
        channel_pass(job, rows, sums, PASS_SUMS_GATED_BY_X);
    else
        channel_pass(job, rows, sums, PASS_SUMS);
}

static void channel_affine(const ChannelJob *job, Range rows) {
    channel_pass(job, rows, nullptr, PASS_AFFINE);
}

static void channel_input_gradients(const ChannelJob *job, Range rows) {
    channel_pass(job, rows, nullptr, PASS_INPUT_GRADIENTS);
}
