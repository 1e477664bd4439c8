/* Seeded pseudo-random numbers (SplitMix64), the same on every machine. Not for secrets. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Any state is a good seed. */
typedef struct {
    uint64_t state;
} Random;

/* From 0 up to, but not including, 1. */
static inline double random_fraction(Random *random) {
    uint64_t bits = random->state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return (double)((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

static inline size_t random_below(Random *random, size_t limit) {
    return (size_t)(random_fraction(random) * (double)limit);
}

/* Fills `order` with the numbers below `count`, shuffled. */
static inline void random_order(Random *random, size_t *order, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t place = random_below(random, i + 1);
        order[i] = place < i ? order[place] : i;
        order[place] = i;
    }
}
