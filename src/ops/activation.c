/* Activations. Each is a layer that does nothing but its epilogue, so fusing one is moving that. */
#include "ops/arguments.h"
#include "ops/rows.h"
#include "ops/running.h"

enum { CHUNK = 1024 };

static bool infer_activation(Layer *layer, Activation activation, Error *error) {
    layer->epilogue.activation = activation;
    return expect_floats(layer, error) && set_output_shape(layer, &layer->inputs[0]->shape);
}

static bool infer_relu(Layer *layer, Error *error) {
    return infer_activation(layer, (Activation){ACTIVATION_CLAMP, 0, INFINITY}, error);
}

static bool read_bound(float *bound, const Layer *layer, size_t input, Error *error) {
    const Tensor *tensor = layer_input(layer, input);
    if (tensor && shape_count(&tensor->shape) != 1)
        return INVALID(error, "a bound must be one number, not %s",
                       shape_text(&tensor->shape).text);
    if (tensor)
        *bound = *(const float *)tensor->data;
    return true;
}

static bool infer_clip(Layer *layer, Error *error) {
    float low = node_float(layer->node, "min", -INFINITY);
    float high = node_float(layer->node, "max", INFINITY);
    return expect_floats(layer, error) && read_bound(&low, layer, 1, error) &&
           read_bound(&high, layer, 2, error) &&
           infer_activation(layer, (Activation){ACTIVATION_CLAMP, low, high}, error);
}

static bool infer_leaky_relu(Layer *layer, Error *error) {
    float slope = node_float(layer->node, "alpha", 0.01F);
    return infer_activation(layer, (Activation){ACTIVATION_LEAKY_RELU, slope, 0}, error);
}

static bool infer_hard_sigmoid(Layer *layer, Error *error) {
    Activation activation = {ACTIVATION_HARD_SIGMOID, node_float(layer->node, "alpha", 0.2F),
                             node_float(layer->node, "beta", 0.5F)};
    return infer_activation(layer, activation, error);
}

static bool infer_hard_swish(Layer *layer, Error *error) {
    return infer_activation(layer, (Activation){ACTIVATION_HARD_SWISH, 1.F / 6, 0.5F}, error);
}

static bool infer_sigmoid(Layer *layer, Error *error) {
    return infer_activation(layer, (Activation){.kind = ACTIVATION_SIGMOID}, error);
}

static void activate_chunks(const Run *run, Range chunks, float *scratch) {
    (void)scratch;
    const Layer *layer = run->layer;
    size_t begin = chunks.begin * CHUNK;
    size_t end = MIN(chunks.end * CHUNK, stored_count(layer->outputs, layer->layout));
    layer->machine->kernels->activate(layer->epilogue.activation,
                                      (const float *)run->inputs[0] + begin,
                                      (float *)run->outputs[0] + begin, end - begin);
}

static bool run_activation(const Run *run, Error *error) {
    (void)error;
    size_t count = stored_count(run->layer->outputs, run->layer->layout);
    run_in_parallel(run, activate_chunks, divide_up(count, CHUNK), CHUNK / 2);
    return true;
}

#define ACTIVATION                                                                                 \
    .required_inputs = 1, .works_in_place = true, .role = ROLE_ACTIVATION,                         \
    .cost = cost_of_nothing, .input_rows = same_rows, .run = run_activation

const Operator op_relu = {ACTIVATION, .infer = infer_relu};
const Operator op_clip = {ACTIVATION, .optional_inputs = 2, .infer = infer_clip,
                          .shape_inputs = 1 << 1 | 1 << 2};
const Operator op_leaky_relu = {ACTIVATION, .infer = infer_leaky_relu};
const Operator op_hard_sigmoid = {ACTIVATION, .infer = infer_hard_sigmoid};
const Operator op_hard_swish = {ACTIVATION, .infer = infer_hard_swish};
const Operator op_sigmoid = {ACTIVATION, .infer = infer_sigmoid};
