/* Vectors for AVX2 with FMA. generic.h describes each function. */
#pragma once

#include <immintrin.h>

enum { LANES = 8, REGISTERS = 16 };

typedef float Vec __attribute__((vector_size(32)));
typedef __m256 Mask;

#include "kernels/simd/x86.h"

INLINE Vec vec_splat(float x) { return _mm256_set1_ps(x); }
INLINE Vec vec_fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Vec vec_sqrt(Vec v) { return _mm256_sqrt_ps(v); }
INLINE Mask vec_less(Vec a, Vec b) { return _mm256_cmp_ps(a, b, _CMP_LT_OQ); }
INLINE Mask mask_and(Mask a, Mask b) { return _mm256_and_ps(a, b); }
INLINE unsigned mask_bits(Mask mask) { return (unsigned)_mm256_movemask_ps(mask); }
INLINE Vec vec_select(Mask mask, Vec set, Vec clear) { return _mm256_blendv_ps(clear, set, mask); }
INLINE Vec vec_keep(Mask mask, Vec v) { return _mm256_and_ps(mask, v); }
INLINE Vec vec_evens_mixed(Vec a, Vec b) { return _mm256_shuffle_ps(a, b, 0x88); }
INLINE Vec vec_odds_mixed(Vec a, Vec b) { return _mm256_shuffle_ps(a, b, 0xdd); }
INLINE Vec vec_unmix(Vec v) {
    return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(v), 0xd8));
}

/* Left to the compiler, the sums of an unrolled tile wander among the registers, and spill. */
#define GEMM_MULTIPLY_ADD vec_accumulate
INLINE Vec vec_accumulate(Vec a, Vec b, Vec sum) {
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

#define HAS_PARTIAL_VECTORS
INLINE __m256i lanes_below(size_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
INLINE Vec vec_load_partial(const float *from, size_t count) {
    return _mm256_maskload_ps(from, lanes_below(count));
}
INLINE void vec_store_partial(float *to, Vec v, size_t count) {
    _mm256_maskstore_ps(to, lanes_below(count), v);
}
