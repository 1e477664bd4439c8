/* Walks up to three strided tensors together, as runs along the innermost axis. */
#pragma once

#include "ops/operator.h"

enum { WALK_TENSORS = 3 };

typedef struct {
    ptrdiff_t of[WALK_TENSORS];
} Offsets;

/* Zeroed, it is one run of one element. */
typedef struct {
    int rank;
    size_t sizes[2 * MAX_RANK];
    Offsets strides[2 * MAX_RANK];
} Walk;

/* Adds the next axis inward, merged with the one before where all tensors allow. */
void walk_add_axis(Walk *walk, size_t size, Offsets strides);

size_t walk_run_count(const Walk *walk);
Offsets walk_run_start(const Walk *walk, size_t run);

static inline size_t walk_run_length(const Walk *walk) {
    return walk->rank ? walk->sizes[walk->rank - 1] : 1;
}

static inline Offsets walk_steps(const Walk *walk) {
    return walk->rank ? walk->strides[walk->rank - 1] : (Offsets){{}};
}

/* Where the tensors are at element `index` of the whole walk. */
Offsets walk_element(const Walk *walk, size_t index);

/* Over `whole`, for tensors that are broadcast to it. A shape may be null. */
Walk walk_broadcast(const Shape *whole, const Shape *const shapes[WALK_TENSORS]);

/* Copies from tensor 1 to tensor 0, on the run's threads. */
void walk_copy_all(const Run *run, const Walk *walk, void *to, const void *from,
                   size_t element_size);
