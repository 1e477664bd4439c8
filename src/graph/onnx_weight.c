#include "graph/onnx_weight.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "graph/number.h"

typedef struct {
    const void *items;
    size_t count, item_size;
} TypedField;

/* Narrow types are stored widened, one element in each item. */
static TypedField typed_field(const Onnx__Tensor *source) {
    switch (source->data_type) {
    case CLEAVE_FLOAT32: return (TypedField){source->float_data, source->n_float_data, 4};
    case CLEAVE_FLOAT64: return (TypedField){source->double_data, source->n_double_data, 8};
    case CLEAVE_INT64: return (TypedField){source->int64_data, source->n_int64_data, 8};
    case CLEAVE_UINT32:
    case CLEAVE_UINT64: return (TypedField){source->uint64_data, source->n_uint64_data, 8};
    default: return (TypedField){source->int32_data, source->n_int32_data, 4};
    }
}

static bool read_data(Tensor *tensor, Onnx__Tensor *source, bool is_shared, Error *error) {
    size_t size = type_size(tensor->type), bytes = tensor_bytes(tensor);
    TypedField field = typed_field(source);
    size_t stored = source->raw_data.len ? source->raw_data.len : field.count * size;
    if (stored != bytes)
        return INVALID(error, "holds %zu bytes, but %s %s takes %zu", stored,
                       type_name(tensor->type), shape_text(&tensor->shape).text, bytes);
    if (source->raw_data.len && !is_shared) {
        tensor->data = source->raw_data.data;
        source->raw_data = (ProtobufCBinaryData){};
        return true;
    }
    if (!(tensor->data = memory_aligned(bytes, error)))
        return false;
    if (source->raw_data.len)
        field = (TypedField){source->raw_data.data, bytes / size, size};
    for (size_t i = 0; i < field.count; i++)
        memcpy((char *)tensor->data + i * size, (const char *)field.items + i * field.item_size,
               size);
    return true;
}

static bool read_location(Graph *graph, Value *value, const Onnx__Tensor *source, Error *error) {
    for (size_t i = 0; i < source->n_external_data; i++) {
        const Onnx__Entry *entry = source->external_data[i];
        uint64_t number = strtoull(entry->value, nullptr, 10);
        if (text_equal(entry->key, "offset"))
            value->offset = number;
        if (text_equal(entry->key, "length") && number != tensor_bytes(&value->tensor))
            return INVALID(error, "its external data has the wrong length, %s", entry->value);
        if (text_equal(entry->key, "location") &&
            !(value->location = pool_text(&graph->pool, entry->value, error)))
            return false;
    }
    return value->location || INVALID(error, "its external data has no location");
}

static bool name_the_weight(const Value *weight, Error *error) {
    return FAIL_IN(error, "the weight '%s'", weight->name);
}

static bool declare_weight(Graph *graph, int id, int32_t type, const int64_t *dims, size_t rank,
                           Error *error) {
    if (id == NONE)
        return INVALID(error, "a constant has the name of an input that is left out");
    Value *value = &graph->values[id];
    if (value->is_weight || value->producer != NONE)
        return INVALID(error, "is defined twice") || name_the_weight(value, error);
    value->is_weight = true;
    value->tensor.type = (ElementType)type;
    return shape_make(&value->tensor.shape, dims, rank, error) || name_the_weight(value, error);
}

bool onnx_add_weight(Graph *graph, int id, Onnx__Tensor *source, bool is_shared, Error *error) {
    if (!declare_weight(graph, id, source->data_type, source->dims, source->n_dims, error))
        return false;
    Value *value = &graph->values[id];
    /* Left without data, and refused later together with the model's other unsupported parts. */
    if (type_size(value->tensor.type) == 0)
        return true;
    return (source->data_location == ONNX_DATA_IS_EXTERNAL
                ? read_location(graph, value, source, error)
                : read_data(&value->tensor, source, is_shared, error)) ||
           name_the_weight(value, error);
}

bool onnx_add_constant(Graph *graph, int id, Onnx__Attribute *value, bool is_shared, Error *error) {
    Onnx__Tensor numbers = ONNX__TENSOR__INIT;
    bool is_list = value->type == ATTRIBUTE_FLOATS || value->type == ATTRIBUTE_INTS;
    if (value->type == ATTRIBUTE_FLOAT || value->type == ATTRIBUTE_FLOATS) {
        numbers.data_type = CLEAVE_FLOAT32;
        numbers.float_data = is_list ? value->floats : &value->f;
        numbers.n_float_data = is_list ? value->n_floats : 1;
    } else if (value->type == ATTRIBUTE_INT || value->type == ATTRIBUTE_INTS) {
        numbers.data_type = CLEAVE_INT64;
        numbers.int64_data = is_list ? value->ints : &value->i;
        numbers.n_int64_data = is_list ? value->n_ints : 1;
    }
    int64_t length = (int64_t)MAX(numbers.n_float_data, numbers.n_int64_data);
    numbers.dims = &length;
    numbers.n_dims = is_list;
    return onnx_add_weight(graph, id, value->t ? value->t : &numbers, is_shared, error);
}

