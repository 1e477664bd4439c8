/* Vectors of bytes for AVX2. generic_codes.h describes each function. The one instruction that
 * multiplies bytes saturates unless the weights are narrow. Others go as 16-bit numbers. */
#pragma once

enum { DOT_INPUT_SHIFT = 0 };

/* In place. Left to itself, the compiler makes every product first, and spills the sums. */
INLINE Ints ints_accumulate(Ints sums, __m256i more) {
    __asm__ volatile("vpaddd %1, %0, %0" : "+x"(sums) : "x"(more));
    return sums;
}

#ifdef HAS_NARROW_WEIGHTS
enum { DOT_ROWS = 5 };
#define DOT_CYCLES 1.0

typedef __m256i DotCodes, DotWeights;

INLINE DotWeights dot_weights(Bytes v) { return (__m256i)v; }
INLINE DotCodes dot_codes(Bytes v) { return (__m256i)v; }

INLINE Ints dot_add(Ints sums, DotCodes codes, DotWeights weights) {
    return ints_accumulate(
        sums, _mm256_madd_epi16(_mm256_maddubs_epi16(codes, weights), _mm256_set1_epi16(1)));
}
#else
enum { DOT_ROWS = 4 };
#define DOT_CYCLES 1.6

typedef struct {
    __m256i even, odd;
} DotCodes, DotWeights;

INLINE DotWeights dot_weights(Bytes v) {
    return (DotWeights){_mm256_srai_epi16(_mm256_slli_epi16((__m256i)v, 8), 8),
                        _mm256_srai_epi16((__m256i)v, 8)};
}

/* Without the empty statement, GCC masks a broadcast's source as a scalar, and broadcasts twice. */
INLINE DotCodes dot_codes(Bytes v) {
    KEEP_IN_REGISTER(v);
    return (DotCodes){(__m256i)((VecBits)v & 0x00FF00FFU), _mm256_srli_epi16((__m256i)v, 8)};
}

INLINE Ints dot_add(Ints sums, DotCodes codes, DotWeights weights) {
    sums = ints_accumulate(sums, _mm256_madd_epi16(codes.even, weights.even));
    return ints_accumulate(sums, _mm256_madd_epi16(codes.odd, weights.odd));
}
#endif

INLINE Ints ints_nearest(Vec v) { return (Ints)_mm256_cvtps_epi32(v); }
INLINE Bytes bytes_max(Bytes a, Bytes b) { return (Bytes)_mm256_max_epu8((__m256i)a, (__m256i)b); }

INLINE Bytes bytes_evens(Bytes v) {
    __m256i evens = (__m256i)((VecBits)v & 0x00FF00FFU);
    return (Bytes)_mm256_permute4x64_epi64(_mm256_packus_epi16(evens, evens), 0xd8);
}

/* Whole fours are loaded, so up to three bytes more. */
#define HAS_PARTIAL_BYTES
INLINE Bytes bytes_load_partial(const uint8_t *from, size_t count) {
    return (Bytes)_mm256_maskload_epi32((const int *)from, lanes_below(divide_up(count, QUAD)));
}

INLINE void copy_both_ends(uint8_t *to, const uint8_t *from, size_t count, const size_t piece) {
    memcpy(to, from, piece);
    memcpy(to + count - piece, from + count - piece, piece);
}

INLINE void bytes_store_partial(uint8_t *to, Bytes v, size_t count) {
    if (count >= 16)
        copy_both_ends(to, (const uint8_t *)&v, count, 16);
    else if (count >= 8)
        copy_both_ends(to, (const uint8_t *)&v, count, 8);
    else if (count >= 4)
        copy_both_ends(to, (const uint8_t *)&v, count, 4);
    else
        memcpy(to, &v, count);
}

#define HAS_SHORT_LOAD
INLINE Bytes bytes_load_short(const uint8_t *from, const int vectors) {
    static_assert(DOT_VECTORS == 2);
    return (Bytes)_mm256_zextsi128_si256(vectors == 2 ? _mm_loadu_si128((const void *)from)
                                                      : _mm_loadu_si64(from));
}

#define HAS_MIXED_LANES
INLINE void bytes_interleave(const Bytes rows[QUAD], Bytes quads[QUAD]) {
    __m256i a = _mm256_unpacklo_epi8((__m256i)rows[0], (__m256i)rows[1]);
    __m256i b = _mm256_unpacklo_epi8((__m256i)rows[2], (__m256i)rows[3]);
    __m256i c = _mm256_unpackhi_epi8((__m256i)rows[0], (__m256i)rows[1]);
    __m256i d = _mm256_unpackhi_epi8((__m256i)rows[2], (__m256i)rows[3]);
    quads[0] = (Bytes)_mm256_unpacklo_epi16(a, b), quads[1] = (Bytes)_mm256_unpackhi_epi16(a, b);
    quads[2] = (Bytes)_mm256_unpacklo_epi16(c, d), quads[3] = (Bytes)_mm256_unpackhi_epi16(c, d);
}

INLINE Bytes bytes_pack(const Ints v[QUAD], int32_t zero) {
    __m256i zeros = _mm256_set1_epi16((int16_t)zero);
    return (Bytes)_mm256_packus_epi16(
        _mm256_adds_epi16(_mm256_packs_epi32((__m256i)v[0], (__m256i)v[1]), zeros),
        _mm256_adds_epi16(_mm256_packs_epi32((__m256i)v[2], (__m256i)v[3]), zeros));
}

INLINE Bytes bytes_mix(Bytes v) {
    return (Bytes)_mm256_permutevar8x32_epi32((__m256i)v,
                                              _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
}
INLINE Bytes bytes_unmix(Bytes v) {
    return (Bytes)_mm256_permutevar8x32_epi32((__m256i)v,
                                              _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}
