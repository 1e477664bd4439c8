/* Functions of two or more tensors of any type, element by element, with broadcasting. */
#pragma once

#include "ops/arguments.h"

typedef enum {
    BINARY_ADD = ARITHMETIC_ADD,
    BINARY_SUB = ARITHMETIC_SUB,
    BINARY_MUL = ARITHMETIC_MUL,
    BINARY_DIV = ARITHMETIC_DIV,
    BINARY_MIN = ARITHMETIC_MIN,
    BINARY_MAX = ARITHMETIC_MAX,
    BINARY_PRELU = ARITHMETIC_PRELU,
    BINARY_POW,
    BINARY_MOD,     /* with the divisor's sign */
    BINARY_FMOD,    /* with the dividend's */
    BINARY_LOG_ADD, /* log(e^a + e^b) */
    BINARY_AND,
    BINARY_OR,
    BINARY_XOR,
    BINARY_SHIFT_LEFT,
    BINARY_SHIFT_RIGHT,
    BINARY_MEAN, /* these two are made of the others */
    BINARY_CLIP,
    BINARY_EQUAL, /* the rest give bools */
    BINARY_LESS,
    BINARY_LESS_OR_EQUAL,
    BINARY_GREATER,
    BINARY_GREATER_OR_EQUAL,
} Binary;

/* Both are reals if `type` is. An integer divided by zero is zero. */
Number binary_at(Binary kind, ElementType type, Number a, Number b);

/* Its variant is a Binary. */
extern const Operator op_binary;
bool infer_binary(Layer *layer, Error *error);
