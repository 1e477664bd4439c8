#include "graph/onnx_store.h"

#include <stdlib.h>

#include "base/sizes.h"
#include "graph/number.h"
#include "graph/onnx_weight.h"

enum { FIRST_OPSET_WITH_SPARSE_CONSTANTS = 11, SPARSE_HEADER_BYTES = 64 };

/* Everything here is from malloc, as protobuf-c frees it together with what it unpacked. */
static void *duplicate(const void *data, size_t bytes, Error *error) {
    void *copy = memory_aligned(bytes, error);
    return copy ? memcpy(copy, data, bytes) : nullptr;
}

static void *new_message(const ProtobufCMessageDescriptor *type, Error *error) {
    void *message = memory_aligned(type->sizeof_message, error);
    if (message)
        protobuf_c_message_init(type, message);
    return message;
}

/* Keeps the name, the doc string and the metadata. */
static void clear_contents(Onnx__Tensor *stored) {
    Onnx__Tensor old = *stored;
    onnx__tensor__init(stored);
    stored->base = old.base;
    stored->name = old.name;
    for (size_t i = 0; i < old.n_external_data; i++)
        protobuf_c_message_free_unpacked(&old.external_data[i]->base, nullptr);
    void *blocks[] = {old.dims,        old.float_data,  old.int32_data,    old.int64_data,
                      old.double_data, old.uint64_data, old.raw_data.data, old.external_data};
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        free(blocks[i]);
}

/* Leaves the raw data to be filled. */
static bool make_room(Onnx__Tensor *stored, const Tensor *like, Error *error) {
    clear_contents(stored);
    stored->has_data_type = stored->has_raw_data = true;
    stored->data_type = (int32_t)like->type;
    stored->n_dims = (size_t)like->shape.rank;
    stored->raw_data.len = tensor_bytes(like);
    return (stored->dims = duplicate(like->shape.dims, sizeof like->shape.dims, error)) &&
           (stored->raw_data.data = memory_aligned(stored->raw_data.len, error));
}

static bool store_dense(Onnx__Tensor *stored, const Tensor *tensor, Error *error) {
    if (!make_room(stored, tensor, error))
        return false;
    memcpy(stored->raw_data.data, tensor->data, stored->raw_data.len);
    return true;
}

/* Only counts them, without `values`. */
static size_t gather_nonzeros(const Tensor *tensor, uint8_t *values, int64_t *indices) {
    size_t size = type_size(tensor->type), count = shape_count(&tensor->shape), found = 0;
    for (size_t i = 0; i < count; i++) {
        if (tensor_real(tensor, i) == 0)
            continue;
        if (values) {
            memcpy(values + found * size, (const uint8_t *)tensor->data + i * size, size);
            indices[found] = (int64_t)i;
        }
        found++;
    }
    return found;
}

static bool store_sparse(WeightUpdate *update, Onnx__SparseTensor *stored, const Tensor *tensor,
                         Error *error) {
    update->has_stored_sparse = true;
    Shape list = {1, {(int64_t)gather_nonzeros(tensor, nullptr, nullptr)}};
    free(stored->dims);
    stored->n_dims = (size_t)tensor->shape.rank;
    if (!(stored->dims = duplicate(tensor->shape.dims, sizeof tensor->shape.dims, error)) ||
        !(stored->indices || (stored->indices = new_message(&onnx__tensor__descriptor, error))) ||
        !make_room(stored->values, &(Tensor){tensor->type, list}, error) ||
        !make_room(stored->indices, &(Tensor){CLEAVE_INT64, list}, error))
        return false;
    gather_nonzeros(tensor, stored->values->raw_data.data,
                    (int64_t *)stored->indices->raw_data.data);
    return true;
}

/* Integers stay dense, because other programs read shapes and axes from them. */
static bool should_be_sparse(const WeightUpdate *update, const Tensor *tensor) {
    if (!update->prefers_sparse || !type_is_real(tensor->type))
        return false;
    uint64_t nonzeros = gather_nonzeros(tensor, nullptr, nullptr);
    return SPARSE_HEADER_BYTES + nonzeros * (type_size(tensor->type) + sizeof(int64_t)) <
           tensor_bytes(tensor);
}

/* Gives null for a type that Cleave cannot hold, which stays as it is stored. */
static bool find_newer(const Tensor **tensor, const WeightUpdate *update, const Scope *scope,
                       int id, Error *error) {
    Value *read = &scope->graph->values[id];
    const Value *newer =
        (size_t)id < update->newer->value_count ? &update->newer->values[id] : nullptr;
    if (!newer || !text_equal(newer->name, read->name) || newer->tensor.type != read->tensor.type ||
        !shape_equal(&newer->tensor.shape, &read->tensor.shape))
        return INVALID(error, "has changed since it was read, at the weight '%s'", read->name);
    free(read->tensor.data);
    read->tensor.data = nullptr;
    *tensor = type_size(newer->tensor.type) ? &newer->tensor : nullptr;
    return !*tensor || newer->tensor.data ||
           FAIL(error, CLEAVE_ERROR_USAGE, "the weight '%s' is no longer in memory", read->name);
}

