/* Gather. */
#include <inttypes.h>

#include "ops/arguments.h"

static bool infer_gather(Layer *layer, Error *error) {
    const Shape *data = &layer->inputs[0]->shape;
    const Tensor *indices = layer->inputs[1];
    int *axis = layer->state;
    if (indices->type != CLEAVE_INT64 && indices->type != CLEAVE_INT32)
        return INVALID(error, "its indices are %s, not integers", type_name(indices->type));
    if (!read_axis(axis, node_int(layer->node, "axis", 0), data->rank, error))
        return false;
    int64_t dims[2 * MAX_RANK];
    size_t rank = 0;
    for (int i = 0; i < data->rank; i++) {
        for (int j = 0; i == *axis && j < indices->shape.rank; j++)
            dims[rank++] = indices->shape.dims[j];
        if (i != *axis)
            dims[rank++] = data->dims[i];
    }
    Shape shape;
    return shape_make(&shape, dims, rank, error) && set_output_shape(layer, &shape);
}

static bool run_gather(const Run *run, Error *error) {
    const Tensor *data = run->layer->inputs[0];
    Tensor indices = *run->layer->inputs[1];
    indices.data = (void *)run->inputs[1];
    int axis = *(const int *)run->layer->state;
    int64_t size = data->shape.dims[axis];
    size_t outer = shape_span(&data->shape, 0, axis), count = shape_count(&indices.shape);
    size_t bytes = shape_span(&data->shape, axis + 1, data->shape.rank) * type_size(data->type);
    char *output = run->outputs[0];
    for (size_t o = 0; o < outer; o++)
        for (size_t i = 0; i < count; i++, output += bytes) {
            int64_t index = tensor_integer(&indices, i);
            if (index < -size || index >= size)
                return INVALID(error, "the index %" PRId64 " is outside an axis of size %" PRId64,
                               index, size);
            size_t item = o * (size_t)size + (size_t)(index < 0 ? index + size : index);
            memcpy(output, (const char *)run->inputs[0] + item * bytes, bytes);
        }
    return true;
}

const Operator op_gather = {
    .required_inputs = 2,
    .state_size = sizeof(int),
    .infer = infer_gather,
    .run = run_gather,
};
