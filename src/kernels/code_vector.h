/* The vectors of bytes and of sums that the kernels on codes are written in. */
#pragma once

#include "kernels/codes.h"
#include "kernels/vector.h"

/* A vector of bytes has as many as four vectors have sums. */
enum { BYTE_LANES = QUAD * LANES, DOT_VECTORS = REGISTERS / 8, DOT_COLUMNS = DOT_VECTORS * LANES };

typedef int32_t Ints __attribute__((vector_size(sizeof(Vec))));
typedef uint8_t Bytes __attribute__((vector_size(sizeof(Vec))));
typedef uint8_t Sixteen __attribute__((vector_size(16)));

/* The lanes of two Sixteens in turn. */
#define FIRST_HALVES(a, b)                                                                         \
    __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23)
#define SECOND_HALVES(a, b)                                                                        \
    __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)

#include CODES_HEADER

#ifndef HAS_MIXED_LANES
/* Lane by lane, the bytes of four rows in turn. The lanes may be in whatever order is cheapest,
 * which bytes_pack undoes. For the true order, rows go through bytes_mix first, and what is packed
 * through bytes_unmix. */
INLINE void bytes_interleave(const Bytes rows[QUAD], Bytes quads[QUAD]) {
    Bytes a = FIRST_HALVES(rows[0], rows[2]), b = FIRST_HALVES(rows[1], rows[3]);
    Bytes c = SECOND_HALVES(rows[0], rows[2]), d = SECOND_HALVES(rows[1], rows[3]);
    quads[0] = FIRST_HALVES(a, b), quads[1] = SECOND_HALVES(a, b);
    quads[2] = FIRST_HALVES(c, d), quads[3] = SECOND_HALVES(c, d);
}

INLINE Bytes bytes_mix(Bytes v) { return v; }
INLINE Bytes bytes_unmix(Bytes v) { return v; }
#endif

typedef uint8_t UnalignedBytes __attribute__((vector_size(sizeof(Vec)), aligned(1), may_alias));
typedef int32_t UnalignedInts __attribute__((vector_size(sizeof(Vec)), aligned(4)));

INLINE Bytes bytes_load(const void *from) { return *(const UnalignedBytes *)from; }
INLINE void bytes_store(void *to, Bytes v) { *(UnalignedBytes *)to = v; }
INLINE Bytes bytes_splat(uint8_t x) { return x + (Bytes){}; }

/* The same four bytes in each lane. */
INLINE Bytes bytes_splat_quad(const void *from) {
    uint32_t quad;
    memcpy(&quad, from, sizeof quad);
    return (Bytes)(quad + (VecBits){});
}

#ifndef HAS_PARTIAL_BYTES
INLINE Bytes bytes_load_partial(const uint8_t *from, size_t count) {
    Bytes v = {};
    memcpy(&v, from, count);
    return v;
}

INLINE void bytes_store_partial(uint8_t *to, Bytes v, size_t count) { memcpy(to, &v, count); }
#endif

#ifndef HAS_SHORT_LOAD
/* The bytes for up to DOT_VECTORS vectors of sums. A copy through memory can stall the load. */
INLINE Bytes bytes_load_short(const uint8_t *from, const int vectors) {
    return bytes_load_partial(from, (size_t)vectors * LANES);
}
#endif

/* `count` bytes, which is often all of `vectors` times LANES. The others load as anything. */
INLINE Bytes bytes_load_first(const uint8_t *from, size_t count, const int vectors) {
    const size_t whole = (size_t)vectors * LANES;
    if (count < whole)
        return bytes_load_partial(from, count);
    return vectors == QUAD ? bytes_load(from) : bytes_load_short(from, vectors);
}

INLINE void bytes_store_first(uint8_t *to, Bytes v, size_t count, const int vectors) {
    const size_t whole = (size_t)vectors * LANES;
    if (count < whole)
        bytes_store_partial(to, v, count);
    else if (vectors == QUAD)
        bytes_store(to, v);
    else
        bytes_store_partial(to, v, whole);
}

INLINE Vec vec_of_ints(Ints v) { return __builtin_convertvector(v, Vec); }

/* Calls `function` with a constant for its last argument, from 1 to DOT_VECTORS. */
#define WITH_VECTORS(vectors, function, ...)                                                       \
    ((vectors) == DOT_VECTORS            ? function(__VA_ARGS__, DOT_VECTORS)                      \
     : DOT_VECTORS > 3 && (vectors) == 3 ? function(__VA_ARGS__, MIN(3, DOT_VECTORS))              \
     : DOT_VECTORS > 2 && (vectors) == 2 ? function(__VA_ARGS__, 2)                                \
                                         : function(__VA_ARGS__, 1))
