/* float16 and bfloat16, to and from float. Without branches, so that loops of them use vectors. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint32_t bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t bits_select(int condition, uint32_t set, uint32_t clear) {
    uint32_t mask = -(uint32_t)condition;
    return (set & mask) | (clear & ~mask);
}

/* The exponents' biases differ by 112. A denormal counts steps of 2^-24. */
static inline float float_of_half(uint16_t half) {
    uint32_t size = half & 0x7FFFU;
    uint32_t normal = (size << 13) + bits_select(size >= 0x7C00, 224U << 23, 112U << 23);
    uint32_t denormal = bits_of_float((float)(int32_t)size * 0x1p-24F);
    return float_of_bits((half & 0x8000U) << 16 | bits_select(size < 0x400, denormal, normal));
}

/* Rounds to nearest, and a tie to even. Floats near 0.5 are 2^-24 apart, as the denormals are. */
static inline uint16_t half_of_float(float value) {
    uint32_t bits = bits_of_float(value), size = bits & 0x7FFFFFFFU;
    uint32_t normal = (size - (112U << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
    uint32_t denormal = bits_of_float(float_of_bits(size) + 0.5F) - bits_of_float(0.5F);
    uint32_t half = bits_select(size < 113U << 23, denormal, normal);
    half = bits_select(size >= 143U << 23, bits_select(size > 0x7F800000, 0x7E00, 0x7C00), half);
    return (uint16_t)((bits >> 16 & 0x8000) | half);
}

static inline float float_of_bfloat(uint16_t half) { return float_of_bits((uint32_t)half << 16); }

static inline uint16_t bfloat_of_float(float value) {
    uint32_t bits = bits_of_float(value);
    return (uint16_t)(bits_select((bits & 0x7FFFFFFFU) > 0x7F800000, bits | 0x400000,
                                  bits + 0x7FFF + (bits >> 16 & 1)) >>
                      16);
}
