/* Tensors made from a rule: ConstantOfShape, Range, EyeLike, OneHot, and Trilu's triangle. */
#include "ops/arguments.h"
#include "ops/running.h"

static const Tensor *filler_of(const Layer *layer) {
    static const float ZERO = 0;
    static const Tensor DEFAULT = {CLEAVE_FLOAT32, .data = (void *)&ZERO};
    const Attribute *value = node_attribute(layer->node, "value", ATTRIBUTE_TENSOR);
    return value ? value->tensor : &DEFAULT;
}

static bool infer_constant_of_shape(Layer *layer, Error *error) {
    const Tensor *filler = filler_of(layer);
    Integers sizes;
    if (!filler->data)
        return UNSUPPORTED(error, "its value is not of a type that Cleave supports");
    layer->outputs->type = filler->type;
    return expect_count(filler, 1, "value", error) &&
           read_integers(&sizes, layer, "shape", 0, error) &&
           shape_make(&layer->outputs->shape, sizes.items, sizes.count, error);
}

static bool run_constant_of_shape(const Run *run, Error *) {
    Tensor output = run_output(run, 0);
    tensor_convert(&output, filler_of(run->layer));
    tensor_repeat_first(&output);
    return true;
}

typedef struct {
    Number start, delta;
} Steps;

static double count_integer_steps(int64_t start, int64_t limit, int64_t delta) {
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;
    uint64_t span =
        delta > 0 ? (uint64_t)limit - (uint64_t)start : (uint64_t)start - (uint64_t)limit;
    uint64_t steps = (span - 1) / (delta > 0 ? (uint64_t)delta : 0 - (uint64_t)delta);
    return (double)steps + 1;
}

static bool infer_range(Layer *layer, Error *error) {
    ElementType type = layer->inputs[0]->type;
    Number given[3];
    for (size_t i = 0; i < 3; i++) {
        if (!expect_count(layer->inputs[i], 1, "start, limit or delta", error))
            return false;
        numbers_load(&given[i], type_is_real(type), (Strand){layer->inputs[i]}, 1);
    }
    if (type_is_real(type) ? given[2].real == 0 : given[2].integer == 0)
        return INVALID(error, "has a delta of zero");
    double count = type_is_real(type)
                       ? ceil((given[1].real - given[0].real) / given[2].real)
                       : count_integer_steps(given[0].integer, given[1].integer, given[2].integer);
    *(Steps *)layer->state = (Steps){given[0], given[2]};
    return set_output_dims(layer, &(int64_t){(int64_t)fmin(fmax(count, 0), 0x1p62)}, 1, error);
}

static bool run_range(const Run *run, Error *) {
    const Steps *steps = run->layer->state;
    Tensor output = run_output(run, 0);
    bool are_reals = type_is_real(output.type);
    for (int64_t i = 0; i < output.shape.dims[0]; i++) {
        uint64_t whole =
            (uint64_t)steps->start.integer + (uint64_t)i * (uint64_t)steps->delta.integer;
        Number value = are_reals ? (Number){steps->start.real + (double)i * steps->delta.real}
                                 : (Number){.integer = (int64_t)whole};
        numbers_store((Strand){&output, i}, &value, are_reals, 1);
    }
    return true;
}

static bool infer_eye_like(Layer *layer, Error *error) {
    layer->outputs->shape = layer->inputs[0]->shape;
    return expect_rank(layer->inputs[0], 2, 2, error) &&
           read_type(&layer->outputs->type, layer, "dtype", declared_type(layer->inputs[0]), error);
}

static int64_t within_reach(int64_t diagonal) {
    return CLAMP(diagonal, -2 * MAX_ELEMENTS, 2 * MAX_ELEMENTS);
}

static bool run_eye_like(const Run *run, Error *) {
    Tensor output = run_output(run, 0);
    int64_t width = output.shape.dims[1], k = within_reach(node_int(run->layer->node, "k", 0));
    memset(output.data, 0, tensor_bytes(&output));
    for (int64_t row = MAX(-k, 0); row < output.shape.dims[0] && row + k < width; row++)
        tensor_set_real(&output, (size_t)(row * width + row + k), 1);
    return true;
}

