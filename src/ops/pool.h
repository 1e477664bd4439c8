/* Pooling of any type, over up to three axes. pool.c has the fast forms. */
#pragma once

#include "ops/operator.h"

enum { POOL_MAX, POOL_AVERAGE, POOL_LP };

extern const Operator op_general_pool;
