/* What an operator provides to be trained: one function, and one row in gradient_table.c. */
#pragma once

#include "ops/operator.h"

/* The gradients of the loss around one layer. Each is laid out as its tensor. */
typedef struct {
    const Run *forward; /* which has just run, and still has its inputs and outputs */
    const float *of_output;
    float **of_inputs; /* NULL for an input that needs none */
    Buffer *scratch;   /* shared by all layers */
} Backward;

/* Adds to the inputs' gradients, because a tensor may have several readers. */
typedef bool Gradient(const Backward *backward, Error *error);

Gradient gradient_of_activation, gradient_of_gemm;

/* NULL if the node cannot be trained through. */
Gradient *gradient_find(const Node *node);
