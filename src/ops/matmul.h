/* The shape rule that Gemm, MatMul and their quantised forms share. */
#pragma once

#include "ops/arguments.h"

/* A stack of products of rows x depth by depth x columns. */
typedef struct {
    size_t rows, depth, columns;
    Shape stack, a_stack, b_stack;
    bool transposes_a, transposes_b;
    float alpha, beta; /* beta is 0 without a C */
} Product;

/* A is the first input, and B is input `b_input`. `c` may be null. It sets the output's shape. */
bool product_infer(Product *product, Layer *layer, size_t b_input, const Tensor *c, Error *error);

/* For float64 and integers. */
extern const Operator op_general_product;
