/* Vectors of bytes for 64-bit Arm, with the dot product or without. generic_codes.h describes each
 * function. Both multiply signed bytes only. */
#pragma once

enum { DOT_INPUT_SHIFT = 128 };

#ifdef __ARM_FEATURE_DOTPROD
enum { DOT_ROWS = 5 };
#define DOT_CYCLES 0.6

typedef int8x16_t DotCodes, DotWeights;

INLINE DotWeights dot_weights(Bytes v) { return (int8x16_t)v; }
INLINE Ints dot_add(Ints sums, DotCodes codes, DotWeights weights) {
    return (Ints)vdotq_s32((int32x4_t)sums, codes, weights);
}
#else
enum { DOT_ROWS = 4 };
#define DOT_CYCLES 1.2

/* The first two bytes of each lane, and then the last two. */
typedef int8x16_t DotCodes, DotWeights;

INLINE DotWeights dot_weights(Bytes v) {
    return vqtbl1q_s8((int8x16_t)v,
                      (uint8x16_t){0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15});
}
INLINE Ints dot_add(Ints sums, DotCodes codes, DotWeights weights) {
    int32x4_t half =
        vpadalq_s16((int32x4_t)sums, vmull_s8(vget_low_s8(codes), vget_low_s8(weights)));
    return (Ints)vpadalq_s16(half, vmull_high_s8(codes, weights));
}
#endif

INLINE DotCodes dot_codes(Bytes v) { return dot_weights(v ^ DOT_INPUT_SHIFT); }

INLINE Ints ints_nearest(Vec v) { return (Ints)vcvtnq_s32_f32(v); }
INLINE Bytes bytes_max(Bytes a, Bytes b) { return (Bytes)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b); }

INLINE Bytes bytes_evens(Bytes v) { return (Bytes)vuzp1q_u8((uint8x16_t)v, (uint8x16_t)v); }

INLINE Bytes bytes_pack(const Ints v[QUAD], int32_t zero) {
    int16x8_t zeros = vdupq_n_s16((int16_t)zero);
    int16x8_t first = vqmovn_high_s32(vqmovn_s32((int32x4_t)v[0]), (int32x4_t)v[1]);
    int16x8_t second = vqmovn_high_s32(vqmovn_s32((int32x4_t)v[2]), (int32x4_t)v[3]);
    return (Bytes)vqmovun_high_s16(vqmovun_s16(vqaddq_s16(first, zeros)),
                                   vqaddq_s16(second, zeros));
}

#define HAS_LOOK_UP
INLINE Bytes bytes_look_up(const Bytes *table, Bytes v) {
    uint8x16_t found = vdupq_n_u8(0);
    UNROLLED
    for (int part = 0; part < CODE_COUNT; part += 64)
        found = vqtbx4q_u8(found, vld1q_u8_x4((const uint8_t *)table + part),
                           (uint8x16_t)(v - (uint8_t)part));
    return (Bytes)found;
}
