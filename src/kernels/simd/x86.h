/* What is written alike for AVX2 and AVX-512, once each has said what a Vec is. */
#pragma once

#define REGISTER_CONSTRAINT "+v"

/* In some loops, GCC turns these two intrinsics into a comparison and a blend. */
INLINE Vec vec_min(Vec a, Vec b) {
    Vec least;
    __asm__("vminps %2, %1, %0" : "=v"(least) : "v"(a), "vm"(b));
    return least;
}

INLINE Vec vec_max(Vec a, Vec b) {
    Vec most;
    __asm__("vmaxps %2, %1, %0" : "=v"(most) : "v"(a), "vm"(b));
    return most;
}
