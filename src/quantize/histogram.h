/* The numbers that a tensor takes, and the coding that loses least of them. */
#pragma once

#include "kernels/codes.h"

enum { HISTOGRAM_BINS = 8192 };

/* Zeroed, it is empty. The bins cover -reach to reach, which doubles as larger numbers come. Zeros
 * are not counted, since every coding has one. */
typedef struct {
    double counts[HISTOGRAM_BINS];
    float reach;
} Histogram;

/* False if a number is not finite. */
bool histogram_add(Histogram *histogram, const float *numbers, size_t count);

/* With the least squared error from rounding and clipping together. */
Coding histogram_coding(const Histogram *histogram);
