#include "graph/onnx_weight.h"

#include <stdlib.h>

#include "base/sizes.h"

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
        source->raw_data = (ProtobufCBinaryData){0};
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
        uint64_t number = strtoull(entry->value, NULL, 10);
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

static bool read_weight(Graph *graph, Value *value, Onnx__Tensor *source, bool is_shared,
                        Error *error) {
    if (value->is_weight || value->producer != NONE)
        return INVALID(error, "is defined twice");
    value->is_weight = true;
    value->tensor.type = (ElementType)source->data_type;
    if (!shape_make(&value->tensor.shape, source->dims, source->n_dims, error))
        return false;
    /* Left without data, and refused later together with the model's other unsupported parts. */
    if (type_size(value->tensor.type) == 0)
        return true;
    return source->data_location == ONNX_DATA_IS_EXTERNAL
               ? read_location(graph, value, source, error)
               : read_data(&value->tensor, source, is_shared, error);
}

bool onnx_add_weight(Graph *graph, int id, Onnx__Tensor *source, bool is_shared, Error *error) {
    if (id == NONE)
        return INVALID(error, "a constant has the name of an input that is left out");
    return read_weight(graph, &graph->values[id], source, is_shared, error) ||
           FAIL_IN(error, "the weight '%s'", graph->values[id].name);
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
    return ok ? pool_copy(pool, &tensor, sizeof tensor, error) : NULL;
}
