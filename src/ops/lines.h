/* Operators that turn each line along an axis into another, for any type. */
#pragma once

#include "ops/arguments.h"

enum {
    LINE_SOFTMAX,
    LINE_LOG_SOFTMAX,
    LINE_HARDMAX,
    LINE_UNIT_LENGTH,
    LINE_SUMS,
    LINE_PRODUCTS,
    LINE_LOG_SUMS,
};

/* For a state that starts with Lines. */
bool infer_softmax(Layer *layer, Error *error);
extern const Operator op_general_softmax;

/* In place, for the first three kinds. */
void take_softmax(Number *line, size_t length, int kind);
