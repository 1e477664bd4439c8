/* One node's neurons, as a graph on the training engine. Each computes
 * squash(weights . inputs - threshold). */
#pragma once

#include "fog/state.h"
#include "train/optimizer.h"

/* Zeroed, it can be freed. It must not move once it is started. */
typedef struct {
    Graph graph;
    Backprop *backprop;
    Optimizer optimizer;
    Squash squash;
    /* A row for each sample of the batch. The residuals are the loss's gradients. */
    float *inputs, *outputs, *input_residuals, *output_residuals;
} Neurons;

/* With a copy of the state's weights, and of its optimiser's averages. */
bool neurons_start(Neurons *neurons, const NodeState *state, Squash squash, size_t batch,
                   const TrainingSettings *training, Error *error);
void neurons_free(Neurons *neurons);

bool neurons_forward(Neurons *neurons, Error *error);

/* Finds the inputs' residuals with the present weights, and then updates those. */
bool neurons_learn(Neurons *neurons, float rate, Error *error);

/* Copies the weights and the averages back. */
void neurons_save(const Neurons *neurons, NodeState *state);

/* ONNX's name for each squash. */
extern const char *const SQUASH_OPERATORS[3];

/* Adds a copy of the floats to a sequence, as a weight; NONE on failure. */
int sequence_add_floats(Graph *graph, Shape shape, const float *floats, Error *error);

/* Appends the Gemm for `count` rows of weights and their thresholds to a sequence. */
bool sequence_add_neurons(Graph *graph, const float *weights, const float *thresholds,
                          size_t inputs, size_t count, float gain, Error *error);
