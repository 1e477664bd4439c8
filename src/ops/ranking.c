/* ArgMax, ArgMin and TopK. */
#include <inttypes.h>
#include <stdlib.h>

#include "ops/arguments.h"
#include "ops/running.h"

enum { SMALLEST, LARGEST };
enum { COLUMNS_AT_ONCE = 256, MOST_EXACT_FLOAT = 1 << 24 };

typedef struct {
    int64_t rank, index;
} Candidate;

static bool infer_extreme(Layer *layer, Error *error) {
    Lines *lines = layer->state;
    const Shape *input = &layer->inputs[0]->shape;
    if (!read_lines(lines, input, node_int(layer->node, "axis", 0), error))
        return false;
    Shape *shape = &layer->outputs->shape;
    for (int axis = 0; axis < input->rank; axis++)
        if (axis != lines->axis || node_int(layer->node, "keepdims", 1))
            shape->dims[shape->rank++] = axis == lines->axis ? 1 : input->dims[axis];
    layer->outputs->type = CLEAVE_INT64;
    layer->window_reads = 10 * (double)shape_count(input);
    return lines->length > 0 || INVALID(error, "has no elements to choose from");
}

static void prepare_ranking(Layer *layer) {
    size_t each = (sizeof(Number) + sizeof(Candidate)) / sizeof(float);
    layer->thread_floats = ((const Lines *)layer->state)->length * each;
}

/* The better of two has the greater rank. */
static void load_line(Number *ranks, const Tensor *input, const Lines *lines, size_t index,
                      bool seeks_largest) {
    numbers_load_ranks(ranks, line_of(input, lines, lines->length, index), lines->length);
    for (size_t i = 0; !seeks_largest && i < lines->length; i++)
        ranks[i].integer = ~ranks[i].integer;
}

static void find_extremes(const Run *run, Range indices, float *scratch) {
    const Lines *lines = run->layer->state;
    Tensor input = run_input(run, 0);
    Number *ranks = (Number *)scratch;
    bool takes_last = node_int(run->layer->node, "select_last_index", 0);
    for (size_t index = indices.begin; index < indices.end; index++) {
        load_line(ranks, &input, lines, index, layer_kind(run->layer) == LARGEST);
        Candidate best = {ranks[0].integer, 0};
        for (size_t i = 1; i < lines->length; i++)
            if (ranks[i].integer > best.rank || (takes_last && ranks[i].integer == best.rank))
                best = (Candidate){ranks[i].integer, (int64_t)i};
        ((int64_t *)run->outputs[0])[index] = best.index;
    }
}

/* For float32 lines that lie side by side, as a segmenter's classes do. */
static void find_extremes_across(const Run *run, Range indices, float *scratch) {
    const Lines *lines = run->layer->state;
    float places[COLUMNS_AT_ONCE], sign = layer_kind(run->layer) == LARGEST ? 1 : -1;
    for (size_t first = indices.begin, count; first < indices.end; first += count) {
        size_t column = first % lines->inner;
        count = MIN(MIN(lines->inner - column, indices.end - first), COUNT_OF(places));
        run->layer->machine->kernels->find_peak_rows(
            (const float *)run->inputs[0] + (first - column) * lines->length + column, lines->inner,
            lines->length, count, sign, places);
        for (size_t i = first; i < first + count; i++)
            if (isnan(places[i - first]))
                find_extremes(run, (Range){i, i + 1}, scratch);
            else
                ((int64_t *)run->outputs[0])[i] = (int64_t)places[i - first];
    }
}

static void find_extremes_along(const Run *run, Range indices, float *scratch) {
    size_t length = ((const Lines *)run->layer->state)->length;
    for (size_t i = indices.begin; i < indices.end; i++) {
        size_t place = run->layer->machine->kernels->find_peak(
            (const float *)run->inputs[0] + i * length, layer_kind(run->layer) == LARGEST ? 1 : -1,
            length);
        if (place == SIZE_MAX)
            find_extremes(run, (Range){i, i + 1}, scratch);
        else
            ((int64_t *)run->outputs[0])[i] = (int64_t)place;
    }
}

