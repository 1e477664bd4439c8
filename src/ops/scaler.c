/* Scaler, which scikit-learn's exporter writes for a StandardScaler. */
#include "ops/arguments.h"
#include "ops/running.h"

static bool infer_scaler(Layer *layer, Error *error) {
    const Attribute **lists = layer->state;
    const Shape *shape = &layer->inputs[0]->shape;
    lists[0] = node_attribute(layer->node, "offset", ATTRIBUTE_FLOATS);
    lists[1] = node_attribute(layer->node, "scale", ATTRIBUTE_FLOATS);
    for (size_t i = 0; i < 2; i++)
        if (!lists[i] || lists[i]->count == 0 ||
            (lists[i]->count > 1 &&
             (int64_t)lists[i]->count != broadcast_size(shape, MAX_RANK, MAX_RANK - 1)))
            return INVALID(error, "its offsets and scales do not fit the input %s",
                           shape_text(shape).text);
    layer->outputs[0] = (Tensor){CLEAVE_FLOAT32, *shape};
    return true;
}

static bool run_scaler(const Run *run, Error *error) {
    (void)error;
    const Attribute *const *lists = run->layer->state, *offset = lists[0], *scale = lists[1];
    Tensor input = run_input(run, 0);
    for (size_t i = 0; i < shape_count(&input.shape); i++)
        ((float *)run->outputs[0])[i] =
            (float)((tensor_real(&input, i) - offset->floats[i % offset->count]) *
                    scale->floats[i % scale->count]);
    return true;
}

const Operator op_scaler = {.required_inputs = 1,
                            .state_size = 2 * sizeof(const Attribute *),
                            .sets_types = true,
                            .infer = infer_scaler,
                            .run = run_scaler};
