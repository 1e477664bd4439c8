/* Dense matrix product: broadcast inputs times vectors of packed weights. */
#pragma once

#include "kernels/vector.h"

#ifndef GEMM_MULTIPLY_ADD
#define GEMM_MULTIPLY_ADD vec_fma
#endif

/* A narrow panel takes more rows, so that there are enough sums to hide their latency. */
enum { GEMM_ROWS = 6, NARROW_ROWS = 8, GEMM_VECTORS = REGISTERS / 8 };

/* With 32 registers, a step is long enough as it is. */
enum { STEPS_AT_ONCE = REGISTERS == 16 ? 4 : 1 };

/* Where the next tile is. */
typedef struct {
    const float *line;
    size_t column; /* its first row's place in the line */
    size_t offset; /* into the output and the residual */
    const char *prefetch;
    size_t prefetch_step;
} GemmPlace;

/* Row by row from moving pointers: else the compiler works out and spills every address. */
INLINE void gemm_finish(const GemmJob *job, size_t offset, Vec *sums, const int rows,
                        const int vectors) {
    const size_t stride = job->output_stride, last = (size_t)(vectors - 1) * LANES;
    const size_t last_lanes = job->columns - last;
    if (job->residual) {
        const float *residual = job->residual + offset;
        UNROLLED
        for (int r = 0; r < rows; r++, residual += stride) {
            UNROLLED
            for (int v = 0; v < vectors; v++)
                sums[r * vectors + v] += vec_load_first(residual + (size_t)v * LANES,
                                                        v + 1 < vectors ? LANES : last_lanes);
        }
    }
    vec_clamp_all(sums, rows * vectors, &job->clamp);
    float *output = job->output + offset;
    UNROLLED
    for (int r = 0; r < rows; r++, output += stride) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            vec_store_first(output + (size_t)v * LANES, sums[r * vectors + v],
                            v + 1 < vectors ? LANES : last_lanes);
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

INLINE void gemm_step(Vec *sums, const float *const *starts, size_t k, const float *panel,
                      const int rows, const int vectors) {
    Vec weights[GEMM_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++)
        weights[v] = vec_load(panel + (size_t)v * LANES);
    UNROLLED
    for (int r = 0; r < rows; r++) {
        Vec x = vec_splat(starts[r][k]);
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[r * vectors + v] = GEMM_MULTIPLY_ADD(x, weights[v], sums[r * vectors + v]);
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
    Vec sums[GEMM_ROWS * GEMM_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++) {
        Vec bias = job->bias ? vec_load(job->bias + (size_t)v * LANES) : vec_splat(0);
        UNROLLED
        for (int r = 0; r < rows; r++)
            sums[r * vectors + v] = bias;
    }
    const float *panel = job->panel;
    const char *prefetch = place->prefetch;
    const size_t prefetch_step = place->prefetch_step;
    const bool is_usual =
        STEPS_AT_ONCE > 1 && rows >= (vectors == GEMM_VECTORS ? GEMM_ROWS : NARROW_ROWS) - 1;
    for (size_t down = 0, across = 0; down < job->runs_down.count;) {
        const size_t begin = down * job->runs_down.stride + across * job->runs_across.stride;
        const size_t end = begin + job->run_length;
        if (++across == job->runs_across.count)
            across = 0, down++;
        size_t k = begin;
        /* Fewer instructions count where another thread shares the core. */
        for (; is_usual && k + STEPS_AT_ONCE <= end; k += STEPS_AT_ONCE) {
            UNROLLED
            for (size_t i = 0; i < STEPS_AT_ONCE; i++, panel += (size_t)vectors * LANES) {
                gemm_step(sums, starts, k + i, panel, rows, vectors);
            }
            __builtin_prefetch(prefetch, 0, 2);
            prefetch += STEPS_AT_ONCE * prefetch_step;
        }
        for (; k < end; k++, panel += (size_t)vectors * LANES, prefetch += prefetch_step) {
            gemm_step(sums, starts, k, panel, rows, vectors);
            __builtin_prefetch(prefetch, 0, 2);
        }
    }
    gemm_finish(job, place->offset, sums, rows, vectors);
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

/* Each weight is used once, and memory delivers several streams faster than one. */
static void gemm_one_row(const GemmJob *job) {
    enum { VECTORS = ROW_PANELS * GEMM_VECTORS, WIDTH = GEMM_VECTORS * LANES };
    const size_t depth = job->run_length;
    Vec sums[VECTORS];
    UNROLLED
    for (size_t v = 0; v < VECTORS; v++)
        sums[v] = job->bias ? vec_load(job->bias + v * LANES) : vec_splat(0);
    for (size_t k = 0; k < depth; k++) {
        UNROLLED
        for (size_t v = 0; v < VECTORS; v++) {
            const float *panel = job->panel + v / GEMM_VECTORS * depth * WIDTH;
            sums[v] =
                GEMM_MULTIPLY_ADD(vec_splat(job->input[k]),
                                  vec_load(panel + k * WIDTH + v % GEMM_VECTORS * LANES), sums[v]);
        }
    }
    gemm_finish(job, 0, sums, 1, VECTORS);
}

static void gemm(const GemmJob *job) {
    size_t vectors = divide_up(job->columns, LANES);
    if (vectors > GEMM_VECTORS)
        gemm_one_row(job);
    else if (vectors == GEMM_VECTORS)
        gemm_panel(job, GEMM_VECTORS);
    else if (GEMM_VECTORS > 3 && vectors == 3)
        gemm_panel(job, 3);
    else if (GEMM_VECTORS > 2 && vectors == 2)
        gemm_panel(job, 2);
    else
        gemm_panel(job, 1);
}
