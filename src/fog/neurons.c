#include "fog/neurons.h"

#include "train/sequence.h"

const char *const SQUASH_OPERATORS[] = {"Sigmoid", "Tanh", "Relu"};

static const float ADAM_MOMENTUM = 0.9F;
static const int64_t ONE = 1;

int sequence_add_floats(Graph *graph, Shape shape, const float *floats, Error *error) {
    int id = sequence_add_weight(graph, shape, 0, &(Random){}, error);
    if (id != NONE)
        memcpy(graph->values[id].tensor.data, floats, tensor_bytes(&graph->values[id].tensor));
    return id;
}

bool sequence_add_neurons(Graph *graph, const float *weights, const float *thresholds,
                          size_t inputs, size_t count, float gain, Error *error) {
    int ids[] = {
        sequence_add_floats(graph, (Shape){2, {(int64_t)count, (int64_t)inputs}}, weights, error),
        sequence_add_floats(graph, (Shape){1, {(int64_t)count}}, thresholds, error)};
    const float *factors = pool_copy(&graph->pool, (float[]){gain, -gain}, 2 * sizeof gain, error);
    Attribute *attributes = POOL_NEW(&graph->pool, Attribute, 3, error);
    if (ids[0] == NONE || ids[1] == NONE || !factors || !attributes ||
        !sequence_add(graph, "Gemm", (IdList){ids, 2}, error))
        return false;
    attributes[0] = (Attribute){"alpha", ATTRIBUTE_FLOAT, 1, .floats = &factors[0]};
    attributes[1] = (Attribute){"beta", ATTRIBUTE_FLOAT, 1, .floats = &factors[1]};
    attributes[2] = (Attribute){"transB", ATTRIBUTE_INT, 1, .ints = &ONE};
    graph->nodes[graph->node_count - 1].attributes = attributes;
    graph->nodes[graph->node_count - 1].attribute_count = 3;
    return true;
}

/* tanh(x) is 2 sigmoid(2x) - 1, and so runs on the sigmoid's kernel and gradient. */
static bool build_graph(Graph *graph, const NodeState *state, Squash squash, Error *error) {
    const float *weights = state->sets[SET_CURRENT];
    return sequence_start(graph, state->inputs, error) &&
           sequence_add_neurons(graph, weights, weights + state->neurons * state->inputs,
                                state->inputs, state->neurons, squash == SQUASH_TANH ? 2 : 1,
                                error) &&
           (squash == SQUASH_NONE ||
            sequence_add(graph, squash == SQUASH_RELU ? "Relu" : "Sigmoid", (IdList){}, error));
}

bool neurons_start(Neurons *neurons, const NodeState *state, Squash squash, size_t batch,
                   const TrainingSettings *training, Error *error) {
    *neurons = (Neurons){.squash = squash};
    if (!build_graph(&neurons->graph, state, squash, error) ||
        !(neurons->backprop = backprop_create_inner(&neurons->graph, batch, error)))
        return false;
    Backprop *backprop = neurons->backprop;
    bool is_plain = training->is_plain_descent;
    OptimizerSettings settings = {is_plain ? OPTIMIZER_SGD : OPTIMIZER_ADAMW,
                                  is_plain ? 0 : ADAM_MOMENTUM, (float)training->weight_decay};
    Optimizer *optimizer = &neurons->optimizer;
    neurons->inputs = backprop->input.values;
    neurons->input_residuals = backprop->input.gradients;
    neurons->output_residuals = backprop->output.gradients;
    neurons->outputs = squash == SQUASH_TANH
                           ? POOL_NEW(&backprop->pool, float, backprop->output.count, error)
                           : backprop->output.values;
    if (!neurons->outputs || !optimizer_start(optimizer, settings, backprop->parameters,
                                              backprop->parameter_count, &backprop->pool, error))
        return false;
    size_t bytes = is_plain ? 0 : state_parameter_count(state) * sizeof(float);
    memcpy(optimizer->velocities, state->sets[SET_VELOCITIES], bytes);
    memcpy(optimizer->squares, state->sets[SET_SQUARES], bytes);
    optimizer->steps_taken = state->progress.steps;
    return true;
}

void neurons_free(Neurons *neurons) {
    backprop_free(neurons->backprop);
    graph_free(&neurons->graph);
    *neurons = (Neurons){};
}

bool neurons_forward(Neurons *neurons, Error *error) {
    Variable output = neurons->backprop->output;
    if (!backprop_forward(neurons->backprop, error))
        return false;
    for (size_t i = 0; neurons->squash == SQUASH_TANH && i < output.count; i++)
        neurons->outputs[i] = 2 * output.values[i] - 1;
    return true;
}

bool neurons_learn(Neurons *neurons, float rate, Error *error) {
    Variable output = neurons->backprop->output;
    for (size_t i = 0; neurons->squash == SQUASH_TANH && i < output.count; i++)
        output.gradients[i] *= 2;
    if (!backprop_backward(neurons->backprop, error))
        return false;
    optimizer_step(&neurons->optimizer, rate);
    return true;
}

void neurons_save(const Neurons *neurons, NodeState *state) {
    const Optimizer *optimizer = &neurons->optimizer;
    float *saved = state->sets[SET_CURRENT];
    for (size_t p = 0; p < optimizer->parameter_count; p++) {
        Variable parameter = optimizer->parameters[p];
        memcpy(saved, parameter.values, parameter.count * sizeof(float));
        saved += parameter.count;
    }
    size_t bytes = optimizer->settings.kind == OPTIMIZER_ADAMW
                       ? state_parameter_count(state) * sizeof(float)
                       : 0;
    memcpy(state->sets[SET_VELOCITIES], optimizer->velocities, bytes);
    memcpy(state->sets[SET_SQUARES], optimizer->squares, bytes);
}
