/* Vectors for AVX-512 (F, BW, DQ and VL). generic.h describes each function. */
#pragma once

#include <immintrin.h>

enum { LANES = 16, REGISTERS = 32 };

typedef float Vec __attribute__((vector_size(64)));
typedef __mmask16 Mask;

#include "kernels/simd/x86.h"

INLINE Vec vec_splat(float x) { return _mm512_set1_ps(x); }
INLINE Vec vec_fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Vec vec_sqrt(Vec v) { return _mm512_sqrt_ps(v); }
INLINE Mask vec_less(Vec a, Vec b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
INLINE Mask mask_and(Mask a, Mask b) { return a & b; }
INLINE unsigned mask_bits(Mask mask) { return mask; }
INLINE Vec vec_select(Mask mask, Vec set, Vec clear) {
    return _mm512_mask_blend_ps(mask, clear, set);
}
INLINE Vec vec_keep(Mask mask, Vec v) { return _mm512_maskz_mov_ps(mask, v); }
INLINE Vec vec_evens_mixed(Vec a, Vec b) {
    __m512i evens = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    return _mm512_permutex2var_ps(a, evens, b);
}
INLINE Vec vec_odds_mixed(Vec a, Vec b) {
    __m512i odds = _mm512_setr_epi32(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
    return _mm512_permutex2var_ps(a, odds, b);
}
INLINE Vec vec_unmix(Vec v) { return v; }

#define HAS_PARTIAL_VECTORS
INLINE Vec vec_load_partial(const float *from, size_t count) {
    return _mm512_maskz_loadu_ps((Mask)((1U << count) - 1), from);
}
INLINE void vec_store_partial(float *to, Vec v, size_t count) {
    _mm512_mask_storeu_ps(to, (Mask)((1U << count) - 1), v);
}

#ifdef __AVX512BF16__
INLINE Vec vec_dot_bfloat_pairs(Vec a, Vec b, Vec c) {
    return _mm512_dpbf16_ps(c, (__m512bh)a, (__m512bh)b);
}
INLINE Vec vec_to_bfloat(Vec first, Vec second) { return (Vec)_mm512_cvtne2ps_pbh(second, first); }
#endif
