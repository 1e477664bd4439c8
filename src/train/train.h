/* Trains a graph's weights in place, on shuffled mini-batches. */
#pragma once

#include "train/loss.h"
#include "train/optimizer.h"

/* A row for each example, the size of the graph's input or output for a batch of one. */
typedef struct {
    size_t count;
    const float *inputs, *targets;
} Examples;

typedef struct {
    Loss *loss;
    OptimizerSettings optimizer;
    float rate; /* of the first step; it falls to zero along half a cosine */
    size_t batch, epochs;
    uint64_t seed;
} Training;

/* The graph is as backprop_create needs it. `workers` may be null. */
bool train_graph(Graph *graph, const Examples *examples, const Training *training, Workers *workers,
                 Error *error);
