#include "graph/tensor.h"

#include <inttypes.h>

#include "base/sizes.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files and messages are little-endian");

static const struct {
    const char *name;
    size_t size;
} TYPES[] = {
    [CLEAVE_FLOAT32] = {"float32", 4},   [CLEAVE_UINT8] = {"uint8", 1},
    [CLEAVE_INT8] = {"int8", 1},         [CLEAVE_UINT16] = {"uint16", 2},
    [CLEAVE_INT16] = {"int16", 2},       [CLEAVE_INT32] = {"int32", 4},
    [CLEAVE_INT64] = {"int64", 8},       [CLEAVE_BOOL] = {"bool", 1},
    [CLEAVE_FLOAT16] = {"float16", 2},   [CLEAVE_FLOAT64] = {"float64", 8},
    [CLEAVE_UINT32] = {"uint32", 4},     [CLEAVE_UINT64] = {"uint64", 8},
    [CLEAVE_BFLOAT16] = {"bfloat16", 2},
};

size_t type_size(ElementType type) { return (size_t)type < COUNT_OF(TYPES) ? TYPES[type].size : 0; }

const char *type_name(ElementType type) {
    return type_size(type) ? TYPES[type].name : "an unsupported type";
}

ElementType type_from_name(const char *name) {
    for (size_t type = 0; type < COUNT_OF(TYPES); type++)
        if (TYPES[type].name && text_equal(TYPES[type].name, name))
            return (ElementType)type;
    return CLEAVE_UNDEFINED;
}

bool shape_make(Shape *shape, const int64_t *dims, size_t rank, Error *error) {
    if (rank > MAX_RANK)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "has %zu dimensions; the limit is %d", rank,
                    MAX_RANK);
    *shape = (Shape){.rank = (int)rank};
    for (size_t i = 0; i < rank; i++)
        shape->dims[i] = dims[i];
    return shape_check(shape, error);
}

bool shape_check(const Shape *shape, Error *error) {
    /* A zero counts as one, so that the product of any of the sizes is safe. */
    int64_t count = 1;
    for (int i = 0; i < shape->rank; i++) {
        int64_t size = shape->dims[i];
        if (size < 0)
            return INVALID(error, "has the negative size %" PRId64 " on axis %d", size, i);
        if (size > MAX_ELEMENTS / count)
            return FAIL(error, CLEAVE_ERROR_LIMIT,
                        "the shape %s is past the limit of %" PRId64 " elements",
                        shape_text(shape).text, MAX_ELEMENTS);
        count *= MAX(size, 1);
    }
    return true;
}

size_t shape_span(const Shape *shape, int begin, int end) {
    size_t count = 1;
    for (int i = begin; i < end; i++)
        count *= (size_t)shape->dims[i];
    return count;
}

bool shape_equal(const Shape *a, const Shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

bool shape_is_known(const Shape *shape) {
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] == UNKNOWN)
            return false;
    return shape->rank != UNKNOWN;
}

ShortText shape_text(const Shape *shape) {
    if (shape->rank <= 0)
        return shape->rank == 0 ? (ShortText){"scalar"} : (ShortText){"any shape"};
    ShortText result = {""};
    for (int i = 0; i < shape->rank; i++) {
        const char *times = i ? "x" : "";
        if (shape->dims[i] == UNKNOWN)
            text_append(result.text, sizeof result.text, "%s?", times);
        else
            text_append(result.text, sizeof result.text, "%s%" PRId64, times, shape->dims[i]);
    }
    return result;
}
