/* Parts of a graph, and cutting a graph into them. */
#pragma once

#include "graph/graph.h"

/* The work that turns `inputs` into `outputs`. Any value can be either. */
typedef struct {
    IdList inputs, outputs;
    IdList nodes;   /* in running order */
    IdList weights; /* every one that the nodes or outputs name */
} Part;

/* Finds the nodes and weights, and fails if the outputs need an input that is not given. */
bool part_trace(Part *part, const Graph *graph, IdList inputs, IdList outputs, Pool *pool,
                Error *error);

/* One flag for each value: whether it depends on the part's inputs. Nodes that only transform
 * weights belong to no one side of a cut: each side that needs them repeats them. */
bool *part_find_variables(const Part *part, const Graph *graph, Pool *pool, Error *error);

/* One list for each value: the part's nodes that read it, once for each time that they do. */
IdList *part_find_readers(const Part *part, const Graph *graph, Pool *pool, Error *error);

/* One count for each value: how often the part's nodes and outputs name it. */
size_t *part_count_uses(const Part *part, const Graph *graph, Pool *pool, Error *error);

/* Reads each "a,b,c" into a frontier: the values that a cut names. */
IdList *cuts_parse(const Graph *graph, const char *const *cuts, size_t count, Pool *pool,
                   Error *error);

/* A division of a part. A piece reads what any earlier piece made, and may have no nodes. */
typedef struct {
    Part *pieces;
    size_t count;
} Division;

/* The piece of each node, when cutting as part_cut does. */
size_t *part_assign(const Part *whole, const Graph *graph, const IdList *frontiers,
                    size_t frontier_count, Pool *pool, Error *error);

/* Cuts at each frontier in turn: what its tensors need runs before it. */
bool part_cut(Division *division, const Part *whole, const Graph *graph, const IdList *frontiers,
              size_t frontier_count, Pool *pool, Error *error);

/* Divides by `piece_of`, which has an entry for each node of the graph and never decreases from a
 * node to those that read it. */
bool part_divide(Division *division, const Part *whole, const Graph *graph, const size_t *piece_of,
                 size_t piece_count, Pool *pool, Error *error);

/* The inputs of a node's subgraph as a part: its own, and the captures that are not `is_fixed`. */
bool body_inputs(IdList *inputs, const Node *node, const Body *body, const bool *is_fixed,
                 Pool *pool, Error *error);
