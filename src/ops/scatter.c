/* Copies of a tensor with some of it replaced: the Scatter family, and ReverseSequence. */
#include <inttypes.h>

#include "ops/binary.h"
#include "ops/indexing.h"
#include "ops/running.h"

enum { DATA, INDICES, UPDATES };
enum { REPLACE, AVERAGE = 5 };

typedef struct {
    Indexing indexing;
    int reduction;
} Scatter;

static bool infer_scatter(Layer *layer, Error *error) {
    static const char *const REDUCTIONS[] = {"none", "add", "mul", "max", "min", "mean", nullptr};
    Scatter *scatter = layer->state;
    Shape picked;
    return indexing_infer(&scatter->indexing, &picked, layer, layer_kind(layer), error) &&
           expect_type_of(layer, DATA, 1 << UPDATES, error) &&
           expect_shape(layer->inputs[UPDATES], &picked, "updates", error) &&
           read_choice(&scatter->reduction, layer, "reduction", REDUCTIONS, error) &&
           set_output_shape(layer, &layer->inputs[DATA]->shape);
}

static void prepare_scatter(Layer *layer) {
    if (((const Scatter *)layer->state)->reduction == AVERAGE)
        layer->shared_floats = shape_count(&layer->outputs->shape);
}

static void update_element(const Tensor *tensor, size_t at, Binary kind, Number with) {
    bool is_real = type_is_real(tensor->type);
    Strand place = {tensor, (ptrdiff_t)at};
    Number value;
    numbers_load(&value, is_real, place, 1);
    value = binary_at(kind, tensor->type, value, with);
    numbers_store(place, &value, is_real, 1);
}

/* Unlike Div, a mean of integers rounds down. */
static void divide_down(const Tensor *tensor, size_t at, uint32_t count) {
    Number divisor = type_is_real(tensor->type) ? (Number){count} : (Number){.integer = count}, sum;
    if (!type_is_real(tensor->type)) {
        numbers_load(&sum, false, (Strand){tensor, (ptrdiff_t)at}, 1);
        update_element(tensor, at, BINARY_SUB, binary_at(BINARY_MOD, tensor->type, sum, divisor));
    }
    update_element(tensor, at, BINARY_DIV, divisor);
}

static bool run_scatter(const Run *run, Error *error) {
    static const Binary KINDS[] = {0, BINARY_ADD, BINARY_MUL, BINARY_MAX, BINARY_MIN, BINARY_ADD};
    const Scatter *scatter = run->layer->state;
    Tensor indices = run_input(run, INDICES), updates = run_input(run, UPDATES);
    Tensor output = run_output(run, 0);
    size_t size = type_size(output.type), slice = scatter->indexing.slice;
    size_t counted = run->layer->shared_floats;
    uint32_t *counts = memset(run->shared_scratch, 0, counted * sizeof *counts);
    bool are_reals = type_is_real(output.type);
    memcpy(output.data, run->inputs[DATA], tensor_bytes(&output));
    Located located = {};
    for (size_t pick = 0; pick < scatter->indexing.picks; pick++) {
        if (pick == located.picks.end &&
            !indexing_locate(&located, &scatter->indexing, &indices, error))
            return false;
        size_t offset = located.offsets[pick - located.picks.begin];
        if (scatter->reduction == REPLACE)
            copy_slice((char *)output.data + offset * size,
                       (char *)updates.data + pick * slice * size, slice * size);
        for (size_t i = 0; scatter->reduction != REPLACE && i < slice; i++) {
            Number update;
            numbers_load(&update, are_reals, (Strand){&updates, (ptrdiff_t)(pick * slice + i)}, 1);
            update_element(&output, offset + i, KINDS[scatter->reduction], update);
            if (counted)
                counts[offset + i]++;
        }
    }
    for (size_t i = 0; i < counted; i++)
        divide_down(&output, i, counts[i] + 1);
    return true;
}