static bool run_extreme(const Run *run, Error *) {
    const Lines *lines = run->layer->state;
    bool has_kernel = run->layer->inputs[0]->type == CLEAVE_FLOAT32 &&
                      lines->length <= MOST_EXACT_FLOAT &&
                      !node_int(run->layer->node, "select_last_index", 0);
    run_in_parallel(run,
                    !has_kernel        ? find_extremes
                    : lines->inner > 1 ? find_extremes_across
                                       : find_extremes_along,
                    lines->outer * lines->inner,
                    has_kernel ? lines->length / 2 + 3 : 5 * lines->length + 30);
    return true;
}

static bool infer_top_k(Layer *layer, Error *error) {
    Lines *lines = layer->state;
    Shape shape = layer->inputs[0]->shape;
    int64_t k = node_int(layer->node, "k", -1);
    if (!read_lines(lines, &shape, node_int(layer->node, "axis", -1), error) ||
        !read_whole(&k, layer, 1, "k", error))
        return false;
    if (k < 0 || k > (int64_t)lines->length)
        return INVALID(error, "cannot take the top %" PRId64 " of %zu", k, lines->length);
    layer->window_reads = 300 * (double)shape_count(&shape);
    shape.dims[lines->axis] = k;
    layer->outputs[1] = (Tensor){CLEAVE_INT64, shape};
    return set_output_shape(layer, &shape);
}

static int compare_candidates(const void *first, const void *second) {
    const Candidate *a = first, *b = second;
    return a->rank != b->rank ? (a->rank > b->rank ? -1 : 1) : a->index < b->index ? -1 : 1;
}

/* Whenever twice `k` have gathered, the worse half go, and set the bar for the rest. */
static void select_best(Candidate *kept, size_t k, const Number *ranks, size_t length) {
    size_t count = 0;
    bool has_bar = false;
    for (size_t i = 0; i < length; i++) {
        if (!has_bar || ranks[i].integer > kept[k - 1].rank)
            kept[count++] = (Candidate){ranks[i].integer, (int64_t)i};
        if (count == 2 * k || i + 1 == length) {
            qsort(kept, count, sizeof *kept, compare_candidates);
            count = k, has_bar = true;
        }
    }
}

static void find_top(const Run *run, Range indices, float *scratch) {
    const Lines *lines = run->layer->state;
    Tensor input = run_input(run, 0), values = run_output(run, 0);
    int64_t *places = run_output(run, 1).data;
    size_t k = (size_t)values.shape.dims[lines->axis], size = type_size(input.type);
    Number *ranks = (Number *)scratch;
    Candidate *best = (Candidate *)(ranks + lines->length);
    for (size_t index = indices.begin; index < indices.end; index++) {
        load_line(ranks, &input, lines, index, node_int(run->layer->node, "largest", 1));
        select_best(best, k, ranks, lines->length);
        Strand from = line_of(&input, lines, lines->length, index),
               to = line_of(&values, lines, k, index);
        for (size_t i = 0, at = (size_t)to.first; i < k; i++, at += lines->inner) {
            memcpy((char *)values.data + at * size,
                   (char *)input.data + (size_t)(from.first + best[i].index * from.step) * size,
                   size);
            if (places)
                places[at] = best[i].index;
        }
    }
}

static bool run_top_k(const Run *run, Error *) {
    const Lines *lines = run->layer->state;
    run_in_parallel(run, find_top, lines->outer * lines->inner, 20 * lines->length);
    return true;
}

#define RANKING .required_inputs = 1, .state_size = sizeof(Lines), .prepare = prepare_ranking

const Operator op_arg_max = {RANKING, KIND(LARGEST), .infer = infer_extreme, .run = run_extreme};
const Operator op_arg_min = {RANKING, KIND(SMALLEST), .infer = infer_extreme, .run = run_extreme};
const Operator op_top_k = {RANKING, .optional_inputs = 1, .shape_inputs = 1 << 1,
                           .infer = infer_top_k, .run = run_top_k};
