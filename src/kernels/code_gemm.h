/* Dense product of codes: broadcast fours of them times vectors of packed weights. */
#pragma once

#include "kernels/code_ending.h"

/* Where the next tile is. */
typedef struct {
    const uint8_t *row;
    size_t rows_in_line; /* from that one on */
    Destination to;
    const char *prefetch;
    size_t prefetch_step;
} CodePlace;

/* A tile that is not full repeats its last row. */
INLINE void take_rows(const CodeGemmJob *job, CodePlace *place, const uint8_t **starts,
                      const int rows) {
    const size_t stride = job->row_stride;
    if (__builtin_expect(place->to.rows == (size_t)rows && place->rows_in_line > (size_t)rows, 1)) {
        UNROLLED
        for (int r = 0; r < rows; r++)
            starts[r] = place->row + r * stride;
        place->row += rows * stride;
        place->rows_in_line -= rows;
        return;
    }
    const uint8_t *row = place->row, *last = row;
    size_t left = place->rows_in_line;
    UNROLLED
    for (int r = 0; r < rows; r++) {
        if ((size_t)r < place->to.rows) {
            last = row;
            row += stride;
            if (--left == 0)
                left = job->line_rows, row += (ptrdiff_t)(job->line_stride - left * stride);
        }
        starts[r] = last;
    }
    place->row = row, place->rows_in_line = left;
}

INLINE void code_gemm_tile(const CodeGemmJob *job, const Finish *finish, const Factors *factors,
                           CodePlace *place, const int rows, const int vectors) {
    const uint8_t *starts[DOT_ROWS];
    Ints sums[DOT_ROWS][QUAD];
    READ_AFRESH(job);
    take_rows(job, place, starts, rows);
    sums_start(sums, finish->ending.starts + job->channels.begin, rows, vectors);
    const int8_t *panel = job->panel;
    const char *prefetch = place->prefetch;
    const size_t prefetch_step = place->prefetch_step;
    size_t down = 0, across = 0;
    do {
        size_t k = down * job->runs_down.stride + across * job->runs_across.stride;
        const size_t end = k + job->run_quads * QUAD;
        do {
            DotWeights weights[QUAD];
            weights_load(weights, panel, vectors);
            panel += (size_t)vectors * BYTE_LANES;
            __builtin_prefetch(prefetch, 0, 2);
            prefetch += prefetch_step;
            UNROLLED
            for (int r = 0; r < rows; r++) {
                DotCodes codes = dot_codes(bytes_splat_quad(starts[r] + k));
                UNROLLED
                for (int v = 0; v < vectors; v++)
                    sums[r][v] = dot_add(sums[r][v], codes, weights[v]);
            }
        } while ((k += QUAD) < end);
        UNROLLED
        for (int i = 0; i < rows * vectors; i++) /* else each sum is kept twice in that loop */
            KEEP_IN_REGISTER(sums[i / vectors][i % vectors]);
        READ_AFRESH(job);
        if (++across == job->runs_across.count)
            across = 0, down++;
    } while (down < job->runs_down.count);
    place->prefetch = prefetch;
    finish_tile(finish, factors, sums, &place->to, rows, vectors);
    place->to.at += place->to.rows * place->to.stride;
}

/* Tiles are even, so nearly all have one of two heights. */
INLINE void code_gemm_panel(const CodeGemmJob *job, const Finish *finish, const int vectors) {
    size_t count = range_size(job->rows), tiles = divide_up(count, DOT_ROWS);
    size_t short_rows = count / tiles, long_tiles = count % tiles;
    size_t depth = job->runs_down.count * job->runs_across.count * job->run_quads;
    size_t width = vectors * sizeof(Bytes), column = job->rows.begin % job->line_rows;
    CodePlace place = {job->input + job->rows.begin / job->line_rows * job->line_stride +
                           column * job->row_stride,
                       job->line_rows - column,
                       {job->rows.begin * job->output_stride + job->channels.begin,
                        job->output_stride, .columns = range_size(job->channels)},
                       (const char *)job->panel};
    if (job->prefetches) {
        place.prefetch += depth * width;
        place.prefetch_step = divide_up(width, tiles);
    }
    Factors factors;
    factors_load(&factors, finish, job->channels.begin, vectors);
    for (size_t t = 0; t < tiles; t++) {
        place.to.rows = short_rows + (t < long_tiles);
        if (place.to.rows == DOT_ROWS)
            code_gemm_tile(job, finish, &factors, &place, DOT_ROWS, vectors);
        else if (place.to.rows > 1)
            code_gemm_tile(job, finish, &factors, &place, DOT_ROWS - 1, vectors);
        else
            code_gemm_tile(job, finish, &factors, &place, 1, vectors);
    }
}

static void code_gemm(const CodeGemmJob *job, const Ending *ending) {
    Finish finish = finish_plan(ending);
    WITH_VECTORS(divide_up(range_size(job->channels), LANES), code_gemm_panel, job, &finish);
}
