/* Concat. Along channels it keeps its inputs' layout. */
#include "ops/arguments.h"
#include "ops/rows.h"
#include "ops/running.h"

enum { CHUNK = 16384 };

static bool infer_concat(Layer *layer, Error *error) {
    const Tensor *first = layer->inputs[0];
    int *axis = layer->state;
    if (!read_axis(axis, node_int(layer->node, "axis", 1), first->shape.rank, error))
        return false;
    Shape shape = first->shape;
    for (size_t i = 1; i < layer->input_count; i++) {
        const Tensor *next = layer->inputs[i];
        if (!next)
            return INVALID(error, "its input %zu is missing", i);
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

static double cost_concat(const Layer *layer, Layout layout) {
    (void)layout;
    return *(const int *)layer->state == 1 ? 0 : INFINITY;
}

/* An output row is one row of each input in turn. */
static size_t row_count(const Layer *layer) {
    const Shape *shape = &layer->outputs->shape;
    size_t rows = shape_span(shape, 0, *(const int *)layer->state);
    return layer->layout == LAYOUT_PIXELS ? rows * image_size(shape).pixels : rows;
}

static size_t stored_bytes(const Layer *layer, const Tensor *tensor) {
    return stored_count(tensor, layer->layout) * type_size(tensor->type);
}

/* Chunks are of the output's bytes, so that a few long rows are shared out as well. */
static void copy_chunks(const Run *run, Range chunks, float *scratch) {
    (void)scratch;
    const Layer *layer = run->layer;
    size_t rows = row_count(layer), total = stored_bytes(layer, layer->outputs);
    size_t begin = chunks.begin * CHUNK, end = MIN(chunks.end * CHUNK, total), pitch = total / rows;
    for (size_t i = 0, column = 0; i < layer->input_count; i++) {
        size_t width = stored_bytes(layer, layer->inputs[i]) / rows;
        for (size_t row = begin / pitch; row * pitch < end; row++) {
            size_t start = row * pitch + column;
            size_t from = MAX(start, begin), to = MIN(start + width, end);
            if (from < to)
                memcpy((char *)run->outputs[0] + from,
                       (const char *)run->inputs[i] + row * width + (from - start), to - from);
        }
        column += width;
    }
}

static bool run_concat(const Run *run, Error *error) {
    (void)error;
    size_t total = stored_bytes(run->layer, run->layer->outputs);
    run_in_parallel(run, copy_chunks, divide_up(total, CHUNK), CHUNK / 8);
    return true;
}

const Operator op_concat = {
    .required_inputs = 1,
    .optional_inputs = SIZE_MAX,
    .state_size = sizeof(int),
    .infer = infer_concat,
    .cost = cost_concat,
    .input_rows = same_rows,
    .run = run_concat,
};
