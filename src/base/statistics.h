/* Medians and averages. */
#pragma once

#include <stdlib.h>

/* For qsort, on doubles. */
static inline int compare_numbers(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorts the numbers, of which there is at least one. */
static inline double median(double *numbers, size_t count) {
    qsort(numbers, count, sizeof *numbers, compare_numbers);
    return (numbers[(count - 1) / 2] + numbers[count / 2]) / 2;
}

/* A fading average, which is 0 until its first value. */
static inline void average_follow(double *average, double value) {
    *average += (*average != 0 ? 0.3 : 1) * (value - *average);
}
