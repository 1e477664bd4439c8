/* Floats to and from 16-bit floats and quantised bytes. The compiler makes the vectors. */
#pragma once

#include "kernels/half.h"
#include "kernels/vector.h"

static void widen(const uint16_t *restrict input, bool is_bfloat, float *restrict output,
                  size_t count) {
    for (size_t i = 0; is_bfloat && i < count; i++)
        output[i] = float_of_bfloat(input[i]);
    for (size_t i = 0; !is_bfloat && i < count; i++)
        output[i] = float_of_half(input[i]);
}

static void narrow(const float *restrict input, bool is_bfloat, uint16_t *restrict output,
                   size_t count) {
    for (size_t i = 0; is_bfloat && i < count; i++)
        output[i] = bfloat_of_float(input[i]);
    for (size_t i = 0; !is_bfloat && i < count; i++)
        output[i] = half_of_float(input[i]);
}

/* A signed byte is an unsigned one with its top bit turned, less 128. */
static void dequantize(const uint8_t *restrict input, ByteScale scale, float *restrict output,
                       size_t count) {
    int32_t turn = scale.is_signed ? 128 : 0, zero = scale.zero + turn;
    for (size_t i = 0; i < count; i++)
        output[i] = (float)((input[i] ^ turn) - zero) * scale.step;
}

/* Adding 1.5 * 2^23 rounds to even, and leaves the result in the low bits. */
static void quantize(const float *restrict input, ByteScale scale, uint8_t *restrict output,
                     size_t count) {
    int32_t turn = scale.is_signed ? 128 : 0, zero = scale.zero + turn;
    Clamp range = {(float)-zero, (float)(255 - zero)};
    enum { BLOCK = 16 * LANES };
    for (size_t first = 0; first < count; first += BLOCK) {
        size_t length = MIN(count - first, (size_t)BLOCK);
        float rounded[BLOCK];
        for (size_t at = 0; at < length; at += LANES) {
            Vec steps = vec_load_first(input + first + at, length - at) / vec_splat(scale.step);
            vec_store(rounded + at, vec_clamp(steps, range) + vec_splat(0x1.8p23F));
        }
        for (size_t i = 0; i < length; i++)
            output[first + i] = (uint8_t)((bits_of_float(rounded[i]) + zero) ^ turn);
    }
}
