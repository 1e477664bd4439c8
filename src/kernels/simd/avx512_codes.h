/* Vectors of bytes for AVX-512, with VNNI or without. generic_codes.h describes each function. */
#pragma once

enum { DOT_INPUT_SHIFT = 0 };

#if defined(__AVX512VNNI__) || defined(HAS_NARROW_WEIGHTS)
enum { DOT_ROWS = 6 };

typedef __m512i DotCodes, DotWeights;

INLINE DotWeights dot_weights(Bytes v) { return (__m512i)v; }
INLINE DotCodes dot_codes(Bytes v) { return (__m512i)v; }

#ifdef __AVX512VNNI__
#define DOT_CYCLES 0.5
INLINE Ints dot_add(Ints sums, DotCodes codes, DotWeights weights) {
    return (Ints)_mm512_dpbusd_epi32((__m512i)sums, codes, weights);
}
#else
#define DOT_CYCLES 1.4
INLINE Ints dot_add(Ints sums, DotCodes codes, DotWeights weights) {
    sums += (Ints)_mm512_madd_epi16(_mm512_maddubs_epi16(codes, weights), _mm512_set1_epi16(1));
    KEEP_IN_REGISTER(sums);
    return sums;
}
#endif
#else
enum { DOT_ROWS = 4 };
#define DOT_CYCLES 1.6

typedef struct {
    __m512i even, odd;
} DotCodes, DotWeights;

INLINE DotWeights dot_weights(Bytes v) {
    return (DotWeights){_mm512_srai_epi16(_mm512_slli_epi16((__m512i)v, 8), 8),
                        _mm512_srai_epi16((__m512i)v, 8)};
}
INLINE DotCodes dot_codes(Bytes v) {
    return (DotCodes){(__m512i)((VecBits)v & 0x00FF00FFU), _mm512_srli_epi16((__m512i)v, 8)};
}
INLINE Ints dot_add(Ints sums, DotCodes codes, DotWeights weights) {
    return sums + (Ints)_mm512_madd_epi16(codes.even, weights.even) +
           (Ints)_mm512_madd_epi16(codes.odd, weights.odd);
}
#endif

INLINE Ints ints_nearest(Vec v) { return (Ints)_mm512_cvtps_epi32(v); }
INLINE Bytes bytes_max(Bytes a, Bytes b) { return (Bytes)_mm512_max_epu8((__m512i)a, (__m512i)b); }

INLINE Bytes bytes_evens(Bytes v) {
    return (Bytes)_mm512_castsi256_si512(_mm512_cvtepi16_epi8((__m512i)v));
}

#define HAS_MIXED_LANES
INLINE void bytes_interleave(const Bytes rows[QUAD], Bytes quads[QUAD]) {
    __m512i a = _mm512_unpacklo_epi8((__m512i)rows[0], (__m512i)rows[1]);
    __m512i b = _mm512_unpacklo_epi8((__m512i)rows[2], (__m512i)rows[3]);
    __m512i c = _mm512_unpackhi_epi8((__m512i)rows[0], (__m512i)rows[1]);
    __m512i d = _mm512_unpackhi_epi8((__m512i)rows[2], (__m512i)rows[3]);
    quads[0] = (Bytes)_mm512_unpacklo_epi16(a, b), quads[1] = (Bytes)_mm512_unpackhi_epi16(a, b);
    quads[2] = (Bytes)_mm512_unpacklo_epi16(c, d), quads[3] = (Bytes)_mm512_unpackhi_epi16(c, d);
}

INLINE Bytes bytes_pack(const Ints v[QUAD], int32_t zero) {
    __m512i zeros = _mm512_set1_epi16((int16_t)zero);
    return (Bytes)_mm512_packus_epi16(
        _mm512_adds_epi16(_mm512_packs_epi32((__m512i)v[0], (__m512i)v[1]), zeros),
        _mm512_adds_epi16(_mm512_packs_epi32((__m512i)v[2], (__m512i)v[3]), zeros));
}

INLINE Bytes bytes_mix(Bytes v) {
    return (Bytes)_mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), (__m512i)v);
}
INLINE Bytes bytes_unmix(Bytes v) { return bytes_mix(v); }

#define HAS_PARTIAL_BYTES
INLINE Bytes bytes_load_partial(const uint8_t *from, size_t count) {
    return (Bytes)_mm512_maskz_loadu_epi8(((__mmask64)1 << count) - 1, from);
}
INLINE void bytes_store_partial(uint8_t *to, Bytes v, size_t count) {
    _mm512_mask_storeu_epi8(to, ((__mmask64)1 << count) - 1, (__m512i)v);
}

/* Each 16-bit lane's low byte picks one of the table's 128 pairs, and then one of the two. */
INLINE __m512i look_up_low_bytes(const Bytes *table, __m512i v) {
    __m512i pair = _mm512_srli_epi16(v, 1);
    __m512i found = _mm512_mask_blend_epi16(
        _mm512_test_epi16_mask(v, _mm512_set1_epi16(128)),
        _mm512_permutex2var_epi16((__m512i)table[0], pair, (__m512i)table[1]),
        _mm512_permutex2var_epi16((__m512i)table[2], pair, (__m512i)table[3]));
    return _mm512_mask_srli_epi16(found, _mm512_test_epi16_mask(v, _mm512_set1_epi16(1)), found, 8);
}

#define HAS_LOOK_UP
INLINE Bytes bytes_look_up(const Bytes *table, Bytes v) {
    __m512i odd = look_up_low_bytes(table, _mm512_srli_epi16((__m512i)v, 8));
    return (Bytes)_mm512_mask_blend_epi8(0xAAAAAAAAAAAAAAAAU, look_up_low_bytes(table, (__m512i)v),
                                         _mm512_slli_epi16(odd, 8));
}
