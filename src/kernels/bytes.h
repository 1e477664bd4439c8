/* Blending runs of 8-bit samples, for resizing images. The compiler makes the vectors. */
#pragma once

#include "kernels/vector.h"

enum { BYTE_BLOCK = 64 };

INLINE void blend_block(const uint8_t *input, size_t stride, const int32_t *weights, size_t taps,
                        uint8_t *output, const size_t count) {
    int32_t sums[BYTE_BLOCK];
    for (size_t i = 0; i < count; i++)
        sums[i] = 1 << (BLEND_FRACTION_BITS - 1);
    for (size_t k = 0; k < taps; k++, input += stride)
        for (size_t i = 0; i < count; i++)
            sums[i] += input[i] * weights[k];
    for (size_t i = 0; i < count; i++)
        output[i] = (uint8_t)CLAMP(sums[i] >> BLEND_FRACTION_BITS, 0, 255);
}

static void blend_bytes(const uint8_t *input, size_t stride, const int32_t *weights, size_t taps,
                        uint8_t *output, size_t count) {
    if (count < BYTE_BLOCK) {
        blend_block(input, stride, weights, taps, output, count);
        return;
    }
    for (size_t wanted = 0; wanted < count; wanted += BYTE_BLOCK) {
        size_t at = MIN(wanted, count - BYTE_BLOCK);
        blend_block(input + at, stride, weights, taps, output + at, BYTE_BLOCK);
    }
}
