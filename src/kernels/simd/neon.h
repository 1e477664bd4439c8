/* Vectors for 64-bit Arm. generic.h describes each function. */
#pragma once

#include <arm_neon.h>

enum { LANES = 4, REGISTERS = 32 };

typedef float32x4_t Vec;
typedef uint32x4_t Mask;

INLINE Vec vec_splat(float x) { return vdupq_n_f32(x); }
INLINE Vec vec_fma(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }
INLINE Vec vec_sqrt(Vec v) { return vsqrtq_f32(v); }
INLINE Mask vec_less(Vec a, Vec b) { return vcltq_f32(a, b); }
INLINE Mask mask_and(Mask a, Mask b) { return vandq_u32(a, b); }
INLINE unsigned mask_bits(Mask mask) { return vaddvq_u32(vandq_u32(mask, (Mask){1, 2, 4, 8})); }
INLINE Vec vec_select(Mask mask, Vec set, Vec clear) { return vbslq_f32(mask, set, clear); }
INLINE Vec vec_keep(Mask mask, Vec v) {
    return vreinterpretq_f32_u32(vandq_u32(mask, vreinterpretq_u32_f32(v)));
}
INLINE Vec vec_min(Vec a, Vec b) { return vminq_f32(a, b); }
INLINE Vec vec_max(Vec a, Vec b) { return vmaxq_f32(a, b); }
INLINE Vec vec_evens_mixed(Vec a, Vec b) { return vuzp1q_f32(a, b); }
INLINE Vec vec_odds_mixed(Vec a, Vec b) { return vuzp2q_f32(a, b); }
INLINE Vec vec_unmix(Vec v) { return v; }

#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
INLINE Vec vec_dot_bfloat_pairs(Vec a, Vec b, Vec c) {
    return vbfdotq_f32(c, vreinterpretq_bf16_f32(a), vreinterpretq_bf16_f32(b));
}
INLINE Vec vec_to_bfloat(Vec first, Vec second) {
    return vreinterpretq_f32_bf16(vcvtq_high_bf16_f32(vcvtq_low_bf16_f32(first), second));
}
#endif
