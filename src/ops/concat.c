/* Concat, and its reverse, Split. Along channels they keep the layout. */
#include "ops/arguments.h"
#include "ops/rows.h"
#include "ops/running.h"

enum { CHUNK = 16384 };

enum { JOINS, SPLITS };

static size_t part_count(const Layer *layer) {
    return layer_kind(layer) == JOINS ? layer->input_count : layer->node->outputs.count;
}

static const Tensor *part_of(const Layer *layer, size_t index) {
    return layer_kind(layer) == JOINS ? layer->inputs[index] : &layer->outputs[index];
}

static const Tensor *whole_of(const Layer *layer) {
    return layer_kind(layer) == JOINS ? layer->outputs : layer->inputs[0];
}

static bool infer_concat(Layer *layer, Error *error) {
    const Tensor *first = layer->inputs[0];
    int *axis = layer->state;
    if (!read_axis(axis, node_int(layer->node, "axis", 1), first->shape.rank, error))
        return false;
    Shape shape = first->shape;
    for (size_t i = 1; i < layer->input_count; i++) {
        const Tensor *next = layer->inputs[i];
        Shape expected = first->shape;
        expected.dims[*axis] = next->shape.dims[*axis];
        if (next->type != first->type || !shape_equal(&next->shape, &expected))
            return INVALID(error, "cannot join %s %s to %s %s along axis %d", type_name(next->type),
                           shape_text(&next->shape).text, type_name(first->type),
                           shape_text(&first->shape).text, *axis);
        shape.dims[*axis] += next->shape.dims[*axis];
    }
    return set_output_shape(layer, &shape);
}

/* Without sizes the parts are equal, but for a shorter last one. */
static bool infer_split(Layer *layer, Error *error) {
    const Tensor *input = layer->inputs[0], *given = layer_input(layer, 1);
    const Attribute *listed = node_attribute(layer->node, "split", ATTRIBUTE_INTS);
    int *axis = layer->state;
    size_t count = part_count(layer);
    Tensor sizes = given ? *given
                   : listed
                       ? (Tensor){CLEAVE_INT64, {1, {(int64_t)listed->count}}, (void *)listed->ints}
                       : (Tensor){CLEAVE_INT64, {1, {(int64_t)count}}};
    if (!read_axis(axis, node_int(layer->node, "axis", 0), input->shape.rank, error) ||
        !expect_indices(&sizes, error) || !expect_count(&sizes, count, "sizes", error))
        return false;
    int64_t left = input->shape.dims[*axis], equal = (int64_t)divide_up((size_t)left, count);
    for (size_t i = 0; i < count; i++) {
        int64_t size = sizes.data ? tensor_integer(&sizes, i) : MIN(equal, left);
        if (size < 0 || size > left || (i + 1 == count && size != left))
            return INVALID(error, "its sizes do not add up to axis %d of %s", *axis,
                           shape_text(&input->shape).text);
        layer->outputs[i] = (Tensor){input->type, input->shape};
        layer->outputs[i].shape.dims[*axis] = size;
        left -= size;
    }
    return true;
}

static double cost_concat(const Layer *layer, Layout) {
    return *(const int *)layer->state == 1 ? 0 : INFINITY;
}

/* A row of the whole is one row of each part in turn. */
static size_t row_count(const Layer *layer) {
    const Shape *shape = &whole_of(layer)->shape;
    size_t rows = shape_span(shape, 0, *(const int *)layer->state);
    return layer->layout == LAYOUT_PIXELS ? rows * image_size(shape).pixels : rows;
}

static size_t stored_bytes(const Layer *layer, const Tensor *tensor) {
    return stored_count(tensor, layer->layout) * type_size(tensor->type);
}

/* Chunks are of the whole's bytes, so that a few long rows are shared out as well. */
static void copy_part_by_part(const Run *run, Range chunks) {
    const Layer *layer = run->layer;
    size_t rows = row_count(layer), total = stored_bytes(layer, whole_of(layer));
    bool joins = layer_kind(layer) == JOINS;
    size_t begin = chunks.begin * CHUNK, end = MIN(chunks.end * CHUNK, total), pitch = total / rows;
    for (size_t i = 0, column = 0; i < part_count(layer); i++) {
        size_t width = stored_bytes(layer, part_of(layer, i)) / rows;
        for (size_t row = begin / pitch; row * pitch < end; row++) {
            size_t start = row * pitch + column;
            size_t from = MAX(start, begin), to = MIN(start + width, end);
            size_t in_part = row * width + (from - start);
            if (from < to && joins)
                memcpy((char *)run->outputs[0] + from, (const char *)run->inputs[i] + in_part,
                       to - from);
            else if (from < to && run->outputs[i])
                memcpy((char *)run->outputs[i] + in_part, (const char *)run->inputs[0] + from,
                       to - from);
        }
        column += width;
    }
}

/* Where rows are short the parts interleave, so each chunk is finished while it is in L1. */
static void copy_chunks(const Run *run, Range chunks, float *) {
    size_t pitch = stored_bytes(run->layer, whole_of(run->layer)) / row_count(run->layer);
    for (size_t c = chunks.begin, step = pitch < CHUNK ? 1 : range_size(chunks); c < chunks.end;
         c += step)
        copy_part_by_part(run, (Range){c, c + step});
}

static bool run_concat(const Run *run, Error *) {
    size_t total = stored_bytes(run->layer, whole_of(run->layer));
    run_in_parallel(run, copy_chunks, divide_up(total, CHUNK), CHUNK / 8);
    return true;
}

const Operator op_concat = {
    .required_inputs = 1,
    .optional_inputs = SIZE_MAX,
    .state_size = sizeof(int),
    KIND(JOINS),
    .infer = infer_concat,
    .cost = cost_concat,
    .input_rows = same_rows,
    .run = run_concat,
};

const Operator op_split = {
    .required_inputs = 1,
    .optional_inputs = 1,
    .state_size = sizeof(int),
    .shape_inputs = 1 << 1,
    KIND(SPLITS),
    .infer = infer_split,
    .cost = cost_concat,
    .run = run_concat,
};
