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

/* The offsets of some picks in a row. Zeroed, it is before the first. */
typedef struct {
    Range picks;
    size_t offsets[NUMBER_BLOCK];
} Located;

/* Moves on to the next picks, of which there must be one. Fails for an index out of range. */
bool indexing_locate(Located *located, const Indexing *indexing, const Tensor *indices,
                     Error *error);

/* A slice is often one float, which should not take a call. */
static inline void copy_slice(void *to, const void *from, size_t bytes) {
    if (bytes == sizeof(float))
        memcpy(to, from, sizeof(float));
    else
        memcpy(to, from, bytes);
}
