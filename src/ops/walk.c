#include "ops/walk.h"

void walk_add_axis(Walk *walk, size_t size, Offsets strides) {
    if (size == 1)
        return;
    bool merges = walk->rank > 0;
    for (int t = 0; merges && t < WALK_TENSORS; t++)
        merges = walk->strides[walk->rank - 1].of[t] == strides.of[t] * (ptrdiff_t)size;
    if (merges)
        size *= walk->sizes[--walk->rank];
    walk->sizes[walk->rank] = size;
    walk->strides[walk->rank++] = strides;
}

size_t walk_run_count(const Walk *walk) {
    size_t count = 1;
    for (int axis = 0; axis < walk->rank - 1; axis++)
        count *= walk->sizes[axis];
    return count;
}

Offsets walk_run_start(const Walk *walk, size_t run) {
    Offsets start = {{0}};
    for (int axis = walk->rank - 2; axis >= 0; axis--) {
        size_t index = axis ? run % walk->sizes[axis] : run;
        for (int t = 0; t < WALK_TENSORS; t++)
            start.of[t] += (ptrdiff_t)index * walk->strides[axis].of[t];
        run = axis ? run / walk->sizes[axis] : 0;
    }
    return start;
}

static inline void copy_elements(char *to, const char *from, Offsets steps, size_t count,
                                 ptrdiff_t size) {
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)
        memcpy(to + i * steps.of[0] * size, from + i * steps.of[1] * size, (size_t)size);
}

void walk_copy(const Walk *walk, Range runs, void *to, const void *from, size_t element_size) {
    size_t length = walk_run_length(walk);
    ptrdiff_t size = (ptrdiff_t)element_size;
    Offsets steps = walk_steps(walk);
    for (size_t run = runs.begin; run < runs.end; run++) {
        Offsets start = walk_run_start(walk, run);
        char *target = (char *)to + start.of[0] * size;
        const char *source = (const char *)from + start.of[1] * size;
        if (steps.of[0] == 1 && steps.of[1] == 1)
            memcpy(target, source, length * element_size);
        else if (size == sizeof(float)) /* a constant size compiles to a plain move */
            copy_elements(target, source, steps, length, sizeof(float));
        else
            copy_elements(target, source, steps, length, size);
    }
}
