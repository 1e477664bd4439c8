/* Loads the weights that a model keeps in files beside it. */
#pragma once

#include "graph/graph.h"

/* Refuses a location that leads out of the model's folder. */
bool external_data_load(Graph *graph, const char *model_path, Error *error);

/* The size of the model's file, with that of its external weights. */
size_t external_data_model_bytes(const Graph *graph, const char *model_path);
