/* SwiGLU and GeGLU: an activation of the first input, times the second. */
#include "ops/activation.h"
#include "ops/arguments.h"
#include "ops/running.h"

enum { BY_SWISH, BY_GELU, CHUNK = 1024 };

static bool infer_gated(Layer *layer, Error *error) {
    Activation *gate = layer->state;
    const Shape *shape = &layer->inputs[0]->shape;
    gate->kind = ACTIVATION_SIGMOID;
    return (layer_kind(layer) == BY_SWISH || activation_read_gelu(gate, layer, error)) &&
           expect_floats(layer, error) &&
           expect_shape(layer->inputs[1], shape, "second input", error) &&
           set_output_shape(layer, shape);
}

static void gate_elements(const Run *run, Range elements, float *) {
    const Kernels *kernels = run->layer->machine->kernels;
    bool is_swish = layer_kind(run->layer) == BY_SWISH;
    float alpha = is_swish ? node_float(run->layer->node, "alpha", 1) : 1;
    for (size_t at = elements.begin; at < elements.end; at += CHUNK) {
        size_t count = MIN(elements.end - at, (size_t)CHUNK);
        float *y = (float *)run->outputs[0] + at;
        Operand a = {(const float *)run->inputs[0] + at, 1},
                b = {(const float *)run->inputs[1] + at, 1};
        kernels->arithmetic(ARITHMETIC_MUL, a, (Operand){&alpha, 0}, NO_CLAMP, y, count);
        kernels->activate(*(const Activation *)run->layer->state, y, y, count);
        if (is_swish)
            kernels->arithmetic(ARITHMETIC_MUL, (Operand){y, 1}, a, NO_CLAMP, y, count);
        kernels->arithmetic(ARITHMETIC_MUL, (Operand){y, 1}, b, NO_CLAMP, y, count);
    }
}

static bool run_gated(const Run *run, Error *) {
    run_in_parallel(run, gate_elements, shape_count(&run->layer->outputs->shape), 1);
    return true;
}

#define GATED                                                                                      \
    .required_inputs = 2, .state_size = sizeof(Activation), .infer = infer_gated, .run = run_gated

const Operator op_swiglu = {GATED, KIND(BY_SWISH)};
const Operator op_geglu = {GATED, KIND(BY_GELU)};
