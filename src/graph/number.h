/* Elements of any type as doubles or 64-bit integers, so that code off the fast paths is written
 * once for all types. */
#pragma once

#include "graph/tensor.h"

/* A uint64 keeps its bits, and a bool is 0 or 1. */
typedef union {
    double real;
    int64_t integer;
} Number;

/* How many to take at once: enough to spread the cost of a call, and few for the stack. */
enum { NUMBER_BLOCK = 128 };

/* Element `first` of a tensor and those that follow it, `step` apart. */
typedef struct {
    const Tensor *tensor;
    ptrdiff_t first, step;
} Strand;

/* Both convert as Cast does: a real is cut toward zero, and an integer wraps. */
void numbers_load(Number *to, bool as_reals, Strand from, size_t count);
void numbers_store(Strand to, const Number *from, bool are_reals, size_t count);

/* Gives integers that are ordered as the elements are, with NaN above all else. */
void numbers_load_ranks(Number *to, Strand from, size_t count);

/* Cut toward zero; 0 if it fits neither an int64 nor a uint64. */
int64_t integer_of_real(double real);

double tensor_real(const Tensor *tensor, size_t index);
void tensor_set_real(const Tensor *tensor, size_t index, double value);

/* Fills `to`, which has as many elements. */
void tensor_convert(const Tensor *to, const Tensor *from);
