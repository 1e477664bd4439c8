#include "prune/tutor.h"

#include "prune/centring.h"
#include "train/loss.h"

/* With this many examples, changing them no longer helps. */
static const double AMPLE_EXAMPLES = 20000, MOST_AUGMENTED = 0.9;

/* Each tap's squared error counts 1. But most of the logits' belongs to classes that play no part.
 */
static const float LOGITS_WEIGHT = 0.2F, SOFT_WEIGHT = 0.1F, TEMPERATURE = 2;

static void add_tap(Tutor *tutor, int value) {
    const Tensor *tensor = &tutor->subject->shapes[value];
    if (tutor->tap_count < MOST_TAPS && tensor->type == CLEAVE_FLOAT32 &&
        id_list_index((IdList){tutor->taps, tutor->tap_count}, value) == NONE)
        tutor->taps[tutor->tap_count++] = value;
}

static int logits_of(const Graph *graph, int scores) {
    const Node *node = &graph->nodes[MAX(graph->values[scores].producer, 0)];
    bool is_softmax = text_equal(node->type, "Softmax") || text_equal(node->type, "LogSoftmax");
    return is_softmax ? node->inputs.ids[0] : scores;
}

/* A classifier's last feature map tells far more of each image than its scores do. */
static int last_feature_map(const Subject *subject) {
    const Graph *graph = &subject->dense->graph;
    for (size_t at = subject->network.nodes.count; at-- > 0;) {
        int id = id_list_at(graph->nodes[subject->network.nodes.ids[at]].outputs, 0);
        if (id == NONE || subject->dense->is_fixed[id])
            continue;
        const Shape *shape = &subject->shapes[id].shape;
        if (shape->rank >= 3 && shape->dims[0] == 1 && shape->dims[1] > 1 &&
            shape_span(shape, 2, shape->rank) > 1)
            return id;
    }
    return NONE;
}

static void choose_taps(Tutor *tutor, const Judge *judge) {
    const Subject *subject = tutor->subject;
    IdList outputs = subject->network.outputs;
    if (!judge->is_classifier) {
        for (size_t i = 0; i < outputs.count; i++)
            add_tap(tutor, outputs.ids[i]);
        return;
    }
    add_tap(tutor, logits_of(&subject->dense->graph, outputs.ids[judge->scores_output]));
    tutor->has_logits = tutor->tap_count == 1;
    int features = last_feature_map(subject);
    if (features != NONE && features != subject->network.inputs.ids[0])
        add_tap(tutor, features);
}

/* The student takes a cast or transposed weight for a constant, and would not see it change. */
static bool check_sees_weights(const Tutor *tutor, Error *error) {
    const Subject *subject = tutor->subject;
    for (const Prunable *l = subject->layers; l < subject->layers + subject->layer_count; l++) {
        IdList inputs = subject->dense->graph.nodes[l->node].inputs;
        const int origins[] = {l->weight, l->bias};
        for (size_t i = 0; i < COUNT_OF(origins); i++)
            if (origins[i] != NONE && origins[i] != inputs.ids[1 + i] &&
                !backprop_find_parameter(tutor->student, origins[i]))
                return UNSUPPORTED(error, "%s gets its weights through a Cast or a Transpose",
                                   subject_layer_text(subject, l).text);
    }
    return true;
}

bool tutor_start(Tutor *tutor, const Judge *judge, size_t batch, Error *error) {
    Subject *subject = judge->subject;
    *tutor = (Tutor){subject, judge->feed, .batch = batch};
    IdList inputs = subject->network.inputs;
    const Tensor *input = &subject->shapes[inputs.ids[0]];
    choose_taps(tutor, judge);
    if (inputs.count != 1 || input->type != CLEAVE_FLOAT32 || input->shape.rank < 2 ||
        input->shape.dims[0] != 1 || tutor->tap_count == 0)
        return UNSUPPORTED(error, "training needs float32 outputs, and one float32 input with one "
                                  "example in each file");

    IdList taps = {tutor->taps, tutor->tap_count};
    BackpropSetup setup = {batch, inputs.ids[0], input->shape, taps};
    if (!(tutor->student =
              backprop_create_part(&subject->sparse->graph, &setup, subject->workers, error)) ||
        !check_sees_weights(tutor, error) ||
        !(tutor->teacher = runner_create(subject->dense, subject->workers, inputs, taps, error)))
        return false;
    for (size_t t = 0; t < taps.count; t++) {
        size_t count = tutor->student->outputs[t].count;
        if (count != batch * shape_count(&subject->shapes[taps.ids[t]].shape))
            return UNSUPPORTED(error, "an output does not have a part for each example");
        if (!(tutor->targets[t] = pool_aligned(&tutor->pool, count, sizeof(float), error)))
            return false;
    }
    return (tutor->labels = POOL_NEW(&tutor->pool, int, batch, error)) != nullptr;
}

void tutor_free(Tutor *tutor) {
    backprop_free(tutor->student);
    runner_free(tutor->teacher);
    pool_free(&tutor->pool);
    pool_free(&tutor->optimizer_pool);
    *tutor = (Tutor){};
}

