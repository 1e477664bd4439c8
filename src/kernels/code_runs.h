/* Runs of codes: rescaling, tables, means and transposition. */
#pragma once

#include "kernels/code_ending.h"

INLINE void ints_load_codes(Ints *ints, const uint8_t *from, size_t count) {
    bytes_interleave((Bytes[QUAD]){bytes_mix(bytes_load_first(from, count, QUAD))}, (Bytes *)ints);
}

static void code_rescale(const uint8_t *input, Range elements, size_t channels,
                         const Ending *ending) {
    const Finish finish = finish_plan(ending);
    Factors factors;
    factors_splat(&factors, &finish, 0);
    size_t channel = channels ? elements.begin % channels : 0,
           advance = channels ? BYTE_LANES % channels : 0;
    for (size_t at = elements.begin; at < elements.end; at += BYTE_LANES) {
        size_t count = MIN(elements.end - at, (size_t)BYTE_LANES);
        if (channels) {
            factors_load(&factors, &finish, channel, QUAD);
            channel += advance;
            channel -= channel >= channels ? channels : 0;
        }
        Ints sums[QUAD];
        ints_load_codes(sums, input + at, count);
        UNROLLED
        for (int v = 0; v < QUAD; v++)
            sums[v] += finish.ending.starts[0];
        finish_sums(&finish, &factors, sums, at, count, false, QUAD);
    }
}

static void code_look_up(const uint8_t *table, const uint8_t *input, uint8_t *output,
                         size_t count) {
#ifdef HAS_LOOK_UP
    Bytes held[CODE_COUNT / BYTE_LANES];
    memcpy(held, table, sizeof held);
    for (size_t at = 0; at < count; at += BYTE_LANES)
        bytes_store_first(output + at,
                          bytes_look_up(held, bytes_load_first(input + at, count - at, QUAD)),
                          count - at, QUAD);
#else
    for (size_t i = 0; i < count; i++)
        output[i] = table[input[i]];
#endif
}

static void code_column_means(const uint8_t *input, Coding coding, size_t stride, size_t rows,
                              size_t columns, float *output) {
    enum { EXACT_ROWS = 1 << 16 };
    for (size_t c = 0; c < columns; c += BYTE_LANES) {
        Vec totals[QUAD] = {{}};
        for (size_t first = 0; first < rows; first += EXACT_ROWS) {
            size_t count = MIN(rows - first, (size_t)EXACT_ROWS);
            Ints sums[QUAD] = {{}}, codes[QUAD];
            for (size_t r = first; r < first + count; r++) {
                ints_load_codes(codes, input + r * stride + c, columns - c);
                UNROLLED
                for (int v = 0; v < QUAD; v++)
                    sums[v] += codes[v];
            }
            UNROLLED
            for (int v = 0; v < QUAD; v++)
                totals[v] += vec_of_ints(sums[v] - (int32_t)count * coding.zero);
        }
        UNROLLED
        for (int v = 0; v < QUAD; v++)
            vec_store_first(output + c + (size_t)v * LANES,
                            totals[v] * vec_splat(coding.step / (float)rows),
                            lanes_left(columns - c, v));
    }
}

enum { SQUARE = sizeof(Sixteen) };

/* Four rounds of the same shuffle turn a square. */
INLINE void transpose_square(const uint8_t *input, size_t input_stride, uint8_t *output,
                             size_t output_stride) {
    Sixteen rows[SQUARE], next[SQUARE];
    UNROLLED
    for (int r = 0; r < SQUARE; r++)
        memcpy(&rows[r], input + r * input_stride, SQUARE);
    UNROLLED
    for (int round = 0; round < 4; round++) {
        UNROLLED
        for (size_t r = 0; r < SQUARE / 2; r++) {
            next[2 * r] = FIRST_HALVES(rows[r], rows[r + SQUARE / 2]);
            next[2 * r + 1] = SECOND_HALVES(rows[r], rows[r + SQUARE / 2]);
        }
        memcpy(rows, next, sizeof rows);
    }
    UNROLLED
    for (int r = 0; r < SQUARE; r++)
        memcpy(output + r * output_stride, &rows[r], SQUARE);
}

INLINE void transpose_narrow(const uint8_t *restrict input, size_t input_stride, const size_t rows,
                             size_t columns, uint8_t *restrict output, const size_t output_stride) {
    for (size_t c = 0; c < columns; c++)
        for (size_t r = 0; r < rows; r++)
            output[c * output_stride + r] = input[r * input_stride + c];
}

/* The last squares overlap those before. The compiler makes the vectors for a colour image. */
static void code_transpose(const uint8_t *input, size_t input_stride, size_t rows, size_t columns,
                           uint8_t *output, size_t output_stride) {
    if (rows == 3 && output_stride == 3) {
        transpose_narrow(input, input_stride, 3, columns, output, 3);
    } else if (rows < SQUARE || columns < SQUARE) {
        transpose_narrow(input, input_stride, rows, columns, output, output_stride);
    } else {
        for (size_t c = 0; c < columns; c += SQUARE)
            for (size_t r = 0; r < rows; r += SQUARE) {
                size_t row = MIN(r, rows - SQUARE), column = MIN(c, columns - SQUARE);
                transpose_square(input + row * input_stride + column, input_stride,
                                 output + column * output_stride + row, output_stride);
            }
    }
}
