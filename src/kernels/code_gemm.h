/* Dense product of codes: broadcast fours of them times vectors of packed weights. */
#pragma once

#include "kernels/code_ending.h"

typedef struct {
    const uint8_t *rows[DOT_ROWS];
    Destination to;
    const char *prefetch;
    size_t prefetch_step;
} CodeTile;

INLINE void code_gemm_tile(const CodeGemmJob *job, const Finish *finish, const Factors *factors,
                           const CodeTile *tile, const int rows, const int vectors) {
    Ints sums[DOT_ROWS][QUAD];
    sums_start(sums, finish->ending.starts + job->channels.begin, rows, vectors);
    const int8_t *panel = job->panel;
    const char *prefetch = tile->prefetch;
    for (size_t down = 0, across = 0; down < job->runs_down.count;) {
        size_t k = down * job->runs_down.stride + across * job->runs_across.stride;
        const size_t end = k + job->run_quads * QUAD;
        if (++across == job->runs_across.count)
            across = 0, down++;
        do {
            DotWeights weights[QUAD];
            weights_load(weights, panel, vectors);
            panel += (size_t)vectors * BYTE_LANES;
            __builtin_prefetch(prefetch, 0, 2);
            prefetch += tile->prefetch_step;
            UNROLLED
            for (int r = 0; r < rows; r++) {
                DotCodes codes = dot_codes(bytes_splat_quad(tile->rows[r] + k));
                UNROLLED
                for (int v = 0; v < vectors; v++)
                    sums[r][v] = dot_add(sums[r][v], codes, weights[v]);
            }
        } while ((k += QUAD) < end);
    }
    finish_tile(finish, factors, sums, tile->to, rows, vectors);
}

/* Tiles are even, so nearly all have one of two heights. A shorter one repeats its last row. */
INLINE void code_gemm_panel(const CodeGemmJob *job, const Finish *finish, const int vectors) {
    size_t count = range_size(job->rows), tiles = divide_up(count, DOT_ROWS);
    size_t short_rows = count / tiles, long_tiles = count % tiles;
    size_t depth = job->runs_down.count * job->runs_across.count * job->run_quads;
    size_t width = vectors * sizeof(Bytes);
    CodeTile tile = {.to = {job->rows.begin * job->output_stride + job->channels.begin,
                            job->output_stride, .columns = range_size(job->channels)},
                     .prefetch = (const char *)job->panel};
    if (job->prefetches) {
        tile.prefetch += depth * width;
        tile.prefetch_step = divide_up(width, tiles);
    }
    Factors factors;
    factors_load(&factors, finish, job->channels.begin, vectors);
    size_t column = job->rows.begin % job->line_rows;
    const uint8_t *line = job->input + job->rows.begin / job->line_rows * job->line_stride;
    for (size_t t = 0; t < tiles; t++) {
        tile.to.rows = short_rows + (t < long_tiles);
        UNROLLED
        for (size_t r = 0; r < DOT_ROWS; r++) {
            tile.rows[r] = r == 0 || r < tile.to.rows ? line + column * job->row_stride : tile.rows[r - 1];
            if (r < tile.to.rows && ++column == job->line_rows)
                column = 0, line += job->line_stride;
        }
        if (tile.to.rows == DOT_ROWS)
            code_gemm_tile(job, finish, &factors, &tile, DOT_ROWS, vectors);
        else if (tile.to.rows > 1)
            code_gemm_tile(job, finish, &factors, &tile, DOT_ROWS - 1, vectors);
        else
            code_gemm_tile(job, finish, &factors, &tile, 1, vectors);
        tile.to.at += tile.to.rows * job->output_stride;
        tile.prefetch += depth * tile.prefetch_step;
    }
}

static void code_gemm(const CodeGemmJob *job, const Ending *ending) {
    Finish finish = finish_plan(ending);
    WITH_VECTORS(divide_up(range_size(job->channels), LANES), code_gemm_panel, job, &finish);
}
