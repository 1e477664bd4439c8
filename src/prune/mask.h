/* Zeroing the smallest weights, in a pattern, at once or by a schedule. */
#pragma once

#include "base/memory.h"

/* Weights go one by one, or in blocks of output channels, or all but `kept` of every `of`
 * neighbouring input channels. */
typedef struct {
    size_t block;
    size_t kept, of; /* 0 unless N:M */
} Pattern;

enum { MAX_PATTERN_GROUP = 64 };

/* A row for each output channel, and in it each input channel's window positions together. */
typedef struct {
    float *data;
    size_t rows, channels, positions;
} WeightMatrix;

static inline size_t matrix_depth(WeightMatrix matrix) {
    return matrix.channels * matrix.positions;
}
static inline size_t matrix_count(WeightMatrix matrix) {
    return matrix.rows * matrix_depth(matrix);
}
size_t matrix_zeros(WeightMatrix matrix);
double matrix_squares(WeightMatrix matrix);

/* Zeroes at least that share of the matrices' weights, the smallest of all first. N:M never takes
 * a group's largest, so that it reaches its pattern at a sparsity of 1 - N/M and goes no further.
 */
bool mask_smallest(const WeightMatrix *matrices, size_t count, Pattern pattern, double sparsity,
                   Buffer *scratch, Error *error);

typedef enum { RAMP_NONE, RAMP_CONSTANT, RAMP_POLYNOMIAL } RampKind;

/* When masks change during training. */
typedef struct {
    RampKind kind;
    double initial; /* as a share of the final sparsity */
    size_t begin_step, end_step, frequency;
    double power;
} Ramp;

/* The share of the final sparsity to prune to before a step; negative if the masks stay. */
double ramp_share(const Ramp *ramp, size_t step);
