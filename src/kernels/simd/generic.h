/* Vectors for any CPU, through the compiler's vector extension. This header also states what each
 * instruction set's header provides; + - * / work on a Vec in all of them. One
 * that can load and store fewer than LANES floats defines HAS_PARTIAL_VECTORS, and one whose
 * arithmetic can read memory REGISTER_CONSTRAINT (see vector.h). One that can multiply bfloat16
 * numbers has the two functions that build_bfloat.c calls. */
#pragma once

enum { LANES = 4, REGISTERS = 16 };

typedef float Vec __attribute__((vector_size(LANES * 4)));
typedef int32_t Mask __attribute__((vector_size(LANES * 4)));

INLINE Vec vec_splat(float x) { return x - (Vec){}; }

/* a * b + c, with one rounding or two. */
INLINE Vec vec_fma(Vec a, Vec b, Vec c) { return a * b + c; }

INLINE Vec vec_sqrt(Vec v) {
    for (int i = 0; i < LANES; i++)
        v[i] = sqrtf(v[i]);
    return v;
}

INLINE Mask vec_less(Vec a, Vec b) { return a < b; }
INLINE Mask mask_and(Mask a, Mask b) { return a & b; }

/* Bit i is lane i. */
INLINE unsigned mask_bits(Mask mask) {
    unsigned bits = 0;
    for (int i = 0; i < LANES; i++)
        bits |= (unsigned)mask[i] & 1U << i;
    return bits;
}

INLINE Vec vec_select(Mask mask, Vec set, Vec clear) {
    return (Vec)((mask & (Mask)set) | (~mask & (Mask)clear));
}

/* Zero where the mask is clear. */
INLINE Vec vec_keep(Mask mask, Vec v) { return (Vec)(mask & (Mask)v); }

/* A NaN in `b` is kept. */
INLINE Vec vec_min(Vec a, Vec b) { return vec_select(a < b, a, b); }
INLINE Vec vec_max(Vec a, Vec b) { return vec_select(a > b, a, b); }

/* The even (or odd) lanes of a and then b, in whatever order is cheapest. vec_unmix sorts them. */
INLINE Vec vec_evens_mixed(Vec a, Vec b) { return __builtin_shufflevector(a, b, 0, 2, 4, 6); }
INLINE Vec vec_odds_mixed(Vec a, Vec b) { return __builtin_shufflevector(a, b, 1, 3, 5, 7); }
INLINE Vec vec_unmix(Vec v) { return v; }
