#include "ops/arguments.h"

#include <inttypes.h>

bool expect_floats(const Layer *layer, Error *error) {
    for (size_t i = 0; i < layer->input_count; i++)
        if (layer->inputs[i] && layer->inputs[i]->type != CLEAVE_FLOAT32)
            return UNSUPPORTED(error, "runs on float32, not on %s",
                               type_name(layer->inputs[i]->type));
    return true;
}

bool expect_elements(const Tensor *tensor, Error *error) {
    return shape_count(&tensor->shape) > 0 ||
           UNSUPPORTED(error, "does not run on the empty shape %s",
                       shape_text(&tensor->shape).text);
}

static bool copy_integers(Integers *list, const Tensor *source, const char *name, Error *error) {
    *list = (Integers){.is_given = source != NULL};
    if (!source)
        return true;
    size_t count = shape_count(&source->shape);
    if ((source->type != CLEAVE_INT64 && source->type != CLEAVE_INT32) ||
        count > COUNT_OF(list->items))
        return INVALID(error, "'%s' must be a list of at most %zu integers", name,
                       COUNT_OF(list->items));
    for (; list->count < count; list->count++)
        list->items[list->count] = tensor_integer(source, list->count);
    return true;
}

bool read_attribute_integers(Integers *list, const Layer *layer, const char *name, Error *error) {
    const Attribute *attribute = node_attribute(layer->node, name, ATTRIBUTE_INTS);
    if (!attribute)
        return copy_integers(list, NULL, name, error);
    Tensor source = {CLEAVE_INT64, {1, {(int64_t)attribute->count}}, (void *)attribute->ints};
    return copy_integers(list, &source, name, error);
}

bool read_integers(Integers *list, const Layer *layer, const char *attribute, size_t input,
                   Error *error) {
    const Tensor *source = layer_input(layer, input);
    return source ? copy_integers(list, source, attribute, error)
                  : read_attribute_integers(list, layer, attribute, error);
}

bool read_axis(int *axis, int64_t given, int rank, Error *error) {
    if (given < -rank || given >= rank)
        return INVALID(error, "the axis %" PRId64 " is outside a tensor of rank %d", given, rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return true;
}

bool read_axes(Integers *axes, int rank, unsigned *mask, Error *error) {
    *mask = 0;
    for (size_t i = 0; i < axes->count; i++) {
        int axis;
        if (!read_axis(&axis, axes->items[i], rank, error))
            return false;
        if (*mask >> axis & 1)
            return INVALID(error, "the axis %d is given twice", axis);
        *mask |= 1U << axis;
        axes->items[i] = axis;
    }
    return true;
}

int64_t broadcast_size(const Shape *shape, int rank, int axis) {
    int own_axis = axis - (rank - shape->rank);
    return own_axis < 0 ? 1 : shape->dims[own_axis];
}

ptrdiff_t broadcast_stride(const Shape *shape, int rank, int axis) {
    if (broadcast_size(shape, rank, axis) == 1)
        return 0;
    return (ptrdiff_t)shape_span(shape, axis - (rank - shape->rank) + 1, shape->rank);
}

bool broadcast_shapes(Shape *result, const Shape *a, const Shape *b, Error *error) {
    *result = (Shape){.rank = MAX(a->rank, b->rank)};
    for (int axis = 0; axis < result->rank; axis++) {
        int64_t size_a = broadcast_size(a, result->rank, axis);
        int64_t size_b = broadcast_size(b, result->rank, axis);
        if (size_a != size_b && size_a != 1 && size_b != 1)
            return INVALID(error, "the shapes %s and %s do not broadcast", shape_text(a).text,
                           shape_text(b).text);
        result->dims[axis] = size_a == 1 ? size_b : size_a;
    }
    return shape_check(result, error);
}

bool set_output_shape(Layer *layer, const Shape *shape) {
    layer->outputs[0] = (Tensor){.type = layer->inputs[0]->type, .shape = *shape};
    return true;
}
