/* The layer that the engine inserts to copy a tensor, or some rows of it, into any layout. */
#pragma once

#include "ops/rows.h"

/* Its state is a RowRanges; the layer's own layout is the output's. It copies the output's rows
 * from whichever inputs have them. */
extern const Operator op_reorder;

/* Estimated cycles. */
double reorder_cost(const Tensor *tensor, Layout from, Layout to);
