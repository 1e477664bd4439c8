/* Vectors of bytes for any CPU. This header also states what each instruction set's header
 * provides. One may also define HAS_PARTIAL_BYTES, HAS_LOOK_UP and HAS_MIXED_LANES, and give
 * its own form of what code_vector.h has under those names. */
#pragma once

/* DOT_ROWS rows of four vectors' or two vectors' sums fit the registers. See CodeKernels for the
 * other two. */
enum { DOT_ROWS = 4, DOT_INPUT_SHIFT = 128 };
#define DOT_CYCLES 2.5

typedef int16_t Shorts __attribute__((vector_size(sizeof(Vec))));

/* Four codes or weights in each lane, as dot_add wants them. */
typedef struct {
    Shorts even, odd;
} DotCodes, DotWeights;

INLINE DotWeights dot_weights(Bytes v) {
    typedef uint16_t Halves __attribute__((vector_size(sizeof(Vec))));
    return (DotWeights){(Shorts)((Halves)v << 8) >> 8, (Shorts)v >> 8};
}

INLINE DotCodes dot_codes(Bytes v) { return dot_weights(v ^ DOT_INPUT_SHIFT); }

INLINE Ints pair_sums(Shorts v) { return ((Ints)((VecBits)v << 16) >> 16) + ((Ints)v >> 16); }

/* Adds each lane's four products to its sum. */
INLINE Ints dot_add(Ints sums, DotCodes codes, DotWeights weights) {
    return sums + pair_sums(codes.even * weights.even) + pair_sums(codes.odd * weights.odd);
}

/* To the nearest, and ties to even. Far below zero it is anything below -2^15. */
INLINE Ints ints_nearest(Vec v) {
    Vec rounder = vec_splat(0x1.8p23F);
    return (Ints)(vec_select(v > vec_splat(-0x1p20F), v, vec_splat(-0x1p20F)) + rounder) -
           (Ints)rounder;
}

INLINE Bytes bytes_max(Bytes a, Bytes b) { return (a & (Bytes)(a > b)) | (b & (Bytes)(a <= b)); }

/* Adds `zero` and saturates. See bytes_interleave for the order. */
INLINE Bytes bytes_pack(const Ints v[QUAD], int32_t zero) {
    Bytes packed = {};
    for (int i = 0; i < QUAD * LANES; i++)
        packed[i] = (uint8_t)CLAMP(v[i / LANES][i % LANES] + zero, 0, UINT8_MAX);
    return packed;
}

/* The first half of the result has the even bytes. */
INLINE Bytes bytes_evens(Bytes v) {
    return __builtin_shufflevector(v, v, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
}
