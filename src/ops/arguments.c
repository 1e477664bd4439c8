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
    *list = (Integers){.is_given = source != nullptr};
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
        return copy_integers(list, nullptr, name, error);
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

bool set_output_dims(Layer *layer, const int64_t *dims, size_t rank, Error *error) {
    Shape shape;
    return shape_make(&shape, dims, rank, error) && set_output_shape(layer, &shape);
}

bool expect_type_of(const Layer *layer, size_t model, unsigned mask, Error *error) {
    ElementType type = layer->inputs[model]->type;
    for (size_t i = 0; i < layer->input_count; i++)
        if (layer->inputs[i] && (mask == ~0U || input_is_in(mask, i)) &&
            layer->inputs[i]->type != type)
            return INVALID(error, "mixes %s and %s", type_name(type),
                           type_name(layer->inputs[i]->type));
    return true;
}

bool expect_indices(const Tensor *tensor, Error *error) {
    return !tensor || tensor->type == CLEAVE_INT64 || tensor->type == CLEAVE_INT32 ||
           INVALID(error, "its indices are %s, not integers", type_name(tensor->type));
}

bool expect_shape(const Tensor *tensor, const Shape *shape, const char *what, Error *error) {
    return !tensor || shape_equal(&tensor->shape, shape) ||
           INVALID(error, "its %s must be %s, not %s", what, shape_text(shape).text,
                   shape_text(&tensor->shape).text);
}

bool expect_count(const Tensor *tensor, size_t count, const char *what, Error *error) {
    return !tensor || shape_count(&tensor->shape) == count ||
           INVALID(error, "its %s must be %zu number%s, not %s", what, count, count == 1 ? "" : "s",
                   shape_text(&tensor->shape).text);
}

bool expect_rank(const Tensor *tensor, int least, int most, Error *error) {
    int rank = tensor->shape.rank;
    return (rank >= least && rank <= most) ||
           INVALID(error, "takes at %s %d dimensions, not the shape %s",
                   rank < least ? "least" : "most", rank < least ? least : most,
                   shape_text(&tensor->shape).text);
}

static bool read_one(Number *number, bool as_real, const Tensor *tensor, const char *what,
                     Error *error) {
    if (!expect_count(tensor, 1, what, error))
        return false;
    if (tensor)
        numbers_load(number, as_real, (Strand){tensor}, 1);
    return true;
}

bool read_number(double *number, const Layer *layer, size_t input, const char *what, Error *error) {
    Number read = {.real = *number};
    bool ok = read_one(&read, true, layer_input(layer, input), what, error);
    *number = read.real;
    return ok;
}

bool read_whole(int64_t *number, const Layer *layer, size_t input, const char *what, Error *error) {
    Number read = {.integer = *number};
    bool ok = read_one(&read, false, layer_input(layer, input), what, error);
    *number = read.integer;
    return ok;
}

bool read_choice(int *choice, const Layer *layer, const char *attribute, const char *const *names,
                 Error *error) {
    const char *given = node_string(layer->node, attribute, names[0]);
    for (*choice = 0; names[*choice]; ++*choice)
        if (text_equal(names[*choice], given))
            return true;
    return INVALID(error, "has the unknown %s '%s'", attribute, given);
}

bool read_type(ElementType *type, const Layer *layer, const char *attribute, ElementType fallback,
               Error *error) {
    int64_t given = node_int(layer->node, attribute, 0);
    *type = given ? (ElementType)CLAMP(given, 0, INT16_MAX) : fallback;
    return type_size(*type) > 0 ||
           UNSUPPORTED(error, "makes type %" PRId64 ", which is not a type that Cleave supports",
                       given);
}

bool read_index(size_t *index, int64_t given, int64_t size, Error *error) {
    if (given < -size || given >= size)
        return INVALID(error, "the index %" PRId64 " is outside an axis of size %" PRId64, given,
                       size);
    *index = (size_t)(given < 0 ? given + size : given);
    return true;
}

bool read_lines(Lines *lines, const Shape *shape, int64_t given, Error *error) {
    int axis;
    if (!read_axis(&axis, given, shape->rank, error))
        return false;
    *lines = (Lines){axis, shape_span(shape, 0, axis), (size_t)shape->dims[axis],
                     shape_span(shape, axis + 1, shape->rank)};
    return true;
}

bool expect_broadcast(const Shape *shape, const Shape *whole, const char *what, Error *error) {
    Shape both;
    return (broadcast_shapes(&both, whole, shape, error) && shape_equal(&both, whole)) ||
           INVALID(error, "its %s of shape %s does not fit %s", what, shape_text(shape).text,
                   shape_text(whole).text);
}

size_t broadcast_index(const Shape *shape, const Shape *whole, size_t index) {
    size_t found = 0;
    for (int axis = whole->rank - 1; axis >= 0; axis--) {
        size_t size = (size_t)whole->dims[axis];
        found += index % size * (size_t)broadcast_stride(shape, whole->rank, axis);
        index /= size;
    }
    return found;
}
