/* Reductions over any axes, for any type. */
#pragma once

#include "ops/arguments.h"

/* The variant is one of these, and OVER_PIXELS for a global pool. */
enum {
    REDUCE_SUM,
    REDUCE_MEAN,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_PRODUCT,
    REDUCE_L1,
    REDUCE_L2,
    REDUCE_LP,
    REDUCE_SUM_SQUARE,
    REDUCE_LOG_SUM,
    REDUCE_LOG_SUM_EXP,
    OVER_PIXELS = 1 << 8,
};

static inline unsigned spatial_axes(int rank) { return ((1U << rank) - 1) & ~3U; }

/* Sets a bit in `axes` for each that is reduced, and the output's shape. */
bool reduction_infer(unsigned *axes, Layer *layer, Error *error);

extern const Operator op_general_reduction;