static bool infer_tensor_scatter(Layer *layer, Error *error) {
    const Shape *cache = &layer->inputs[0]->shape, *update = &layer->inputs[1]->shape;
    Lines *lines = layer->state;
    if (!read_lines(lines, cache, node_int(layer->node, "axis", -2), error))
        return false;
    if (lines->axis == 0)
        return INVALID(error, "cannot write along the batch");
    Shape expected = *cache;
    expected.dims[lines->axis] = MIN(update->dims[lines->axis], cache->dims[lines->axis]);
    return expect_type_of(layer, 0, 1 << 1, error) &&
           expect_shape(layer->inputs[1], &expected, "update", error) &&
           expect_indices(layer_input(layer, 2), error) &&
           expect_count(layer_input(layer, 2), (size_t)cache->dims[0], "write indices", error) &&
           set_output_shape(layer, cache);
}

static bool run_tensor_scatter(const Run *run, Error *error) {
    const Lines *lines = run->layer->state;
    Tensor update = run_input(run, 1), starts = run_input(run, 2), output = run_output(run, 0);
    size_t bytes = lines->inner * type_size(output.type);
    size_t count = (size_t)update.shape.dims[lines->axis];
    size_t per_batch = lines->outer / (size_t)output.shape.dims[0];
    bool wraps = text_equal(node_string(run->layer->node, "mode", ""), "circular");
    memcpy(output.data, run->inputs[0], tensor_bytes(&output));
    for (size_t outer = 0; outer < lines->outer; outer++) {
        int64_t start = starts.data ? tensor_integer(&starts, outer / per_batch) : 0;
        if (start < 0 || (!wraps && (uint64_t)start > lines->length - count))
            return INVALID(error, "writing at %" PRId64 " runs past the cache", start);
        for (size_t i = 0; i < count; i++)
            memcpy((char *)output.data +
                       (outer * lines->length + ((size_t)start + i) % lines->length) * bytes,
                   (char *)update.data + (outer * count + i) * bytes, bytes);
    }
    return true;
}

static bool has_time_first(const Layer *layer) {
    return node_int(layer->node, "time_axis", 0) == 0;
}

static bool infer_reverse_sequence(Layer *layer, Error *error) {
    const Tensor *input = layer->inputs[0];
    return expect_rank(input, 2, MAX_RANK, error) && expect_indices(layer->inputs[1], error) &&
           expect_count(layer->inputs[1], (size_t)input->shape.dims[has_time_first(layer)],
                        "lengths", error) &&
           set_output_shape(layer, &input->shape);
}

static bool run_reverse_sequence(const Run *run, Error *error) {
    Tensor lengths = run_input(run, 1), output = run_output(run, 0);
    const int64_t *dims = output.shape.dims;
    bool time_first = has_time_first(run->layer);
    int64_t bytes = (int64_t)tensor_bytes(&output) / (dims[0] * dims[1]);
    int64_t time_step = time_first ? dims[1] * bytes : bytes;
    for (int64_t b = 0; b < dims[time_first]; b++) {
        int64_t length = tensor_integer(&lengths, (size_t)b);
        int64_t first = b * (time_first ? bytes : dims[1] * bytes);
        if (length < 0 || length > dims[!time_first])
            return INVALID(error, "the length %" PRId64 " is outside the sequence", length);
        for (int64_t t = 0; t < dims[!time_first]; t++)
            memcpy((char *)output.data + first + t * time_step,
                   (const char *)run->inputs[0] + first +
                       (t < length ? length - 1 - t : t) * time_step,
                   (size_t)bytes);
    }
    return true;
}

#define SCATTER                                                                                    \
    .required_inputs = 3, .state_size = sizeof(Scatter), .infer = infer_scatter,                   \
    .prepare = prepare_scatter, .run = run_scatter

const Operator op_scatter = {SCATTER, KIND(BY_ELEMENTS)};
const Operator op_scatter_elements = {SCATTER, KIND(BY_ELEMENTS)};
const Operator op_scatter_nd = {SCATTER, KIND(BY_TUPLES)};
const Operator op_tensor_scatter = {.required_inputs = 2,
                                    .optional_inputs = 1,
                                    .state_size = sizeof(Lines),
                                    .infer = infer_tensor_scatter,
                                    .run = run_tensor_scatter};
const Operator op_reverse_sequence = {
    .required_inputs = 2, .infer = infer_reverse_sequence, .run = run_reverse_sequence};
