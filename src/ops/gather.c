/* Gather, GatherElements, GatherND and ArrayFeatureExtractor. */
#include "ops/indexing.h"
#include "ops/running.h"

static bool infer_gather(Layer *layer, Error *error) {
    const Shape *data = &layer->inputs[0]->shape;
    const Tensor *indices = layer->inputs[1];
    int *axis = layer->state;
    if (!expect_indices(indices, error))
        return false;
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
    return set_output_dims(layer, dims, rank, error);
}

/* It takes a list of columns, and gives a matrix even of a list. */
static bool infer_array_feature_extractor(Layer *layer, Error *error) {
    Shape shape = layer->inputs[0]->shape;
    if (!expect_indices(layer->inputs[1], error) ||
        !expect_rank(layer->inputs[0], 1, MAX_RANK, error))
        return false;
    *(int *)layer->state = shape.rank - 1;
    shape = shape.rank == 1 ? (Shape){2, {1}} : shape;
    shape.dims[shape.rank - 1] = (int64_t)shape_count(&layer->inputs[1]->shape);
    return set_output_shape(layer, &shape);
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
            size_t index;
            if (!read_index(&index, tensor_integer(&indices, i), size, error))
                return false;
            copy_slice(output, (const char *)run->inputs[0] + (o * (size_t)size + index) * bytes,
                       bytes);
        }
    return true;
}

static bool infer_gather_indexed(Layer *layer, Error *error) {
    Shape picked;
    return indexing_infer(layer->state, &picked, layer, layer_kind(layer), error) &&
           set_output_shape(layer, &picked);
}

static bool run_gather_indexed(const Run *run, Error *error) {
    const Indexing *indexing = run->layer->state;
    Tensor indices = run_input(run, 1);
    size_t size = type_size(run->layer->outputs->type), bytes = indexing->slice * size;
    Located located = {};
    for (size_t pick = 0; pick < indexing->picks; pick++) {
        if (pick == located.picks.end && !indexing_locate(&located, indexing, &indices, error))
            return false;
        size_t offset = located.offsets[pick - located.picks.begin];
        copy_slice((char *)run->outputs[0] + pick * bytes,
                   (const char *)run->inputs[0] + offset * size, bytes);
    }
    return true;
}

#define ALONG_AXIS .required_inputs = 2, .state_size = sizeof(int), .run = run_gather
#define INDEXED                                                                                    \
    .required_inputs = 2, .state_size = sizeof(Indexing), .infer = infer_gather_indexed,           \
    .run = run_gather_indexed

const Operator op_gather = {ALONG_AXIS, .infer = infer_gather};
const Operator op_array_feature_extractor = {ALONG_AXIS, .infer = infer_array_feature_extractor};
const Operator op_gather_elements = {INDEXED, KIND(BY_ELEMENTS)};
const Operator op_gather_nd = {INDEXED, KIND(BY_TUPLES)};
