/* If, Loop and Scan. They have no functions here, because engine/control.c runs their subgraphs. */
#include "ops/operator.h"

#define CONTROL .optional_inputs = SIZE_MAX, .is_dynamic = true

const Operator op_if = {CONTROL};
const Operator op_loop = {CONTROL};
const Operator op_scan = {CONTROL};