/* Both lists get room for all, so that a weight can move from one to the other. */
static bool widen_lists(Onnx__Graph *graph, Error *error) {
    size_t room = (graph->n_initializer + graph->n_sparse_initializer + 1) * sizeof(void *);
    void *dense = realloc(graph->initializer, room);
    if (dense)
        graph->initializer = dense;
    void *sparse = realloc(graph->sparse_initializer, room);
    if (sparse)
        graph->sparse_initializer = sparse;
    return (dense && sparse) || OUT_OF_MEMORY(error);
}

static bool store_initializer(WeightUpdate *update, const Scope *scope, Onnx__Graph *graph,
                              Onnx__Tensor **stored, Error *error) {
    int id;
    const Tensor *tensor;
    if (!scope_find(&id, scope, (*stored)->name, error) ||
        !find_newer(&tensor, update, scope, id, error))
        return false;
    if (!tensor || !should_be_sparse(update, tensor))
        return !tensor || store_dense(*stored, tensor, error);
    Onnx__SparseTensor *sparse = new_message(&onnx__sparse_tensor__descriptor, error);
    if (!sparse)
        return false;
    graph->sparse_initializer[graph->n_sparse_initializer++] = sparse;
    sparse->values = *stored;
    *stored = nullptr;
    return store_sparse(update, sparse, tensor, error);
}

bool onnx_store_initializers(WeightUpdate *update, const Scope *scope, Onnx__Graph *source,
                             Error *error) {
    if (!widen_lists(source, error))
        return false;
    for (size_t i = 0; i < source->n_sparse_initializer; i++) {
        Onnx__SparseTensor *sparse = source->sparse_initializer[i];
        source->initializer[source->n_initializer++] = sparse->values;
        sparse->values = nullptr;
        protobuf_c_message_free_unpacked(&sparse->base, nullptr);
    }
    source->n_sparse_initializer = 0;
    bool ok = true;
    size_t dense = 0;
    for (size_t i = 0; i < source->n_initializer; i++) {
        ok = ok && store_initializer(update, scope, source, &source->initializer[i], error);
        if (source->initializer[i])
            source->initializer[dense++] = source->initializer[i];
    }
    source->n_initializer = dense;
    return ok;
}

static bool make_constant_sparse(Onnx__Attribute *value, Error *error) {
    static const char NAME[] = "sparse_value";
    char *name = duplicate(NAME, sizeof NAME, error);
    if (!name)
        return false;
    free(value->name);
    value->name = name;
    value->type = ONNX_ATTRIBUTE_SPARSE_TENSOR;
    if (!(value->sparse_tensor = new_message(&onnx__sparse_tensor__descriptor, error)))
        return false;
    value->sparse_tensor->values = value->t;
    value->t = nullptr;
    return true;
}

bool onnx_store_constant(WeightUpdate *update, const Scope *scope, int id, Onnx__Attribute *value,
                         Error *error) {
    const Tensor *tensor;
    if (!find_newer(&tensor, update, scope, id, error))
        return false;
    if (!tensor)
        return true;
    /* Within a function the attribute may be the caller's, whose name and type are fixed. */
    bool may_change_form = !value->sparse_tensor && !scope->call &&
                           text_equal(value->name, "value") &&
                           scope->graph->opset >= FIRST_OPSET_WITH_SPARSE_CONSTANTS;
    if (value->t && may_change_form && should_be_sparse(update, tensor) &&
        !make_constant_sparse(value, error))
        return false;
    if (value->sparse_tensor)
        return store_sparse(update, value->sparse_tensor, tensor, error);
    if (value->t)
        return store_dense(value->t, tensor, error);
    if (tensor->type == CLEAVE_FLOAT32 && tensor_bytes(tensor) > 0)
        memcpy(value->type == ATTRIBUTE_FLOAT ? &value->f : value->floats, tensor->data,
               tensor_bytes(tensor));
    return true;
}

bool onnx_store_subgraph(ProtobufCBinaryData *bytes, const Onnx__Graph *source, Error *error) {
    free(bytes->data);
    bytes->len = onnx__graph__get_packed_size(source);
    return (bytes->data = memory_aligned(bytes->len, error)) &&
           onnx__graph__pack(source, bytes->data) == bytes->len;
}