static bool infer_trilu(Layer *layer, Error *error) {
    return expect_rank(layer->inputs[0], 2, MAX_RANK, error) &&
           expect_indices(layer_input(layer, 1), error) &&
           expect_count(layer_input(layer, 1), 1, "diagonal", error) &&
           set_output_shape(layer, &layer->inputs[0]->shape);
}

static bool run_trilu(const Run *run, Error *) {
    Tensor output = run_output(run, 0), diagonal = run_input(run, 1);
    const int64_t *sizes = output.shape.dims + output.shape.rank - 2;
    int64_t k = diagonal.data ? within_reach(tensor_integer(&diagonal, 0)) : 0;
    bool is_upper = node_int(run->layer->node, "upper", 1);
    size_t size = type_size(output.type), width = (size_t)sizes[1];
    memcpy(output.data, run->inputs[0], tensor_bytes(&output));
    for (size_t row = 0; row < shape_count(&output.shape) / width; row++) {
        size_t edge = (size_t)CLAMP((int64_t)row % sizes[0] + k + !is_upper, 0, sizes[1]);
        memset((char *)output.data + (row * width + (is_upper ? 0 : edge)) * size, 0,
               (is_upper ? edge : width - edge) * size);
    }
    return true;
}

static bool infer_one_hot(Layer *layer, Error *error) {
    const Shape *indices = &layer->inputs[0]->shape;
    int64_t depth = 0, dims[MAX_RANK + 1];
    int axis;
    if (!read_whole(&depth, layer, 1, "depth", error) ||
        !expect_count(layer->inputs[2], 2, "values", error) ||
        !read_axis(&axis, node_int(layer->node, "axis", -1), indices->rank + 1, error))
        return false;
    for (int i = 0; i <= indices->rank; i++)
        dims[i] = i == axis ? depth : indices->dims[i - (i > axis)];
    layer->outputs->type = declared_type(layer->inputs[2]);
    return shape_make(&layer->outputs->shape, dims, (size_t)indices->rank + 1, error) &&
           read_lines(layer->state, &layer->outputs->shape, axis, error);
}

static bool run_one_hot(const Run *run, Error *) {
    const Lines *lines = run->layer->state;
    Tensor indices = run_input(run, 0), output = run_output(run, 0);
    size_t size = type_size(output.type);
    int64_t depth = (int64_t)lines->length;
    memcpy(output.data, run->inputs[2], size);
    tensor_repeat_first(&output);
    for (size_t i = 0; i < lines->outer * lines->inner; i++) {
        Number index;
        numbers_load(&index, false, (Strand){&indices, (ptrdiff_t)i}, 1);
        int64_t place = index.integer < 0 ? index.integer + depth : index.integer;
        Strand line = line_of(&output, lines, lines->length, i);
        if (place >= 0 && place < depth)
            memcpy((char *)output.data + (size_t)(line.first + place * line.step) * size,
                   (const char *)run->inputs[2] + size, size);
    }
    return true;
}

const Operator op_constant_of_shape = {.required_inputs = 1,
                                       .shape_inputs = 1,
                                       .sets_types = true,
                                       .infer = infer_constant_of_shape,
                                       .run = run_constant_of_shape};
const Operator op_range = {.required_inputs = 3,
                           .state_size = sizeof(Steps),
                           .shape_inputs = 1 | 1 << 1 | 1 << 2,
                           .infer = infer_range,
                           .run = run_range};
const Operator op_eye_like = {.required_inputs = 1,
                              .reads_shapes_only = true,
                              .sets_types = true,
                              .infer = infer_eye_like,
                              .run = run_eye_like};
const Operator op_trilu = {
    .required_inputs = 1, .optional_inputs = 1, .infer = infer_trilu, .run = run_trilu};
const Operator op_one_hot = {.required_inputs = 3,
                             .state_size = sizeof(Lines),
                             .shape_inputs = 1 << 1,
                             .sets_types = true,
                             .infer = infer_one_hot,
                             .run = run_one_hot};
