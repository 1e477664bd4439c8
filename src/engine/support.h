/* Whether Cleave can run a graph, as far as that is known before any input. */
#pragma once

#include "graph/graph.h"

/* The error lists every unsupported operator at once, those in subgraphs too. */
bool support_check(const Graph *graph, Error *error);
