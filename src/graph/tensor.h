/* Element types, shapes and tensors in ONNX's row-major order. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum { MAX_RANK = 8, UNKNOWN = -1 };
#define MAX_ELEMENTS ((int64_t)1 << (sizeof(size_t) > 4 ? 30 : 26))

typedef cleave_type ElementType;

/* Only a model's declarations hold UNKNOWN, as a size or as the rank. */
typedef struct {
    int rank;
    int64_t dims[MAX_RANK];
} Shape;

typedef struct {
    ElementType type;
    Shape shape;
    void *data;
    /* Inside a program, 16-bit floats are held as float32. This is then the model's own type. */
    ElementType narrow_type;
    bool is_codes; /* bytes of a program's own, which take layouts as floats do */
} Tensor;

/* 0 for a type that Cleave cannot hold. */
size_t type_size(ElementType type);
const char *type_name(ElementType type);
ElementType type_from_name(const char *name);

static inline bool type_is_narrow(ElementType type) {
    return type == CLEAVE_FLOAT16 || type == CLEAVE_BFLOAT16;
}

static inline bool type_is_real(ElementType type) {
    return type == CLEAVE_FLOAT32 || type == CLEAVE_FLOAT64 || type_is_narrow(type);
}

static inline bool type_is_unsigned(ElementType type) {
    return type == CLEAVE_UINT8 || type == CLEAVE_UINT16 || type == CLEAVE_UINT32 ||
           type == CLEAVE_UINT64;
}

static inline ElementType declared_type(const Tensor *tensor) {
    return tensor->narrow_type ? tensor->narrow_type : tensor->type;
}

/* Checks sizes that come from outside. The functions below expect a checked shape. */
bool shape_make(Shape *shape, const int64_t *dims, size_t rank, Error *error);
bool shape_check(const Shape *shape, Error *error);

/* The product of the sizes from axis `begin` up to `end`. */
size_t shape_span(const Shape *shape, int begin, int end);
static inline size_t shape_count(const Shape *shape) { return shape_span(shape, 0, shape->rank); }
bool shape_equal(const Shape *a, const Shape *b);
bool shape_is_known(const Shape *shape);

/* "1x3x224x224", with "?" for an unknown size. */
ShortText shape_text(const Shape *shape);

static inline size_t tensor_bytes(const Tensor *tensor) {
    return shape_count(&tensor->shape) * type_size(tensor->type);
}

/* An element of an int32 or int64 tensor. */
static inline int64_t tensor_integer(const Tensor *tensor, size_t index) {
    return tensor->type == CLEAVE_INT32 ? ((const int32_t *)tensor->data)[index]
                                        : ((const int64_t *)tensor->data)[index];
}
