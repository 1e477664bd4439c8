#include "ops/walk.h"

#include "ops/arguments.h"
#include "ops/running.h"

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
    Offsets start = {{}};
    for (int axis = walk->rank - 2; axis >= 0; axis--) {
        size_t index = axis ? run % walk->sizes[axis] : run;
        for (int t = 0; t < WALK_TENSORS; t++)
            start.of[t] += (ptrdiff_t)index * walk->strides[axis].of[t];
        run = axis ? run / walk->sizes[axis] : 0;
    }
    return start;
}

Offsets walk_element(const Walk *walk, size_t index) {
    size_t length = walk_run_length(walk);
    Offsets at = walk_run_start(walk, index / length), steps = walk_steps(walk);
    for (int t = 0; t < WALK_TENSORS; t++)
        at.of[t] += (ptrdiff_t)(index % length) * steps.of[t];
    return at;
}

Walk walk_broadcast(const Shape *whole, const Shape *const shapes[WALK_TENSORS]) {
    Walk walk = {};
    for (int axis = 0; axis < whole->rank; axis++) {
        Offsets strides;
        for (int t = 0; t < WALK_TENSORS; t++)
            strides.of[t] = shapes[t] ? broadcast_stride(shapes[t], whole->rank, axis) : 0;
        walk_add_axis(&walk, (size_t)whole->dims[axis], strides);
    }
    return walk;
}

/* The two innermost axes are copied as a matrix, in bands of rows. */
typedef struct {
    Walk outer; /* whose runs are the matrices' rows */
    size_t columns, band_rows, size;
    Offsets across;
    char *to;
    const char *from;
} Copy;

/* A constant size compiles to a plain move, and a constant step lets the compiler use vectors. */
static inline void copy_elements(char *restrict to, const char *restrict from, ptrdiff_t to_step,
                                 ptrdiff_t from_step, size_t count, ptrdiff_t size) {
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)
        memcpy(to + i * to_step * size, from + i * from_step * size, (size_t)size);
}

static void copy_row(char *to, const char *from, Offsets steps, size_t count, ptrdiff_t size) {
    if (steps.of[0] == 1 && steps.of[1] == 1)
        memcpy(to, from, count * (size_t)size);
    else if (size == 4 && steps.of[0] == 1 && steps.of[1] == 0)
        copy_elements(to, from, 1, 0, count, 4);
    else if (size == 4 && steps.of[0] == 1 && steps.of[1] == 2)
        copy_elements(to, from, 1, 2, count, 4);
    else if (size == 4)
        copy_elements(to, from, steps.of[0], steps.of[1], count, 4);
    else if (size == 1)
        copy_elements(to, from, steps.of[0], steps.of[1], count, 1);
    else
        copy_elements(to, from, steps.of[0], steps.of[1], count, size);
}

static void copy_bands(const Run *run, Range bands, float *) {
    const Copy *copy = run->job;
    size_t rows = walk_run_length(&copy->outer), each = divide_up(rows, copy->band_rows);
    Offsets down = walk_steps(&copy->outer), across = copy->across;
    ptrdiff_t size = (ptrdiff_t)copy->size;
    for (size_t band = bands.begin; band < bands.end; band++) {
        Offsets start = walk_run_start(&copy->outer, band / each);
        size_t first = band % each * copy->band_rows, count = MIN(rows - first, copy->band_rows);
        char *to = copy->to + (start.of[0] + (ptrdiff_t)first * down.of[0]) * size;
        const char *from = copy->from + (start.of[1] + (ptrdiff_t)first * down.of[1]) * size;
        if (size == sizeof(float) && down.of[1] == 1 && across.of[0] == 1 && across.of[1] > 1)
            run->layer->machine->kernels->transpose((const float *)from, (size_t)across.of[1],
                                                    copy->columns, count, (float *)to,
                                                    (size_t)down.of[0]);
        else
            for (ptrdiff_t row = 0; row < (ptrdiff_t)count; row++)
                copy_row(to + row * down.of[0] * size, from + row * down.of[1] * size, across,
                         copy->columns, size);
    }
}

void walk_copy_all(const Run *run, const Walk *walk, void *to, const void *from,
                   size_t element_size) {
    enum { BAND_ELEMENTS = 8192, FEWEST_ROWS = 32 };
    Copy copy = {*walk, walk_run_length(walk), 0, element_size, walk_steps(walk), to, from};
    Walk *outer = &copy.outer;
    outer->rank = MAX(walk->rank - 1, 0);
    if (copy.columns == 0 || walk_run_count(walk) == 0)
        return;
    /* The axis along which the input runs goes next to the one along which the output does. */
    for (int axis = 0, last = outer->rank - 1; copy.across.of[1] != 1 && axis < last; axis++)
        if (walk->strides[axis].of[1] == 1 && outer->strides[last].of[1] != 1) {
            outer->sizes[axis] = walk->sizes[last], outer->strides[axis] = walk->strides[last];
            outer->sizes[last] = walk->sizes[axis], outer->strides[last] = walk->strides[axis];
        }
    copy.band_rows = round_up(divide_up(BAND_ELEMENTS, copy.columns), FEWEST_ROWS);
    size_t rows = walk_run_length(outer);
    Run copying = *run;
    copying.job = &copy;
    run_in_parallel(&copying, copy_bands, walk_run_count(outer) * divide_up(rows, copy.band_rows),
                    MIN(rows, copy.band_rows) * copy.columns / 2 + 20);
}