bool tutor_start_optimizer(Tutor *tutor, OptimizerKind kind, Error *error) {
    static const double LEAST_SIZE = 1e-3;
    const Subject *subject = tutor->subject;
    const Backprop *student = tutor->student;
    Optimizer *optimizer = &tutor->optimizer;
    pool_free(&tutor->optimizer_pool);
    if (!optimizer_start(optimizer, (OptimizerSettings){kind, 0.9F}, student->parameters,
                         student->parameter_count, &tutor->optimizer_pool, error))
        return false;
    optimizer->workers = subject->workers;
    for (size_t p = 0; p < student->parameter_count; p++) {
        const Variable *parameter = &student->parameters[p];
        const Tensor *original = &subject->dense->graph.values[parameter->value].tensor;
        WeightMatrix dense = {original->data, 1, parameter->count, 1};
        double size = fmax(sqrt(matrix_squares(dense) / (double)parameter->count), LEAST_SIZE);
        optimizer->rate_scales[p] = kind == OPTIMIZER_ADAMW ? (float)size : 1;
        /* A layer that is left out may have been pruned before. */
        optimizer->keeps_zeros[p] = original->shape.rank > 1 && matrix_zeros(dense) > 0 &&
                                    matrix_zeros(dense) < parameter->count;
        for (size_t l = 0; l < subject->layer_count; l++)
            optimizer->keeps_zeros[p] |= subject->layers[l].weight == parameter->value;
    }
    return true;
}

/* A batch has one shape, so an example of another is passed over. */
static bool draw_example(const Tutor *tutor, Random *random, int *label, Error *error) {
    enum { MOST_DRAWS = 1000 };
    Feed *feed = tutor->feed;
    int input = tutor->student->input.value;
    for (int draw = 0; draw < MOST_DRAWS; draw++) {
        size_t index = feed->fitting.begin + random_below(random, range_size(feed->fitting));
        if (!feed_load(feed, index, error))
            return false;
        *label = feed->source->labels[index];
        if (shape_equal(&feed->values[input].shape, &tutor->subject->shapes[input].shape))
            return true;
    }
    return INVALID(error, "too few examples are of one shape to train on");
}

static bool draw_row(const Tutor *tutor, Random *random, float *row, int *label, Error *error) {
    Feed *feed = tutor->feed;
    double share = fmin(1 - (double)range_size(feed->fitting) / AMPLE_EXAMPLES, MOST_AUGMENTED);
    if (!draw_example(tutor, random, label, error))
        return false;
    /* A label may not hold for a changed image, so more of those stay as they are. */
    if (feed_can_vary(feed) && random_fraction(random) < (*label >= 0 ? share / 2 : share)) {
        *label = NONE;
        if (!feed_vary(feed, random, error))
            return false;
    }
    const Tensor *input = &feed->values[tutor->student->input.value];
    memcpy(row, input->data, tensor_bytes(input));
    return true;
}

static bool ask_teacher(const Tutor *tutor, size_t row, float *input, Error *error) {
    Tensor *values = tutor->feed->values;
    int id = tutor->student->input.value;
    values[id] = tutor->subject->shapes[id];
    values[id].data = input;
    if (!runner_run(tutor->teacher, values, &(Meter){}, error))
        return false;
    for (size_t t = 0; t < tutor->tap_count; t++) {
        const Tensor *answer = &values[tutor->taps[t]];
        memcpy(tutor->targets[t] + row * shape_count(&answer->shape), answer->data,
               tensor_bytes(answer));
    }
    return true;
}

static bool fill_batch(const Tutor *tutor, Random *random, Error *error) {
    Variable input = tutor->student->input;
    for (size_t row = 0; row < tutor->batch; row++) {
        float *data = input.values + row * (input.count / tutor->batch);
        if (!draw_row(tutor, random, data, &tutor->labels[row], error) ||
            !ask_teacher(tutor, row, data, error))
            return false;
    }
    return backprop_forward(tutor->student, error);
}

/* The squared error over the targets' variance, so that all taps count alike. */
static double relative_error(Variable output, const float *targets, double weight) {
    double sum = 0, squares = 0, count = (double)output.count;
    for (size_t i = 0; i < output.count; i++) {
        sum += targets[i];
        squares += targets[i] * targets[i];
    }
    float factor = (float)(weight / fmax((squares - sum * sum / count) / count, 1e-12));
    double loss = loss_squared_error(output, targets);
    for (size_t i = 0; i < output.count; i++)
        output.gradients[i] *= factor;
    return loss * factor;
}

bool tutor_step(Tutor *tutor, Random *random, double *loss, Error *error) {
    if (!fill_batch(tutor, random, error))
        return false;
    const Variable *outputs = tutor->student->outputs;
    *loss = 0;
    for (size_t t = 0; t < tutor->tap_count; t++)
        *loss += relative_error(outputs[t], tutor->targets[t],
                                t == 0 && tutor->has_logits ? LOGITS_WEIGHT : 1);
    if (tutor->has_logits)
        *loss += SOFT_WEIGHT * loss_distillation(*outputs, tutor->batch, *tutor->targets,
                                                 TEMPERATURE, SOFT_WEIGHT) +
                 loss_cross_entropy(*outputs, tutor->batch, tutor->labels, 1);
    return backprop_backward(tutor->student, error);
}

void tutor_descend(Tutor *tutor, float rate) {
    centring_enter(tutor->subject, tutor->student);
    optimizer_step(&tutor->optimizer, rate);
    centring_leave(tutor->subject, tutor->student);
}
