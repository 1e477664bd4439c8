/* Reading and checking a layer's inputs and attributes, for the operators' shape rules. */
#pragma once

#include "graph/number.h"
#include "ops/operator.h"

typedef struct {
    int64_t items[2 * MAX_RANK];
    size_t count;
    bool is_given;
} Integers;

/* Every input that is present must be float32. */
bool expect_floats(const Layer *layer, Error *error);

/* The inputs in `mask`, or all for ~0U, must have the type of input `model`. */
bool expect_type_of(const Layer *layer, size_t model, unsigned mask, Error *error);

/* int32 or int64, for tensor_integer. Null passes. */
bool expect_indices(const Tensor *tensor, Error *error);

/* Null passes. `what` names it in the error. */
bool expect_shape(const Tensor *tensor, const Shape *shape, const char *what, Error *error);
bool expect_count(const Tensor *tensor, size_t count, const char *what, Error *error);
bool expect_rank(const Tensor *tensor, int least, int most, Error *error);

/* For operators whose result on no elements would not be empty. */
bool expect_elements(const Tensor *tensor, Error *error);

bool read_attribute_integers(Integers *list, const Layer *layer, const char *name, Error *error);

/* A list that older opsets give as an attribute, and newer ones as an input. */
bool read_integers(Integers *list, const Layer *layer, const char *attribute, size_t input,
                   Error *error);

/* Leaves the number alone if the input is left out. Its data must be known. */
bool read_number(double *number, const Layer *layer, size_t input, const char *what, Error *error);
bool read_whole(int64_t *number, const Layer *layer, size_t input, const char *what, Error *error);

/* The index of a string attribute among `names`, which end with null. The first is the default. */
bool read_choice(int *choice, const Layer *layer, const char *attribute, const char *const *names,
                 Error *error);

bool read_type(ElementType *type, const Layer *layer, const char *attribute, ElementType fallback,
               Error *error);

/* Checks an index that may count from the end. */
bool read_index(size_t *index, int64_t given, int64_t size, Error *error);

/* Turns an axis that may count from the end into one from 0 to rank - 1. */
bool read_axis(int *axis, int64_t given, int rank, Error *error);

/* The same for each item, in place. `mask` gets a bit for each; a repeated axis is an error. */
bool read_axes(Integers *axes, int rank, unsigned *mask, Error *error);

/* NumPy's broadcasting. */
bool broadcast_shapes(Shape *result, const Shape *a, const Shape *b, Error *error);

/* Fails unless `shape` can be repeated to fill `whole`. */
bool expect_broadcast(const Shape *shape, const Shape *whole, const char *what, Error *error);

/* Which of the elements of `shape` goes with element `index` of the broadcast result. */
size_t broadcast_index(const Shape *shape, const Shape *whole, size_t index);

/* The size of `shape` along `axis` of a broadcast result of `rank`. */
int64_t broadcast_size(const Shape *shape, int rank, int axis);

/* Elements between neighbours along that axis: 0 where the shape is repeated. */
ptrdiff_t broadcast_stride(const Shape *shape, int rank, int axis);

/* The first output gets the first input's type, and this shape. */
bool set_output_shape(Layer *layer, const Shape *shape);

/* The same, from sizes that have not been checked. */
bool set_output_dims(Layer *layer, const int64_t *dims, size_t rank, Error *error);

/* A tensor as outer x length x inner: `outer * inner` lines along one axis. */
typedef struct {
    int axis;
    size_t outer, length, inner;
} Lines;

bool read_lines(Lines *lines, const Shape *shape, int64_t given, Error *error);

/* Line `index` of a tensor that has `length` elements along the axis. */
static inline Strand line_of(const Tensor *tensor, const Lines *lines, size_t length,
                             size_t index) {
    size_t first = index / lines->inner * length * lines->inner + index % lines->inner;
    return (Strand){tensor, (ptrdiff_t)first, (ptrdiff_t)lines->inner};
}
