/* The layer that the engine inserts to copy a tensor into another layout. */
#pragma once

#include "ops/operator.h"

/* Its state is the input's Layout; the layer's own layout is the output's. */
extern const Operator op_reorder;

/* Estimated cycles. */
double reorder_cost(const Tensor *tensor, Layout from, Layout to);
