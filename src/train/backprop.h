/* Runs a graph forwards and backwards on batches of one size. */
#pragma once

#include "ops/operator.h"

/* Floats in ONNX's order, and the gradient of the loss with respect to each. */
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

typedef struct Tape Tape;

typedef struct {
    Variable input;    /* it has gradients only if asked for */
    Variable *outputs; /* as in the setup */
    Variable output;   /* the first of them */
    /* The graph's own weights, which may be changed between steps. Constants such as Clip's bounds
     * are not among them: see docs/training.md. */
    Variable *parameters;
    Variable *statistics; /* batch normalisation's running ones, without gradients */
    size_t output_count, parameter_count, statistic_count;

    Pool pool;
    const Graph *graph;
    Tape *tape;
} Backprop;

/* The graph is sorted, has its weights loaded, and outlives the result. `workers` may be null. */
Backprop *backprop_create_part(Graph *graph, const BackpropSetup *setup, Workers *workers,
                               Error *error);

/* For a whole graph with one input and one output. The input's first axis is the batch. */
Backprop *backprop_create(Graph *graph, size_t batch, Workers *workers, Error *error);

/* The same for layers that follow others elsewhere, which need the input's gradients. */
Backprop *backprop_create_inner(Graph *graph, size_t batch, Error *error);
void backprop_free(Backprop *backprop);

/* From the input's values to the outputs'. It also zeroes the outputs' gradients. */
bool backprop_forward(Backprop *backprop, Error *error);

/* From the outputs' gradients, which it may change, to the parameters', which it overwrites. */
bool backprop_backward(Backprop *backprop, Error *error);

/* Null if that value of the graph is not trained. */
const Variable *backprop_find_parameter(const Backprop *backprop, int weight);
