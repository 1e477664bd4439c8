/* Reading and checking a layer's inputs and attributes, for the operators' shape rules. */
#pragma once

#include "ops/operator.h"

typedef struct {
    int64_t items[2 * MAX_RANK];
    size_t count;
    bool is_given;
} Integers;

/* Every input that is present must be float32. */
bool expect_floats(const Layer *layer, Error *error);

/* For operators whose result on no elements would not be empty. */
bool expect_elements(const Tensor *tensor, Error *error);

bool read_attribute_integers(Integers *list, const Layer *layer, const char *name, Error *error);

/* A list that older opsets give as an attribute, and newer ones as an input. */
bool read_integers(Integers *list, const Layer *layer, const char *attribute, size_t input,
                   Error *error);

/* Turns an axis that may count from the end into one from 0 to rank - 1. */
bool read_axis(int *axis, int64_t given, int rank, Error *error);

/* The same for each item, in place. `mask` gets a bit for each; a repeated axis is an error. */
bool read_axes(Integers *axes, int rank, unsigned *mask, Error *error);

/* NumPy's broadcasting. */
bool broadcast_shapes(Shape *result, const Shape *a, const Shape *b, Error *error);

/* The size of `shape` along `axis` of a broadcast result of `rank`. */
int64_t broadcast_size(const Shape *shape, int rank, int axis);

/* Elements between neighbours along that axis: 0 where the shape is repeated. */
ptrdiff_t broadcast_stride(const Shape *shape, int rank, int axis);

/* The first output gets the first input's type, and this shape. */
bool set_output_shape(Layer *layer, const Shape *shape);
