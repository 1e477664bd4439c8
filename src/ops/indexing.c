#include "ops/indexing.h"

static bool refuse(const Shape *data, const Shape *indices, Error *error) {
    return INVALID(error, "its indices of shape %s do not fit the data %s",
                   shape_text(indices).text, shape_text(data).text);
}

static bool infer_elements(Indexing *indexing, Shape *picked, const Layer *layer, Error *error) {
    const Shape *data = &layer->inputs[0]->shape, *indices = &layer->inputs[1]->shape;
    Lines lines;
    if (!read_lines(&lines, data, node_int(layer->node, "axis", 0), error))
        return false;
    *indexing = (Indexing){shape_count(indices), 1, 1, .sizes = {(int64_t)lines.length},
                           .strides = {lines.inner}};
    *picked = *indices;
    for (int axis = 0; axis < data->rank; axis++) {
        if (indices->rank != data->rank ||
            (axis != lines.axis && indices->dims[axis] > data->dims[axis]))
            return refuse(data, indices, error);
        walk_add_axis(
            &indexing->bases, (size_t)indices->dims[axis],
            (Offsets){{axis == lines.axis ? 0 : broadcast_stride(data, data->rank, axis)}});
    }
    return true;
}

static bool infer_tuples(Indexing *indexing, Shape *picked, const Layer *layer, Error *error) {
    const Shape *data = &layer->inputs[0]->shape, *indices = &layer->inputs[1]->shape;
    int64_t batch = node_int(layer->node, "batch_dims", 0), dims[2 * MAX_RANK];
    int last = indices->rank - 1;
    if (batch < 0 || batch > last || batch + indices->dims[last] > data->rank ||
        memcmp(data->dims, indices->dims, (size_t)batch * sizeof *dims) != 0)
        return refuse(data, indices, error);
    int first = (int)batch, end = first + (int)indices->dims[last];
    *indexing = (Indexing){shape_span(indices, 0, last), shape_span(data, end, data->rank),
                           (size_t)(end - first)};
    for (int axis = first; axis < end; axis++) {
        indexing->sizes[axis - first] = data->dims[axis];
        indexing->strides[axis - first] = shape_span(data, axis + 1, data->rank);
    }
    walk_add_axis(&indexing->bases, shape_span(data, 0, first),
                  (Offsets){{(ptrdiff_t)shape_span(data, first, data->rank)}});
    walk_add_axis(&indexing->bases, shape_span(indices, first, last), (Offsets){{}});
    memcpy(dims, indices->dims, (size_t)last * sizeof *dims);
    memcpy(dims + last, data->dims + end, (size_t)(data->rank - end) * sizeof *dims);
    return shape_make(picked, dims, (size_t)(last + data->rank - end), error);
}

bool indexing_infer(Indexing *indexing, Shape *picked, Layer *layer, int kind, Error *error) {
    if (!expect_indices(layer->inputs[1], error) ||
        !(kind == BY_TUPLES ? infer_tuples : infer_elements)(indexing, picked, layer, error))
        return false;
    layer->window_reads = 100 * (double)indexing->picks + 20 * (double)shape_count(picked);
    return true;
}

bool indexing_locate(Located *located, const Indexing *indexing, const Tensor *indices,
                     Error *error) {
    size_t first = located->picks.end, length = walk_run_length(&indexing->bases);
    size_t count = MIN(length - first % length, COUNT_OF(located->offsets));
    size_t base = (size_t)walk_element(&indexing->bases, first).of[0];
    size_t step = (size_t)walk_steps(&indexing->bases).of[0], width = indexing->width;
    located->picks = (Range){first, first + count};
    for (size_t i = 0; i < count; i++) {
        size_t offset = base + i * step;
        for (size_t k = 0; k < width; k++) {
            int64_t given = tensor_integer(indices, (first + i) * width + k);
            size_t index = (size_t)given;
            if (index >= (size_t)indexing->sizes[k] &&
                !read_index(&index, given, indexing->sizes[k], error))
                return false;
            offset += index * indexing->strides[k];
        }
        located->offsets[i] = offset;
    }
    return true;
}
