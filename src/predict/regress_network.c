/* ANN: a perceptron with two hidden layers of Relu units, trained by src/train. */
#include "predict/regress_fit.h"
#include "train/sequence.h"
#include "train/train.h"

enum { WEIGHTS }; /* for each layer: an inputs x outputs matrix, and then the bias */
enum { LAYERS = 3, WIDEST = 48 };
static_assert((int)WIDEST >= (int)MAX_FEATURES, "the features are a layer's inputs");

static const size_t UNITS[LAYERS] = {WIDEST, 32, 1};
static const Training TRAINING = {.loss = loss_squared_error,
                                  .optimizer = {OPTIMIZER_ADAMW, 0.9F, .weight_decay = 1},
                                  .rate = 0.01F,
                                  .batch = 32,
                                  .epochs = 120};

static size_t inputs_of(const Fit *fit, size_t layer) {
    return layer == 0 ? fit->width : UNITS[layer - 1];
}

static bool build_graph(Graph *graph, const Fit *fit, Error *error) {
    Random random = {1};
    bool ok = sequence_start(graph, fit->width, error);
    for (size_t layer = 0; ok && layer < LAYERS; layer++)
        ok = (layer == 0 || sequence_add(graph, "Relu", (IdList){}, error)) &&
             sequence_add_dense(graph, inputs_of(fit, layer), UNITS[layer], &random, error);
    return ok;
}

static float *as_floats(const double *numbers, size_t count, Pool *pool, Error *error) {
    float *floats = POOL_NEW(pool, float, count, error);
    for (size_t i = 0; floats && i < count; i++)
        floats[i] = (float)numbers[i];
    return floats;
}

static bool append_weights(Fit *fit, const Graph *graph, Error *error) {
    for (size_t v = 0; v < graph->value_count; v++) {
        const Tensor *tensor = &graph->values[v].tensor;
        for (size_t i = 0; graph->values[v].is_weight && i < shape_count(&tensor->shape); i++)
            if (!fit_append(fit, WEIGHTS, &(double){((const float *)tensor->data)[i]}, 1, error))
                return false;
    }
    return true;
}

bool fit_ann(Fit *fit, const Dataset *data, Pool *scratch, Error *error) {
    Examples examples = {data->count,
                         as_floats(data->features, data->count * data->width, scratch, error),
                         as_floats(data->targets, data->count, scratch, error)};
    Graph graph = {};
    bool ok = examples.inputs && examples.targets && build_graph(&graph, fit, error) &&
              train_graph(&graph, &examples, &TRAINING, nullptr, error) &&
              append_weights(fit, &graph, error);
    graph_free(&graph);
    return ok;
}

static bool check_network(const Fit *fit, Error *error) {
    size_t count = 0;
    for (size_t layer = 0; layer < LAYERS; layer++)
        count += (inputs_of(fit, layer) + 1) * UNITS[layer];
    return fit_expect_length(fit, &form_network, WEIGHTS, count, error);
}

/* Not on the engine: threads share a regressor, and a prediction may neither allocate nor fail. */
static double predict_network(const Fit *fit, const double *features) {
    double inputs[WIDEST] = {}, outputs[WIDEST];
    memcpy(inputs, features, fit->width * sizeof(double));
    const double *matrix = fit_list(fit, WEIGHTS);
    for (size_t layer = 0; layer < LAYERS; layer++) {
        size_t count = inputs_of(fit, layer), units = UNITS[layer];
        memcpy(outputs, matrix + count * units, units * sizeof(double));
        for (size_t i = 0; i < count; i++)
            for (size_t unit = 0; unit < units; unit++)
                outputs[unit] += inputs[i] * matrix[i * units + unit];
        for (size_t unit = 0; unit < units; unit++)
            inputs[unit] = MAX(outputs[unit], 0);
        matrix += (count + 1) * units;
    }
    return outputs[0];
}

const Form form_network = {{[WEIGHTS] = {"weights", FINE}}, check_network, predict_network};
