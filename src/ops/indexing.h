/* How a tensor of indices, the second input, picks from the first: for gathering and scattering. */
#pragma once

#include "ops/arguments.h"
#include "ops/walk.h"

enum {
    BY_ELEMENTS, /* each index replaces its own position along one axis */
    BY_TUPLES,   /* each row of indices names a slice */
};

/* Each pick is `slice` elements, at an offset that `width` indices add to. */
typedef struct {
    size_t picks, slice, width;
    Walk bases;
    int64_t sizes[MAX_RANK];
    size_t strides[MAX_RANK];
} Indexing;

/* `picked` gets the shape of all picks together. */
bool indexing_infer(Indexing *indexing, Shape *picked, Layer *layer, int kind, Error *error);

/* Fails for an index out of range. */
bool indexing_locate(size_t *offset, const Indexing *indexing, const Tensor *indices, size_t pick,
                     Error *error);
