/* Runs a graph forwards and backwards on batches of one size. Nothing is fused and no memory is
 * reused, because gradients read what the forward pass computed. */
#pragma once

#include "train/gradient.h"

/* Floats, and the gradient of the loss with respect to each. */
typedef struct {
    float *values, *gradients;
    size_t count;
    int value; /* its id in the graph */
} Variable;

typedef struct {
    size_t batch;
    int input;      /* any float32 value of the graph */
    Shape example;  /* its shape for one example, with a first axis of 1 */
    IdList outputs; /* any values; only the nodes between the input and these run */
    /* BatchNormalization uses the batch's statistics, and moves its running ones. Else it is a
     * fixed affine with a trainable scale and bias. */
    bool updates_statistics;
} BackpropSetup;

typedef struct BackpropStep BackpropStep;

typedef struct {
    Variable input, output; /* the input has gradients only if asked for */
    Variable *outputs;
    Variable *parameters; /* the graph's own weights, but not settings such as Clip's bounds */
    size_t parameter_count;

    Pool pool;
    const Graph *graph;
    Machine machine;
    Tensor *tensors;   /* for each value */
    float **gradients; /* for each value; NULL if no parameter affects it */
    BackpropStep *steps;
    Buffer scratch;
} Backprop;

Backprop *backprop_create_part(Graph *graph, const BackpropSetup *setup, Workers *workers,
                               Error *error);

/* The graph is sorted, has its weights loaded, and outlives the result. It has one input and one
 * output, and the input's first axis is the batch. `workers` may be NULL. */
Backprop *backprop_create(Graph *graph, size_t batch, Workers *workers, Error *error);

/* The same for layers that follow others elsewhere, which need the input's gradients. */
Backprop *backprop_create_inner(Graph *graph, size_t batch, Error *error);
void backprop_free(Backprop *backprop);

/* From the input's values to the output's. It also zeroes every gradient. */
bool backprop_forward(Backprop *backprop, Error *error);

/* From the output's gradients to the parameters', once after each forward pass. */
bool backprop_backward(Backprop *backprop, Error *error);
