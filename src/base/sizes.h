/* Arithmetic on sizes. */
#pragma once

#include <stdckdint.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

#define CLAMP(value, low, high) MIN(MAX(value, low), high)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum { CACHE_LINE = 64 };

static inline size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }
static inline size_t round_up(size_t a, size_t multiple) {
    return divide_up(a, multiple) * multiple;
}

/* These saturate, so that an overflow fails the limit check or allocation that follows. */
static inline size_t multiply_sizes(size_t a, size_t b) {
    size_t product;
    return ckd_mul(&product, a, b) ? SIZE_MAX : product;
}

static inline size_t add_sizes(size_t a, size_t b) { return a + b < a ? SIZE_MAX : a + b; }

typedef struct {
    size_t begin, end;
} Range;

static inline size_t range_size(Range range) {
    return range.end > range.begin ? range.end - range.begin : 0;
}
static inline bool range_equal(Range a, Range b) { return a.begin == b.begin && a.end == b.end; }
static inline Range range_overlap(Range a, Range b) {
    return (Range){MAX(a.begin, b.begin), MIN(a.end, b.end)};
}

/* Part `index` of `total` items divided as evenly as can be into `parts`. */
static inline Range even_share(size_t total, size_t parts, size_t index) {
    return (Range){(size_t)((uint64_t)total * index / parts),
                   (size_t)((uint64_t)total * (index + 1) / parts)};
}
