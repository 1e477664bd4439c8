/* Matrix transposition, which is how tensors change layout. */
#pragma once

#include "kernels/vector.h"

/* Separating evens from odds rotates an element's index by one bit; log2(LANES) rounds swap its
 * row and column. */
INLINE void transpose_square(const float *input, size_t input_stride, float *output,
                             size_t output_stride, const size_t height, const size_t width) {
    Vec rows[LANES], next[LANES];
    UNROLLED
    for (size_t i = 0; i < LANES; i++)
        rows[i] = i < height ? vec_load_first(input + i * input_stride, width) : vec_splat(0);
    UNROLLED
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        UNROLLED
        for (size_t i = 0; i < LANES / 2; i++) {
            next[i] = vec_unmix(vec_evens_mixed(rows[2 * i], rows[2 * i + 1]));
            next[i + LANES / 2] = vec_unmix(vec_odds_mixed(rows[2 * i], rows[2 * i + 1]));
        }
        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            rows[i] = next[i];
    }
    UNROLLED
    for (size_t i = 0; i < LANES; i++)
        if (i < width)
            vec_store_first(output + i * output_stride, rows[i], height);
}

/* Between planes and pixels of a few channels, which the compiler does in shuffles. */
INLINE bool transpose_few(const float *restrict input, size_t input_stride, size_t rows,
                          size_t columns, float *restrict output, size_t output_stride,
                          const size_t few) {
    bool weaves = rows == few && output_stride == few;
    bool unweaves = !weaves && columns == few && input_stride == few;
    if (weaves)
        for (size_t c = 0; c < columns; c++) {
            UNROLLED
            for (size_t r = 0; r < few; r++)
                output[c * few + r] = input[r * input_stride + c];
        }
    if (unweaves)
        for (size_t r = 0; r < rows; r++) {
            UNROLLED
            for (size_t c = 0; c < few; c++)
                output[c * output_stride + r] = input[r * few + c];
        }
    return weaves || unweaves;
}

static void transpose(const float *input, size_t input_stride, size_t rows, size_t columns,
                      float *output, size_t output_stride) {
    if (transpose_few(input, input_stride, rows, columns, output, output_stride, 2) ||
        transpose_few(input, input_stride, rows, columns, output, output_stride, 3) ||
        transpose_few(input, input_stride, rows, columns, output, output_stride, 4))
        return;
#ifdef HAS_PARTIAL_VECTORS
    if (MIN(rows, columns) < LANES &&
        MIN(rows, (size_t)LANES) * MIN(columns, (size_t)LANES) >= (size_t)4 * LANES) {
        for (size_t r = 0; r < rows; r += LANES)
            for (size_t c = 0; c < columns; c += LANES)
                transpose_square(input + r * input_stride + c, input_stride,
                                 output + c * output_stride + r, output_stride, rows - r,
                                 columns - c);
        return;
    }
#endif
    if (rows < LANES || columns < LANES) {
        /* The long side is the inner loop. */
        for (size_t r = 0; rows < columns && r < rows; r++)
            for (size_t c = 0; c < columns; c++)
                output[c * output_stride + r] = input[r * input_stride + c];
        for (size_t c = 0; rows >= columns && c < columns; c++)
            for (size_t r = 0; r < rows; r++)
                output[c * output_stride + r] = input[r * input_stride + c];
        return;
    }
    enum { STRIP = 64 }; /* rows whose cache lines stay in L1 from one square to the next */
    for (size_t strip = 0; strip < rows; strip += STRIP)
        for (size_t c = 0; c < columns; c += LANES)
            for (size_t r = strip; r < MIN(strip + STRIP, rows); r += LANES) {
                size_t row = MIN(r, rows - LANES), column = MIN(c, columns - LANES);
                transpose_square(input + row * input_stride + column, input_stride,
                                 output + column * output_stride + row, output_stride, LANES,
                                 LANES);
            }
}
