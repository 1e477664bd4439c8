/* Declares every operator of the table. */
#pragma once

#include "ops/operator.h"

#define OPERATOR(domain, type, symbol, types) extern const Operator symbol;
#include "ops/table.inc"
#undef OPERATOR
