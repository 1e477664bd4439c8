/* NonMaxSuppression. */
#include "data/boxes.h"
#include "ops/arguments.h"
#include "ops/running.h"

enum { BOXES, SCORES, MOST_BOXES, MOST_OVERLAP, LEAST_SCORE };

typedef struct {
    int64_t most; /* for each class */
    double most_overlap, least_score;
} State;

static bool infer_suppression(Layer *layer, Error *error) {
    State *state = layer->state;
    const Tensor *scores = layer->inputs[SCORES];
    const int64_t *dims = scores->shape.dims;
    state->least_score = -INFINITY;
    if (!expect_rank(scores, 3, 3, error) ||
        !expect_shape(layer->inputs[BOXES], &(Shape){3, {dims[0], dims[2], 4}}, "boxes", error) ||
        !read_whole(&state->most, layer, MOST_BOXES, "limit on boxes", error) ||
        !read_number(&state->most_overlap, layer, MOST_OVERLAP, "overlap threshold", error) ||
        !read_number(&state->least_score, layer, LEAST_SCORE, "score threshold", error))
        return false;
    state->most = CLAMP(state->most, 0, dims[2]);
    int64_t rows = 0;
    for (size_t at = 0; state->most > 0 && at < shape_count(&scores->shape);) {
        int64_t candidates = 0;
        for (int64_t i = 0; i < dims[2]; i++)
            candidates += tensor_real(scores, at++) > state->least_score;
        rows += MIN(candidates, state->most);
        layer->window_reads += 20 * (double)candidates * (double)MIN(candidates, state->most);
    }
    layer->outputs[0] = (Tensor){CLEAVE_INT64, {2, {rows, 3}}};
    return true;
}

static void prepare_suppression(Layer *layer) {
    layer->shared_floats =
        (size_t)layer->inputs[SCORES]->shape.dims[2] * sizeof(Box) / sizeof(float);
}

static Box read_box(const Tensor *boxes, size_t index, bool is_centred) {
    float n[4];
    for (size_t i = 0; i < 4; i++)
        n[i] = (float)tensor_real(boxes, 4 * index + i);
    if (is_centred)
        return (Box){n[0] - n[2] / 2, n[1] - n[3] / 2, n[0] + n[2] / 2, n[1] + n[3] / 2};
    return (Box){MIN(n[1], n[3]), MIN(n[0], n[2]), MAX(n[1], n[3]), MAX(n[0], n[2])};
}

static bool run_suppression(const Run *run, Error *) {
    const State *state = run->layer->state;
    Tensor places = run_input(run, BOXES), scores = run_input(run, SCORES);
    size_t classes = (size_t)scores.shape.dims[1], length = (size_t)scores.shape.dims[2];
    bool is_centred = node_int(run->layer->node, "center_point_box", 0);
    Box *boxes = (Box *)run->shared_scratch;
    int64_t *row = run->outputs[0];
    for (size_t list = 0; list < shape_span(&scores.shape, 0, 2); list++) {
        size_t count = 0;
        for (size_t i = 0; i < length; i++) {
            double score = tensor_real(&scores, list * length + i);
            if (!(score > state->least_score))
                continue;
            boxes[count] = read_box(&places, list / classes * length + i, is_centred);
            boxes[count].score = (float)score;
            boxes[count++].index = i;
        }
        count = boxes_suppress(boxes, count, (float)state->most_overlap, (size_t)state->most);
        for (size_t i = 0; i < count; i++, row += 3)
            row[0] = (int64_t)(list / classes), row[1] = (int64_t)(list % classes),
            row[2] = (int64_t)boxes[i].index;
    }
    run->layer->outputs->shape.dims[0] = (row - (int64_t *)run->outputs[0]) / 3;
    return true;
}

const Operator op_non_max_suppression = {.required_inputs = 2,
                                         .optional_inputs = 3,
                                         .state_size = sizeof(State),
                                         .is_dynamic = true,
                                         .infer = infer_suppression,
                                         .prepare = prepare_suppression,
                                         .run = run_suppression};
