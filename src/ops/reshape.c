/* Operators that change a shape, or report it, and leave the elements alone. */
#include <inttypes.h>

#include "ops/arguments.h"
#include "ops/running.h"

static bool set_view(Layer *layer, const Shape *shape) {
    layer->is_view = true;
    return set_output_shape(layer, shape);
}

static bool infer_identity(Layer *layer, Error *) {
    return set_view(layer, &layer->inputs[0]->shape);
}

static bool infer_dropout(Layer *layer, Error *error) {
    const Tensor *training = layer_input(layer, 2);
    double ratio = 0.5;
    if (training && !read_number(&ratio, layer, 1, "ratio", error))
        return false;
    if (training && tensor_bytes(training) > 0 && *(const uint8_t *)training->data && ratio != 0)
        return UNSUPPORTED(error, "is in training mode; export the model for inference");
    return infer_identity(layer, error);
}

/* Before opset 10 the mask has no defined meaning for inference. */
static bool fits_dropout(const Layer *layer) {
    return layer->opset < 10 || layer->node->outputs.count == 1;
}

static bool infer_dropout_with_mask(Layer *layer, Error *error) {
    bool ok = infer_dropout(layer, error);
    layer->is_view = false;
    layer->outputs[1] = (Tensor){CLEAVE_BOOL, layer->outputs->shape};
    return ok;
}

static bool run_dropout_with_mask(const Run *run, Error *) {
    memcpy(run->outputs[0], run->inputs[0], tensor_bytes(run->layer->outputs));
    if (run->outputs[1])
        memset(run->outputs[1], true, shape_count(&run->layer->outputs->shape));
    return true;
}

static bool infer_flatten(Layer *layer, Error *error) {
    const Shape *input = &layer->inputs[0]->shape;
    int64_t given = node_int(layer->node, "axis", 1);
    int axis = input->rank;
    return (given == input->rank || read_axis(&axis, given, input->rank, error)) &&
           set_view(layer, &(Shape){2,
                                    {(int64_t)shape_span(input, 0, axis),
                                     (int64_t)shape_span(input, axis, input->rank)}});
}

static bool infer_reshape(Layer *layer, Error *error) {
    const Shape *input = &layer->inputs[0]->shape;
    Integers sizes;
    if (!read_integers(&sizes, layer, "shape", 1, error))
        return false;
    int open_axis = NONE;
    for (int axis = 0; axis < (int)sizes.count; axis++) {
        int64_t *size = &sizes.items[axis];
        if (*size == 0 && axis < input->rank && !node_int(layer->node, "allowzero", 0))
            *size = input->dims[axis];
        if (*size == -1 && open_axis == NONE)
            open_axis = axis, *size = 1;
    }
    Shape shape;
    if (!shape_make(&shape, sizes.items, sizes.count, error))
        return false;
    Shape wanted = shape;
    if (open_axis != NONE) {
        wanted.dims[open_axis] = UNKNOWN;
        shape.dims[open_axis] = (int64_t)(shape_count(input) / MAX(shape_count(&shape), 1));
    }
    if (shape_count(&shape) != shape_count(input))
        return INVALID(error, "cannot reshape %s into %s", shape_text(input).text,
                       shape_text(&wanted).text);
    return set_view(layer, &shape);
}

static bool infer_squeeze(Layer *layer, Error *error) {
    const Shape *input = &layer->inputs[0]->shape;
    Integers axes;
    unsigned named;
    if (!read_integers(&axes, layer, "axes", 1, error) ||
        !read_axes(&axes, input->rank, &named, error))
        return false;
    Shape shape = {};
    for (int axis = 0; axis < input->rank; axis++) {
        int64_t size = input->dims[axis];
        bool removed = named ? named >> axis & 1 : size == 1;
        if (removed && size != 1)
            return INVALID(error, "cannot remove axis %d, of size %" PRId64, axis, size);
        if (!removed)
            shape.dims[shape.rank++] = size;
    }
    return set_view(layer, &shape);
}

static bool infer_unsqueeze(Layer *layer, Error *error) {
    const Shape *input = &layer->inputs[0]->shape;
    Integers axes;
    unsigned added;
    if (!read_integers(&axes, layer, "axes", 1, error))
        return false;
    int rank = input->rank + (int)axes.count;
    if (!read_axes(&axes, rank, &added, error))
        return false;
    int64_t dims[MAX_RANK + COUNT_OF(axes.items)];
    for (int axis = 0, kept = 0; axis < rank; axis++)
        dims[axis] = added >> axis & 1 ? 1 : input->dims[kept++];
    Shape shape;
    return shape_make(&shape, dims, (size_t)rank, error) && set_view(layer, &shape);
}

static int shape_bound(const Layer *layer, const char *name, int64_t fallback) {
    int rank = layer->inputs[0]->shape.rank;
    int64_t given = node_int(layer->node, name, fallback);
    return (int)CLAMP(given < 0 ? given + rank : given, 0, rank);
}

static bool infer_shape(Layer *layer, Error *) {
    int count = shape_bound(layer, "end", MAX_RANK) - shape_bound(layer, "start", 0);
    layer->outputs[0] = (Tensor){.type = CLEAVE_INT64, .shape = {1, {MAX(count, 0)}}};
    return true;
}

static bool run_shape(const Run *run, Error *) {
    const Layer *layer = run->layer;
    memcpy(run->outputs[0], layer->inputs[0]->shape.dims + shape_bound(layer, "start", 0),
           tensor_bytes(layer->outputs));
    return true;
}

static bool infer_size(Layer *layer, Error *) {
    layer->outputs[0] = (Tensor){.type = CLEAVE_INT64};
    return true;
}

static bool run_size(const Run *run, Error *) {
    *(int64_t *)run->outputs[0] = (int64_t)shape_count(&run->layer->inputs[0]->shape);
    return true;
}

static const Operator dropout_with_mask = {.shape_inputs = 1 << 1 | 1 << 2,
                                           .infer = infer_dropout_with_mask,
                                           .run = run_dropout_with_mask};

const Operator op_size = {
    .required_inputs = 1, .reads_shapes_only = true, .infer = infer_size, .run = run_size};
const Operator op_identity = {.required_inputs = 1, .infer = infer_identity};
const Operator op_dropout = {.required_inputs = 1,
                             .optional_inputs = 2,
                             .shape_inputs = 1 << 1 | 1 << 2,
                             .general = &dropout_with_mask,
                             .fits = fits_dropout,
                             .infer = infer_dropout};
const Operator op_flatten = {.required_inputs = 1, .infer = infer_flatten};
const Operator op_reshape = {
    .required_inputs = 1, .optional_inputs = 1, .shape_inputs = 1 << 1, .infer = infer_reshape};
const Operator op_squeeze = {
    .required_inputs = 1, .optional_inputs = 1, .shape_inputs = 1 << 1, .infer = infer_squeeze};
const Operator op_unsqueeze = {
    .required_inputs = 1, .optional_inputs = 1, .shape_inputs = 1 << 1, .infer = infer_unsqueeze};
const Operator op_shape = {
    .required_inputs = 1, .reads_shapes_only = true, .infer = infer_shape, .run = run_shape};
