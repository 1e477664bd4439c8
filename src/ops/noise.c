/* RandomNormalLike, which speech synthesis and autoencoders draw from. */
#include <sys/random.h>

#include "base/random.h"
#include "ops/arguments.h"
#include "ops/running.h"

static bool infer_noise(Layer *layer, Error *error) {
    Random *random = layer->state;
    const Attribute *seed = node_attribute(layer->node, "seed", ATTRIBUTE_FLOAT);
    if (seed)
        memcpy(&random->state, seed->floats, sizeof *seed->floats);
    else if (getentropy(&random->state, sizeof random->state) != 0)
        return FAIL_ERRNO(error, "cannot get a seed");
    layer->outputs->shape = layer->inputs[0]->shape;
    layer->window_reads = 100 * (double)shape_count(&layer->outputs->shape);
    return read_type(&layer->outputs->type, layer, "dtype", declared_type(layer->inputs[0]),
                     error) &&
           (type_is_real(layer->outputs->type) || INVALID(error, "its type must be a float"));
}

/* By Box and Muller's transform. */
static double random_normal(Random *random) {
    double radius = sqrt(-2 * log(1 - random_fraction(random)));
    return radius * cos(2 * M_PI * random_fraction(random));
}

static bool run_noise(const Run *run, Error *) {
    const Node *node = run->layer->node;
    double mean = node_float(node, "mean", 0), scale = node_float(node, "scale", 1);
    Tensor output = run_output(run, 0);
    for (size_t i = 0, count = shape_count(&output.shape); i < count; i++)
        tensor_set_real(&output, i, mean + scale * random_normal(run->layer->state));
    return true;
}

const Operator op_random_normal_like = {.required_inputs = 1,
                                        .state_size = sizeof(Random),
                                        .is_random = true,
                                        .sets_types = true,
                                        .infer = infer_noise,
                                        .run = run_noise};
