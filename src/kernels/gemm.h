/* Dense matrix product: broadcast inputs times vectors of packed weights. */
#pragma once

#include "kernels/vector.h"

#ifndef GEMM_MULTIPLY_ADD
#define GEMM_MULTIPLY_ADD vec_fma
#endif

/* A panel of one vector takes more rows, so that there are enough sums to hide their latency. */
enum { GEMM_ROWS = 6, NARROW_ROWS = 8, GEMM_VECTORS = REGISTERS / 8 };

typedef struct {
    const float *rows[NARROW_ROWS];
    size_t offset; /* into the output and the residual */
    const char *prefetch;
    size_t prefetch_step;
} GemmTile;

/* For a last vector that is not whole. Without partial vectors, a copy in each tile would be large.
 */
#ifdef HAS_PARTIAL_VECTORS
INLINE
#else
static
#endif
void gemm_finish_narrow(const GemmJob *job, size_t offset, const Vec *sums, const int vectors) {
    for (int v = 0; v < vectors; v++) {
        size_t at = offset + (size_t)v * LANES, count = job->columns - (size_t)v * LANES;
        Vec total = job->residual ? sums[v] + vec_load_first(job->residual + at, count) : sums[v];
        vec_store_first(job->output + at, vec_clamp(total, job->clamp), count);
    }
}

INLINE void gemm_finish(const GemmJob *job, size_t offset, Vec sums[NARROW_ROWS][GEMM_VECTORS],
                        const int rows, const int vectors) {
    const Clamp clamp = job->clamp;
    const size_t stride = job->output_stride;
    if (job->columns % LANES) {
        Vec spilled[NARROW_ROWS][GEMM_VECTORS];
        UNROLLED
        for (int i = 0; i < rows * vectors; i++)
            spilled[i / vectors][i % vectors] = sums[i / vectors][i % vectors];
        for (int r = 0; r < rows; r++)
            gemm_finish_narrow(job, offset + r * stride, spilled[r], vectors);
        return;
    }
    /* Row by row from moving pointers: else the compiler works out and spills every address. */
    const float *residual = job->residual ? job->residual + offset : NULL;
    float *output = job->output + offset;
    if (residual) {
        UNROLLED
        for (int r = 0; r < rows; r++, residual += stride) {
            UNROLLED
            for (int v = 0; v < vectors; v++)
                sums[r][v] += vec_load(residual + (size_t)v * LANES);
        }
    }
    UNROLLED
    for (int r = 0; r < rows; r++, output += stride) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            vec_store(output + (size_t)v * LANES, vec_clamp(sums[r][v], clamp));
    }
}

INLINE void gemm_tile(const GemmJob *job, const GemmTile *tile, const int rows, const int vectors) {
    Vec sums[NARROW_ROWS][GEMM_VECTORS];
    UNROLLED
    for (int i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] =
            job->bias ? vec_load(job->bias + (size_t)(i % vectors) * LANES) : vec_splat(0);
    const float *panel = job->panel;
    const char *prefetch = tile->prefetch;
    const size_t prefetch_step = tile->prefetch_step;
    for (size_t down = 0, across = 0; down < job->runs_down.count;) {
        const size_t begin = down * job->runs_down.stride + across * job->runs_across.stride;
        const size_t end = begin + job->run_length;
        if (++across == job->runs_across.count)
            across = 0, down++;
        for (size_t k = begin; k < end; k++, panel += (size_t)vectors * LANES) {
            Vec weights[GEMM_VECTORS];
            UNROLLED
            for (int v = 0; v < vectors; v++)
                weights[v] = vec_load(panel + (size_t)v * LANES);
            __builtin_prefetch(prefetch, 0, 2);
            prefetch += prefetch_step;
            UNROLLED
            for (int r = 0; r < rows; r++) {
                Vec x = vec_splat(tile->rows[r][k]);
                UNROLLED
                for (int v = 0; v < vectors; v++)
                    sums[r][v] = GEMM_MULTIPLY_ADD(x, weights[v], sums[r][v]);
            }
        }
    }
    gemm_finish(job, tile->offset, sums, rows, vectors);
}

INLINE void gemm_panel(const GemmJob *job, const int vectors) {
    /* Even tiles: a last tile of one or two rows would wait on the latency of its sums. */
    size_t count = job->rows.end - job->rows.begin,
           tiles = divide_up(count, vectors == 1 ? NARROW_ROWS : GEMM_ROWS);
    size_t short_rows = count / tiles, long_tiles = count % tiles;
    size_t depth = job->runs_down.count * job->runs_across.count * job->run_length;
    size_t width = vectors * sizeof(Vec);
    GemmTile tile = {.prefetch = (const char *)job->panel};
    if (job->prefetches) {
        tile.prefetch += depth * width;
        tile.prefetch_step = divide_up(width, tiles);
    }
    size_t column = job->rows.begin % job->line_rows;
    const float *line = job->input + job->rows.begin / job->line_rows * job->line_stride;
    for (size_t t = 0; t < tiles; t++) {
        size_t rows = short_rows + (t < long_tiles);
        for (size_t r = 0; r < rows; r++) {
            tile.rows[r] = line + column * job->row_stride;
            if (++column == job->line_rows)
                column = 0, line += job->line_stride;
        }
        switch (rows) {
        case 1: gemm_tile(job, &tile, 1, vectors); break;
        case 2: gemm_tile(job, &tile, 2, vectors); break;
        case 3: gemm_tile(job, &tile, 3, vectors); break;
        case 4: gemm_tile(job, &tile, 4, vectors); break;
        case 5: gemm_tile(job, &tile, 5, vectors); break;
        case 6: gemm_tile(job, &tile, 6, vectors); break;
        case 7: gemm_tile(job, &tile, 7, 1); break;
        default: gemm_tile(job, &tile, NARROW_ROWS, 1);
        }
        tile.offset += rows * job->output_stride;
        tile.prefetch += depth * tile.prefetch_step;
    }
}

static void gemm(const GemmJob *job) {
    size_t vectors = divide_up(job->columns, LANES);
    if (vectors == GEMM_VECTORS)
        gemm_panel(job, GEMM_VECTORS);
    else if (GEMM_VECTORS > 3 && vectors == 3)
        gemm_panel(job, 3);
    else if (GEMM_VECTORS > 2 && vectors == 2)
        gemm_panel(job, 2);
    else
        gemm_panel(job, 1);
}
