/* What the operators on quantised bytes share. */
#pragma once

#include "ops/arguments.h"

/* A zero point or a scale is one number, or `count`. Null passes. */
bool expect_one_or(const Tensor *parameter, size_t count, const char *what, Error *error);
bool expect_bytes(const Tensor *tensor, Error *error);

/* Number `index` of such a parameter, or 0 if it has no data. */
double parameter_of(const Tensor *parameter, size_t index);

/* Rounds to even, adds the zero point and saturates. */
void store_quantized(const Tensor *output, size_t index, double steps, double zero);
