/* NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss. */
#include <inttypes.h>

#include "ops/lines.h"
#include "ops/running.h"

enum { SCORES, TARGETS, WEIGHTS };
enum { OF_LOGARITHMS, OF_LOGITS };
enum { MEAN, SUM, EACH };

typedef struct {
    Lines lines;
    int reduction;
} State;

static bool infer_loss(Layer *layer, Error *error) {
    static const char *const REDUCTIONS[] = {"mean", "sum", "none", nullptr};
    State *state = layer->state;
    const Tensor *scores = layer->inputs[SCORES];
    if (!read_lines(&state->lines, &scores->shape, 1, error) ||
        !read_choice(&state->reduction, layer, "reduction", REDUCTIONS, error))
        return false;
    Shape targets = {scores->shape.rank - 1};
    for (int axis = 0; axis < targets.rank; axis++)
        targets.dims[axis] = scores->shape.dims[axis + (axis > 0)];
    layer->outputs[1] = (Tensor){scores->type, scores->shape};
    layer->window_reads = 50 * (double)shape_count(&scores->shape);
    return expect_elements(scores, error) && expect_indices(layer->inputs[TARGETS], error) &&
           expect_shape(layer->inputs[TARGETS], &targets, "targets", error) &&
           expect_count(layer_input(layer, WEIGHTS), state->lines.length, "weights", error) &&
           set_output_shape(layer, state->reduction == EACH ? &targets : &(Shape){});
}

static void prepare_loss(Layer *layer) {
    layer->shared_floats = ((const Lines *)layer->state)->length * sizeof(Number) / sizeof(float);
}

static bool run_loss(const Run *run, Error *error) {
    const State *state = run->layer->state;
    const Attribute *ignored = node_attribute(run->layer->node, "ignore_index", ATTRIBUTE_INT);
    Tensor scores = run_input(run, SCORES), targets = run_input(run, TARGETS),
           weights = run_input(run, WEIGHTS);
    Tensor losses = run_output(run, 0), logarithms = run_output(run, 1);
    Number *line = (Number *)run->shared_scratch;
    size_t classes = state->lines.length;
    double total = 0, total_weight = 0;
    for (size_t i = 0; i < shape_count(&targets.shape); i++) {
        numbers_load(line, true, line_of(&scores, &state->lines, classes, i), classes);
        if (layer_kind(run->layer) == OF_LOGITS)
            take_softmax(line, classes, LINE_LOG_SOFTMAX);
        if (logarithms.data)
            numbers_store(line_of(&logarithms, &state->lines, classes, i), line, true, classes);
        int64_t target = tensor_integer(&targets, i);
        bool counts = !ignored || target != ignored->ints[0];
        if (counts && (uint64_t)target >= classes)
            return INVALID(error, "the target %" PRId64 " is outside its %zu classes", target,
                           classes);
        double weight = !counts ? 0 : weights.data ? tensor_real(&weights, (size_t)target) : 1;
        double loss = counts ? -weight * line[target].real : 0;
        if (state->reduction == EACH)
            tensor_set_real(&losses, i, loss);
        total += loss, total_weight += weight;
    }
    if (state->reduction != EACH)
        tensor_set_real(&losses, 0, state->reduction == MEAN ? total / total_weight : total);
    return true;
}

#define LOSS                                                                                       \
    .required_inputs = 2, .optional_inputs = 1, .state_size = sizeof(State), .infer = infer_loss,  \
    .prepare = prepare_loss, .run = run_loss

const Operator op_negative_log_likelihood_loss = {LOSS, KIND(OF_LOGARITHMS)};
const Operator op_softmax_cross_entropy_loss = {LOSS, KIND(OF_LOGITS)};
