/* The gradient of every activation, from the description that its layer gives the kernels. */
#include "train/gradient.h"

/* Without a branch, which would be mispredicted for half of a Relu's inputs. */
static float one_if_between(float x, float low, float high) {
    return (float)((x > low) & (x < high));
}

static float slope(Activation activation, float x, float y) {
    float a = activation.a, b = activation.b;
    switch (activation.kind) {
    case ACTIVATION_CLAMP: return one_if_between(x, a, b);
    case ACTIVATION_LEAKY_RELU: return x > 0 ? 1 : a;
    case ACTIVATION_HARD_SIGMOID: return a * one_if_between(y, 0, 1);
    case ACTIVATION_HARD_SWISH:
        return CLAMP(a * x + b, 0, 1) + a * x * one_if_between(a * x + b, 0, 1);
    case ACTIVATION_SIGMOID: return y * (1 - y);
    default: return 1; /* none: SiLU arises only from fusion, which training does without */
    }
}

bool gradient_of_activation(const Backward *backward, Error *error) {
    (void)error;
    const Run *run = backward->forward;
    const Activation activation = run->layer->epilogue.activation;
    const float *x = run->inputs[0], *y = run->outputs[0];
    float *of_x = backward->of_inputs[0];
    size_t count = shape_count(&run->layer->outputs->shape);
    for (size_t i = 0; i < count; i++)
        of_x[i] += backward->of_output[i] * slope(activation, x[i], y[i]);
    return true;
}
