/* Operators that keep some of their input, so that the data decides their shapes: NonZero, Compress
 * and Unique. */
#include <stdlib.h>

#include "ops/arguments.h"
#include "ops/running.h"

static bool infer_non_zero(Layer *layer, Error *) {
    const Tensor *input = layer->inputs[0];
    int64_t count = 0;
    for (size_t i = 0, total = shape_count(&input->shape); i < total; i++)
        count += tensor_real(input, i) != 0;
    layer->outputs[0] = (Tensor){CLEAVE_INT64, {2, {input->shape.rank, count}}};
    return true;
}

static bool run_non_zero(const Run *run, Error *) {
    Tensor input = run_input(run, 0);
    int64_t *column = run->outputs[0], count = run->layer->outputs->shape.dims[1];
    for (size_t i = 0, total = shape_count(&input.shape); i < total; i++) {
        if (tensor_real(&input, i) == 0)
            continue;
        int64_t rest = (int64_t)i;
        for (int axis = input.shape.rank; axis-- > 0; rest /= input.shape.dims[axis])
            column[axis * count] = rest % input.shape.dims[axis];
        column++;
    }
    return true;
}

/* Without an axis, the input is flattened. */
static bool infer_slices(Layer *layer, Error *error) {
    const Shape *input = &layer->inputs[0]->shape;
    const Attribute *axis = node_attribute(layer->node, "axis", ATTRIBUTE_INT);
    Shape shape = axis ? *input : (Shape){1, {(int64_t)shape_count(input)}};
    return read_lines(layer->state, &shape, axis ? axis->ints[0] : 0, error) &&
           set_output_shape(layer, &shape);
}

/* The output has its final length by now. */
static void copy_slice(const Run *run, size_t to, size_t from) {
    const Lines *lines = run->layer->state;
    size_t bytes = lines->inner * type_size(run->layer->outputs->type);
    size_t length = (size_t)run->layer->outputs->shape.dims[lines->axis];
    for (size_t outer = 0; outer < lines->outer; outer++)
        memcpy((char *)run->outputs[0] + (outer * length + to) * bytes,
               (const char *)run->inputs[0] + (outer * lines->length + from) * bytes, bytes);
}

static bool infer_compress(Layer *layer, Error *error) {
    const Lines *lines = layer->state;
    const Tensor *condition = layer->inputs[1];
    if (!infer_slices(layer, error))
        return false;
    int64_t *count = &layer->outputs->shape.dims[lines->axis];
    *count = 0;
    for (size_t i = 0; i < shape_count(&condition->shape); i++) {
        if (tensor_real(condition, i) != 0 && i >= lines->length)
            return INVALID(error, "its condition is longer than the axis");
        *count += tensor_real(condition, i) != 0;
    }
    return true;
}

static bool run_compress(const Run *run, Error *) {
    Tensor condition = run_input(run, 1);
    for (size_t i = 0, kept = 0; i < shape_count(&condition.shape); i++)
        if (tensor_real(&condition, i) != 0)
            copy_slice(run, kept++, i);
    return true;
}

enum { FIRST_PLACES = 1, INVERSE, COUNTS };

static bool infer_unique(Layer *layer, Error *error) {
    if (!infer_slices(layer, error))
        return false;
    for (size_t i = FIRST_PLACES; i <= COUNTS; i++)
        layer->outputs[i] =
            (Tensor){CLEAVE_INT64, {1, {(int64_t)((const Lines *)layer->state)->length}}};
    layer->window_reads = 500 * (double)shape_count(&layer->inputs[0]->shape);
    return true;
}

/* Slices that are equal, as a run of the sorted order. */
typedef struct {
    uint32_t first_place, begin, end;
} Group;

static void prepare_unique(Layer *layer) {
    layer->shared_floats =
        2 * shape_count(&layer->inputs[0]->shape) + 4 * ((const Lines *)layer->state)->length;
}

typedef struct {
    const Number *ranks; /* each slice's together */
    size_t size;
} Slices;

static int compare_contents(const Slices *slices, uint32_t a, uint32_t b) {
    for (size_t i = 0; i < slices->size; i++) {
        int64_t x = slices->ranks[a * slices->size + i].integer,
                y = slices->ranks[b * slices->size + i].integer;
        if (x != y)
            return x < y ? -1 : 1;
    }
    return 0;
}

static int compare_slices(const void *first, const void *second, void *slices) {
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    int order = compare_contents(slices, a, b);
    return order ? order : (a > b) - (a < b);
}

static int compare_groups(const void *a, const void *b) {
    return ((const Group *)a)->first_place < ((const Group *)b)->first_place ? -1 : 1;
}

static void set_if_wanted(const Run *run, size_t output, size_t index, size_t value) {
    int64_t *data = run_output(run, output).data;
    if (data)
        data[index] = (int64_t)value;
}

static bool run_unique(const Run *run, Error *) {
    const Lines *lines = run->layer->state;
    Tensor input = run_input(run, 0), *outputs = run->layer->outputs;
    Number *ranks = (Number *)run->shared_scratch;
    Slices slices = {ranks, lines->outer * lines->inner};
    uint32_t *order = (uint32_t *)(ranks + shape_count(&input.shape)), count = 0;
    Group *groups = (Group *)(order + lines->length);
    for (uint32_t i = 0; i < lines->length; i++) {
        order[i] = i;
        for (size_t outer = 0; lines->inner > 0 && outer < lines->outer; outer++)
            numbers_load_ranks(
                ranks + i * slices.size + outer * lines->inner,
                (Strand){&input, (ptrdiff_t)((outer * lines->length + i) * lines->inner), 1},
                lines->inner);
    }
    qsort_r(order, lines->length, sizeof *order, compare_slices, &slices);
    for (uint32_t i = 0; i < lines->length; i++) {
        if (i == 0 || compare_contents(&slices, order[i - 1], order[i]))
            groups[count++] = (Group){order[i], i};
        groups[count - 1].end = i + 1;
    }
    if (!node_int(run->layer->node, "sorted", 1))
        qsort(groups, count, sizeof *groups, compare_groups);
    outputs->shape.dims[lines->axis] = outputs[FIRST_PLACES].shape.dims[0] =
        outputs[COUNTS].shape.dims[0] = count;
    for (size_t g = 0; g < count; g++) {
        copy_slice(run, g, groups[g].first_place);
        set_if_wanted(run, FIRST_PLACES, g, groups[g].first_place);
        set_if_wanted(run, COUNTS, g, groups[g].end - groups[g].begin);
        for (size_t i = groups[g].begin; i < groups[g].end; i++)
            set_if_wanted(run, INVERSE, order[i], g);
    }
    return true;
}

#define FILTER .state_size = sizeof(Lines), .is_dynamic = true

const Operator op_non_zero = {FILTER, .required_inputs = 1, .infer = infer_non_zero,
                              .run = run_non_zero};
const Operator op_compress = {FILTER, .required_inputs = 2, .infer = infer_compress,
                              .run = run_compress};
const Operator op_unique = {FILTER, .required_inputs = 1, .infer = infer_unique,
                            .prepare = prepare_unique, .run = run_unique};
