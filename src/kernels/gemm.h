/* Dense matrix product: broadcast inputs times vectors of packed weights. */
#pragma once

#include "kernels/vector.h"

#ifndef GEMM_MULTIPLY_ADD
#define GEMM_MULTIPLY_ADD vec_fma
#endif

/* A narrow panel takes more rows, so that there are enough sums to hide their latency. */
enum { GEMM_ROWS = 6, NARROW_ROWS = 8, GEMM_VECTORS = REGISTERS / 8 };

/* Where the next tile is. */
typedef struct {
    const float *line;
    size_t column; /* its first row's place in the line */
    size_t offset; /* into the output and the residual */
    const char *prefetch;
    size_t prefetch_step;
} GemmPlace;

/* For a panel's last vector. Without partial vectors, a copy in each tile would be large. */
#ifdef HAS_PARTIAL_VECTORS
INLINE
#else
[[gnu::noinline]] static
#endif
void gemm_finish_partial(Vec sum, const float *residual, Clamp clamp, float *output, size_t lanes) {
    sum = residual ? sum + vec_load_partial(residual, lanes) : sum;
    vec_store_partial(output, vec_clamp(sum, clamp), lanes);
}

/* Row by row from moving pointers: else the compiler works out and spills every address. */
INLINE void gemm_finish(const GemmJob *job, size_t offset, Vec sums[NARROW_ROWS][GEMM_VECTORS],
                        const int rows, const int vectors, const bool adds) {
    const Clamp clamp = job->clamp;
    const size_t stride = job->output_stride, last_lanes = job->columns % LANES;
    const float *residual = adds ? job->residual + offset : nullptr;
    float *output = job->output + offset;
    UNROLLED
    for (int r = 0; r < rows;
         r++, output += stride, residual = adds ? residual + stride : nullptr) {
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            const size_t at = (size_t)v * LANES;
            if (v + 1 == vectors && last_lanes)
                gemm_finish_partial(sums[r][v], adds ? residual + at : nullptr, clamp, output + at,
                                    last_lanes);
            else
                vec_store(
                    output + at,
                    vec_clamp(adds ? sums[r][v] + vec_load(residual + at) : sums[r][v], clamp));
        }
    }
}

/* A residual was written some layers ago, and has often left the cache since. */
INLINE void gemm_fetch(const float *row, size_t stride, const int rows, const int vectors) {
    UNROLLED
    for (int r = 0; r < rows; r++, row += stride) {
        UNROLLED
        for (size_t at = 0; at < vectors * sizeof(Vec); at += CACHE_LINE)
            __builtin_prefetch((const char *)row + at);
    }
}

INLINE void gemm_tile(const GemmJob *job, GemmPlace *place, const int rows, const int vectors) {
    const float *starts[NARROW_ROWS];
    UNROLLED
    for (int r = 0; r < rows; r++) {
        starts[r] = place->line + place->column * job->row_stride;
        if (__builtin_expect(++place->column == job->line_rows, 0))
            place->column = 0, place->line += job->line_stride;
    }
    if (job->residual)
        gemm_fetch(job->residual + place->offset, job->output_stride, rows, vectors);
    Vec sums[NARROW_ROWS][GEMM_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++) {
        Vec bias = job->bias ? vec_load(job->bias + (size_t)v * LANES) : vec_splat(0);
        UNROLLED
        for (int r = 0; r < rows; r++)
            sums[r][v] = bias;
    }
    const float *panel = job->panel;
    const char *prefetch = place->prefetch;
    const size_t prefetch_step = place->prefetch_step;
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
                Vec x = vec_splat(starts[r][k]);
                UNROLLED
                for (int v = 0; v < vectors; v++)
                    sums[r][v] = GEMM_MULTIPLY_ADD(x, weights[v], sums[r][v]);
            }
        }
    }
    if (job->residual)
        gemm_finish(job, place->offset, sums, rows, vectors, true);
    else
        gemm_finish(job, place->offset, sums, rows, vectors, false);
    place->offset += rows * job->output_stride;
    place->prefetch = prefetch;
}

INLINE void gemm_tiles(const GemmJob *job, GemmPlace *shared, size_t count, const int rows,
                       const int vectors) {
    GemmPlace place = *shared;
    while (count-- > 0)
        gemm_tile(job, &place, rows, vectors);
    *shared = place;
}

INLINE void gemm_panel(const GemmJob *job, const int vectors) {
    /* Even tiles: a last tile of one or two rows would wait on the latency of its sums. */
    const bool is_narrow = vectors <= GEMM_VECTORS / 2;
    size_t count = job->rows.end - job->rows.begin,
           tiles = divide_up(count, is_narrow ? NARROW_ROWS : GEMM_ROWS);
    size_t short_rows = count / tiles, long_tiles = count % tiles;
    size_t depth = job->runs_down.count * job->runs_across.count * job->run_length;
    size_t width = vectors * sizeof(Vec);
    GemmPlace place = {job->input + job->rows.begin / job->line_rows * job->line_stride,
                       job->rows.begin % job->line_rows, .prefetch = (const char *)job->panel};
    if (job->prefetches) {
        place.prefetch += depth * width;
        place.prefetch_step = divide_up(width, tiles);
    }
    for (size_t rows = short_rows + (long_tiles > 0); rows >= short_rows; rows--) {
        size_t alike = rows > short_rows ? long_tiles : tiles - long_tiles;
        switch (rows) {
        case 1: gemm_tiles(job, &place, alike, 1, vectors); break;
        case 2: gemm_tiles(job, &place, alike, 2, vectors); break;
        case 3: gemm_tiles(job, &place, alike, 3, vectors); break;
        case 4: gemm_tiles(job, &place, alike, 4, vectors); break;
        case 5: gemm_tiles(job, &place, alike, 5, vectors); break;
        case 6: gemm_tiles(job, &place, alike, 6, vectors); break;
        default:
            if (is_narrow && rows == 7)
                gemm_tiles(job, &place, alike, 7, vectors);
            else if (is_narrow)
                gemm_tiles(job, &place, alike, NARROW_ROWS, vectors);
        }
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
