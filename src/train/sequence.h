/* Builds a network to be trained, one layer after another. */
#pragma once

#include "base/random.h"
#include "graph/graph.h"

/* Makes a zeroed graph one whose output is its input, a batch of rows. */
bool sequence_start(Graph *graph, size_t width, Error *error);

/* Appends a node of a static `type` that reads the output, and then `others`. */
bool sequence_add(Graph *graph, const char *type, IdList others, Error *error);

/* A weight that is uniform between -bound and bound; NONE on failure. */
int sequence_add_weight(Graph *graph, Shape shape, double bound, Random *random, Error *error);

/* Appends a Gemm with an inputs x outputs matrix and a bias, initialised after Glorot. */
bool sequence_add_dense(Graph *graph, size_t inputs, size_t outputs, Random *random, Error *error);