const Tensor *onnx_read_tensor(Onnx__Tensor *source, Pool *pool, Error *error) {
    Tensor tensor = {source ? (ElementType)source->data_type : CLEAVE_UNDEFINED};
    bool ok = !source || !type_size(tensor.type) ||
              (shape_make(&tensor.shape, source->dims, source->n_dims, error) &&
               read_data(&tensor, source, true, error));
    void *data = tensor.data;
    ok = ok && (!data || (tensor.data = pool_copy(pool, data, tensor_bytes(&tensor), error)));
    free(data);
    return ok ? pool_copy(pool, &tensor, sizeof tensor, error) : nullptr;
}

bool onnx_declare_sparse_weight(Graph *graph, int id, const Onnx__SparseTensor *source,
                                Error *error) {
    return declare_weight(graph, id, source->values ? source->values->data_type : CLEAVE_UNDEFINED,
                          source->dims, source->n_dims, error);
}

/* One left out is an empty list. */
static const Tensor *read_list(Onnx__Tensor *source, const char *role, Pool *pool, Error *error) {
    static const Tensor EMPTY = {CLEAVE_INT64, {1}};
    if (!source)
        return &EMPTY;
    const Tensor *list = nullptr;
    if (source->data_location == ONNX_DATA_IS_EXTERNAL)
        error_set(error, CLEAVE_ERROR_UNSUPPORTED, "cannot be external data");
    else
        list = onnx_read_tensor(source, pool, error);
    if (!list)
        error_prefix(error, "its sparse %s", role);
    return list;
}

/* ONNX asks for int64, but ONNX Runtime writes the narrowest type that fits. */
static bool is_index_type(ElementType type) {
    return type == CLEAVE_INT64 || type == CLEAVE_INT32 || type == CLEAVE_INT16 ||
           type == CLEAVE_INT8;
}

/* `space` has one axis if an index counts elements, and is the weight's shape if it is a row of
 * coordinates. */
static bool read_position(int64_t *position, const Tensor *indices, size_t row, const Shape *space,
                          Error *error) {
    Number coordinates[MAX_RANK];
    numbers_load(coordinates, false, (Strand){indices, (ptrdiff_t)row * space->rank, 1},
                 (size_t)space->rank);
    *position = 0;
    for (int axis = 0; axis < space->rank; axis++) {
        int64_t at = coordinates[axis].integer;
        if (at < 0 || at >= space->dims[axis])
            return INVALID(error,
                           "its sparse index %" PRId64 " is out of range for a size of %" PRId64,
                           at, space->dims[axis]);
        *position = *position * space->dims[axis] + at;
    }
    return true;
}

static bool scatter(Tensor *dense, const Tensor *values, const Tensor *indices, Error *error) {
    int64_t count = values->shape.dims[0];
    bool is_flat = shape_equal(&indices->shape, &(Shape){1, {count}});
    if (values->shape.rank != 1 || !is_index_type(indices->type) ||
        !(is_flat || shape_equal(&indices->shape, &(Shape){2, {count, dense->shape.rank}})))
        return INVALID(error,
                       "its sparse values, of shape %s, do not go with %s indices of shape %s",
                       shape_text(&values->shape).text, type_name(indices->type),
                       shape_text(&indices->shape).text);
    if (!(dense->data = memory_aligned(tensor_bytes(dense), error)))
        return false;
    memset(dense->data, 0, tensor_bytes(dense));
    Shape space = is_flat ? (Shape){1, {(int64_t)shape_count(&dense->shape)}} : dense->shape;
    size_t size = type_size(dense->type);
    for (int64_t i = 0, position, last = -1; i < count; i++, last = position) {
        if (!read_position(&position, indices, (size_t)i, &space, error))
            return false;
        if (position <= last)
            return INVALID(error, "its sparse indices are not in ascending order");
        memcpy((char *)dense->data + (size_t)position * size,
               (const char *)values->data + (size_t)i * size, size);
    }
    return true;
}

bool onnx_fill_sparse_weight(Value *weight, const Onnx__SparseTensor *source, Error *error) {
    if (type_size(weight->tensor.type) == 0)
        return UNSUPPORTED(error,
                           "its sparse values are missing, or of a type that Cleave cannot hold") ||
               name_the_weight(weight, error);
    Pool pool = {};
    const Tensor *values = read_list(source->values, "values", &pool, error);
    const Tensor *indices = values ? read_list(source->indices, "indices", &pool, error) : nullptr;
    bool ok = indices && scatter(&weight->tensor, values, indices, error);
    pool_free(&pool);
    return ok || name_the_weight(weight, error);
}
