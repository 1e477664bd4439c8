/* Which layers and tensors of a graph to quantise. */
#pragma once

#include "graph/part.h"
#include "prune/subject.h"

typedef enum {
    KEPT_FLOAT,
    FOR_PRODUCTS, /* a transformer's other readers need its precision, and cost little */
    FOR_ALL,      /* an image: as bytes, it is a quarter as much to move */
} Treatment;

typedef struct {
    IdList layers;         /* the Conv, Gemm and MatMul nodes */
    bool *is_layer;        /* for each node */
    Treatment *treatments; /* for each value */
    int *range_of;         /* for each value that is treated: the one whose range it takes */
    IdList measured;       /* those that take their own */
} Selection;

bool selection_make(Selection *selection, const Graph *graph, const Part *whole,
                    NamePatterns excluded, Pool *pool, Error *error);
