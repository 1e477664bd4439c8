/* The engine's side of one layer's life. */
#pragma once

#include "ops/operator.h"

Machine machine_describe(const Kernels *kernels, const Workers *workers);

/* Sets the node's outputs in `tensors`, which has an entry for each value. `is_constant` has one
 * too, or is null if nothing is. The layer is zeroed but for its census. */
bool layer_infer(Layer *layer, const Graph *graph, const Node *node, Tensor *tensors,
                 const bool *is_constant, const Machine *machine, Pool *pool, Error *error);

/* The same with an operator that is not the table's, for a node of the same kind. */
bool layer_infer_as(Layer *layer, const Operator *op, const Graph *graph, const Node *node,
                    Tensor *tensors, const bool *is_constant, const Machine *machine, Pool *pool,
                    Error *error);

/* Adds to `total`, and fails past `most` unless that is 0. Call it before anything is computed,
 * because one layer cannot be interrupted. */
bool layer_count_operations(const Layer *layer, double *total, double most, Error *error);

bool layer_is_empty(const Layer *layer);

/* Scratch memory, in whole cache lines. The shared part also takes weights that are packed before
 * each run. */
size_t layer_thread_floats(const Layer *layer);
size_t layer_shared_floats(const Layer *layer);
void run_set_scratch(Run *run, float *shared, float *first_thread, size_t thread_stride);
bool run_layer(const Run *run, Error *error);

/* Runs outside any program, on the plain data that the layer's inputs and outputs point to. */
bool layer_run_alone(Layer *layer, Workers *workers, size_t memory_limit, Error *error);

/* The same, to be repeated with run_layer. The layer is neither empty nor a view. */
bool run_prepare_alone(Run *run, Layer *layer, Workers *workers, Pool *pool, Error *error);
