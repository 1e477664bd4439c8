/* Scaler and Imputer, which scikit-learn's exporter writes for StandardScaler and SimpleImputer. */
#include "ops/arguments.h"
#include "ops/running.h"

static bool fits_columns(const Attribute *list, const Shape *shape) {
    return list && list->count > 0 &&
           (list->count == 1 ||
            (int64_t)list->count == broadcast_size(shape, MAX_RANK, MAX_RANK - 1));
}

static bool infer_scaler(Layer *layer, Error *error) {
    const Attribute **lists = layer->state;
    const Shape *shape = &layer->inputs[0]->shape;
    lists[0] = node_attribute(layer->node, "offset", ATTRIBUTE_FLOATS);
    lists[1] = node_attribute(layer->node, "scale", ATTRIBUTE_FLOATS);
    if (!fits_columns(lists[0], shape) || !fits_columns(lists[1], shape))
        return INVALID(error, "its offsets and scales do not fit the input %s",
                       shape_text(shape).text);
    layer->outputs[0] = (Tensor){CLEAVE_FLOAT32, *shape};
    return true;
}

static bool run_scaler(const Run *run, Error *) {
    const Attribute *const *lists = run->layer->state, *offset = lists[0], *scale = lists[1];
    Tensor input = run_input(run, 0);
    for (size_t i = 0; i < shape_count(&input.shape); i++)
        ((float *)run->outputs[0])[i] =
            (float)((tensor_real(&input, i) - offset->floats[i % offset->count]) *
                    scale->floats[i % scale->count]);
    return true;
}

static const Attribute *imputed_values(const Layer *layer) {
    return node_attribute(layer->node, "imputed_value_floats", ATTRIBUTE_FLOATS);
}

static bool infer_imputer(Layer *layer, Error *error) {
    const Shape *shape = &layer->inputs[0]->shape;
    return fits_columns(imputed_values(layer), shape)
               ? set_output_shape(layer, shape)
               : INVALID(error, "its values do not fit the input %s", shape_text(shape).text);
}

static bool run_imputer(const Run *run, Error *) {
    const Attribute *values = imputed_values(run->layer);
    double missing = node_float(run->layer->node, "replaced_value_float", 0);
    Tensor input = run_input(run, 0), output = run_output(run, 0);
    for (size_t i = 0; i < shape_count(&input.shape); i++) {
        double x = tensor_real(&input, i);
        bool is_missing = isnan(missing) ? isnan(x) : x == missing;
        tensor_set_real(&output, i, is_missing ? values->floats[i % values->count] : x);
    }
    return true;
}

const Operator op_imputer = {.required_inputs = 1, .infer = infer_imputer, .run = run_imputer};
const Operator op_scaler = {.required_inputs = 1,
                            .state_size = 2 * sizeof(const Attribute *),
                            .sets_types = true,
                            .infer = infer_scaler,
                            .run = run_scaler};
