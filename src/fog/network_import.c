/* An ONNX multilayer perceptron as a fog network. Arithmetic with constants is folded into the
 * sensors' scaling if it comes first, and otherwise into the product beside it. */
#include "fog/network.h"

#include <math.h>

#include "fog/neurons.h"
#include "graph/number.h"
#include "graph/onnx_read.h"

/* Each value becomes value x scale + shift. */
typedef struct {
    double scale[MAX_LAYER_WIDTH], shift[MAX_LAYER_WIDTH];
} Affine;

typedef struct {
    size_t inputs, count;
    double weights[MAX_LAYER_WIDTH][MAX_LAYER_WIDTH], biases[MAX_LAYER_WIDTH];
    const char *squashes[MAX_LAYER_WIDTH]; /* the operator that follows each neuron, or "" */
} DenseLayer;

typedef struct {
    Graph graph;
    Affine scaling;
    DenseLayer *layers[MAX_HIDDEN_LAYERS + 1];
    size_t layer_count;
} Perceptron;

static const char SOFTMAXES[] = " Softmax LogSoftmax ";

static bool is_one_of(const Node *node, const char *types) {
    ShortText word = {""};
    text_append(word.text, sizeof word, " %s ", node->type);
    return !*node->domain && strstr(types, word.text);
}

static const Node *next_reader(const Graph *graph, int value, const Node *after) {
    for (const Node *node = after ? after + 1 : graph->nodes;
         node < graph->nodes + graph->node_count; node++)
        if (id_list_index(node->inputs, value) != NONE && id_list_at(node->outputs, 0) != NONE &&
            !is_one_of(node, " Shape "))
            return node;
    return nullptr;
}

static const Tensor *constant(const Graph *graph, const Node *node, size_t input) {
    int id = id_list_at(node->inputs, input);
    const Value *value = id == NONE ? nullptr : &graph->values[id];
    return value && value->is_weight && value->tensor.data &&
                   (value->tensor.type == CLEAVE_FLOAT32 || value->tensor.type == CLEAVE_FLOAT64)
               ? &value->tensor
               : nullptr;
}

static bool refuse(const Graph *graph, const Node *node, Error *error) {
    return UNSUPPORTED(error, "%s has no place in a multilayer perceptron of these sizes",
                       node_text(graph, node).text);
}

static bool fits(const Tensor *operand, size_t width) {
    return operand && (shape_count(&operand->shape) == 1 || shape_count(&operand->shape) == width);
}

static double element(const Tensor *operand, size_t index) {
    return tensor_real(operand, shape_count(&operand->shape) > 1 ? index : 0);
}

static bool is_view(const Node *node) {
    int64_t type = node_int(node, "to", 0);
    return is_one_of(node, " Identity Flatten Reshape Squeeze Unsqueeze Dropout ") ||
           (is_one_of(node, " Cast ") && (type == CLEAVE_FLOAT32 || type == CLEAVE_FLOAT64));
}

static void skip_views(const Graph *graph, int *value) {
    for (const Node *node; (node = next_reader(graph, *value, nullptr)) && is_view(node);)
        *value = node->outputs.ids[0];
}

static void transform(Affine *affine, size_t index, double factor, double addend) {
    affine->scale[index] *= factor;
    affine->shift[index] = affine->shift[index] * factor + addend;
}

static bool fold_arithmetic(Affine *affine, const Node *node, const Tensor *operand, size_t width) {
    for (size_t i = 0; fits(operand, width) && i < width; i++) {
        double number = element(operand, i);
        if (is_one_of(node, " Mul Div "))
            transform(affine, i, is_one_of(node, " Mul ") ? number : 1 / number, 0);
        else
            transform(affine, i, 1, is_one_of(node, " Add ") ? number : -number);
    }
    return fits(operand, width);
}

static bool fold_batch_norm(Affine *affine, const Graph *graph, const Node *node, size_t width) {
    const Tensor *gain = constant(graph, node, 1), *bias = constant(graph, node, 2),
                 *mean = constant(graph, node, 3), *variance = constant(graph, node, 4);
    if (!fits(gain, width) || !fits(bias, width) || !fits(mean, width) || !fits(variance, width) ||
        node_int(node, "training_mode", 0))
        return false;
    for (size_t i = 0; i < width; i++) {
        double factor =
            element(gain, i) / sqrt(element(variance, i) + node_float(node, "epsilon", 1e-5F));
        transform(affine, i, factor, element(bias, i) - element(mean, i) * factor);
    }
    return true;
}

/* scikit-learn's StandardScaler and its like. */
static bool is_scaler(const Node *node) {
    return text_equal(node->domain, ML_DOMAIN) && text_equal(node->type, "Scaler");
}

static bool fold_scaler(Affine *affine, const Node *node, size_t width) {
    static const char *const STEPS[][2] = {{"offset", "Sub"}, {"scale", "Mul"}};
    for (size_t i = 0; i < COUNT_OF(STEPS); i++) {
        const Attribute *list = node_attribute(node, STEPS[i][0], ATTRIBUTE_FLOATS);
        if (list && !fold_arithmetic(affine, &(Node){.type = STEPS[i][1], .domain = ""},
                                     &(Tensor){CLEAVE_FLOAT32,
                                               {1, {(int64_t)list->count}},
                                               .data = (void *)list->floats},
                                     width))
            return false;
    }
    return true;
}

static bool follow_affine(Affine *affine, const Graph *graph, int *value, size_t width,
                          Error *error) {
    for (size_t i = 0; i < width; i++) {
        affine->scale[i] = 1;
        affine->shift[i] = 0;
    }
    for (;;) {
        skip_views(graph, value);
        const Node *node = next_reader(graph, *value, nullptr);
        if (!node || !(is_scaler(node) || is_one_of(node, " Add Sub Mul Div BatchNormalization ")))
            return true;
        const Tensor *operand = constant(graph, node, 1);
        if (!operand && is_one_of(node, " Add Mul "))
            operand = constant(graph, node, 0);
        if (!operand && id_list_index(graph->outputs, *value) != NONE)
            return true;
        if (!(is_scaler(node) ? fold_scaler(affine, node, width)
              : is_one_of(node, " BatchNormalization ")
                  ? fold_batch_norm(affine, graph, node, width)
                  : fold_arithmetic(affine, node, operand, width)))
            return refuse(graph, node, error);
        *value = node->outputs.ids[0];
    }
}

static void fold_input(DenseLayer *layer, const Affine *affine, size_t input) {
    for (size_t n = 0; n < layer->count; n++) {
        layer->biases[n] += layer->weights[n][input] * affine->shift[input];
        layer->weights[n][input] *= affine->scale[input];
    }
}

/* What follows the last activation may pick or label classes, but must not change the answer.
 * scikit-learn joins 1 - p to p. */
static bool check_ending(const Graph *graph, int value, Error *error) {
    skip_views(graph, &value);
    const Node *arithmetic = nullptr;
    bool is_kept = id_list_index(graph->outputs, value) != NONE;
    for (const Node *node = nullptr; (node = next_reader(graph, value, node));)
        if (is_one_of(node, " Add Sub Mul Div Neg Pow BatchNormalization "))
            arithmetic = node;
        else
            is_kept = true;
    return is_kept || !arithmetic || refuse(graph, arithmetic, error);
}

/* Appends the product's neurons to the layer, and moves `value` past what was folded in. */
static bool read_product(DenseLayer *layer, const Graph *graph, const Node *node, int *value,
                         Error *error) {
    const Tensor *matrix = constant(graph, node, 1), *bias = constant(graph, node, 2);
    if (!is_one_of(node, " Gemm MatMul ") || !matrix || matrix->shape.rank != 2 ||
        node_int(node, "transA", 0))
        return refuse(graph, node, error);
    bool by_rows = node_int(node, "transB", 0);
    size_t inputs = (size_t)matrix->shape.dims[by_rows],
           count = (size_t)matrix->shape.dims[!by_rows];
    if (inputs != layer->inputs)
        return INVALID(error, "%s takes %zu inputs, and here it would get %zu",
                       node_text(graph, node).text, inputs, layer->inputs);
    if (count == 0 || count > MAX_LAYER_WIDTH - layer->count)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "a layer may have 1 to %d neurons", MAX_LAYER_WIDTH);
    if (id_list_at(node->inputs, 2) != NONE && !fits(bias, count))
        return refuse(graph, node, error);
    Affine after;
    *value = node->outputs.ids[0];
    if (!follow_affine(&after, graph, value, count, error))
        return false;
    double alpha = node_float(node, "alpha", 1), beta = node_float(node, "beta", 1);
    for (size_t n = 0; n < count; n++, layer->count++) {
        for (size_t i = 0; i < inputs; i++)
            layer->weights[layer->count][i] =
                after.scale[n] * alpha * element(matrix, by_rows ? n * inputs + i : i * count + n);
        layer->biases[layer->count] =
            after.scale[n] * (bias ? beta * element(bias, n) : 0) + after.shift[n];
    }
    return true;
}

static bool has_product_after(const Graph *graph, const Node *node) {
    while (++node < graph->nodes + graph->node_count)
        if (is_one_of(node, " Gemm MatMul "))
            return true;
    return false;
}

/* Several products of one value are the heads of the last layer. `value` is NONE after that. */
static bool read_layer(DenseLayer *layer, const Graph *graph, int *value, Error *error) {
    int input = *value;
    const Node *node = next_reader(graph, input, nullptr);
    if (!node)
        return INVALID(error, "it has no Gemm or MatMul");
    bool has_heads = next_reader(graph, input, node) != nullptr;
    for (*value = NONE; node; node = next_reader(graph, input, node)) {
        size_t first = layer->count;
        int sums;
        if (!read_product(layer, graph, node, &sums, error))
            return false;
        const Node *follower = next_reader(graph, sums, nullptr);
        if (follower && !is_one_of(follower, " Sigmoid Tanh Relu Softmax LogSoftmax "))
            return refuse(graph, follower, error);
        for (size_t n = first; n < layer->count; n++)
            layer->squashes[n] = follower ? follower->type : "";
        if (follower && !has_heads && has_product_after(graph, follower))
            *value = follower->outputs.ids[0];
        else if (follower && !check_ending(graph, follower->outputs.ids[0], error))
            return false;
    }
    return true;
}

static bool read_perceptron(Perceptron *model, const char *path, size_t inputs, Error *error) {
    Graph *graph = &model->graph;
    if (!onnx_read(graph, path, error))
        return false;
    if (graph->inputs.count != 1)
        return UNSUPPORTED(error, "it has %zu inputs, not one", graph->inputs.count);
    int value = graph->inputs.ids[0];
    bool ok = true;
    while (ok && value != NONE) {
        if (model->layer_count == COUNT_OF(model->layers))
            return FAIL(error, CLEAVE_ERROR_LIMIT, "it has over %d hidden layers",
                        MAX_HIDDEN_LAYERS);
        DenseLayer *layer = POOL_NEW(&graph->pool, DenseLayer, 1, error);
        if (!layer)
            return false;
        model->layers[model->layer_count++] = layer;
        layer->inputs = inputs;
        Affine between, *before = model->layer_count == 1 ? &model->scaling : &between;
        ok = follow_affine(before, graph, &value, inputs, error) &&
             read_layer(layer, graph, &value, error);
        for (size_t i = 0; ok && before == &between && i < inputs; i++)
            fold_input(layer, before, i);
        inputs = layer->count;
    }
    return ok;
}

/* Two classes take one neuron here: the second's sum less the first's. */
static void merge_two_classes(DenseLayer *layer) {
    for (size_t i = 0; i < layer->inputs; i++)
        layer->weights[0][i] = layer->weights[1][i] - layer->weights[0][i];
    layer->biases[0] = layer->biases[1] - layer->biases[0];
    layer->count = 1;
    *layer->squashes = "";
}

static bool is_none_or_one_of(const char *squash, const char *types) {
    return !*squash || is_one_of(&(Node){.type = squash, .domain = ""}, types);
}

/* An actuator applies its own activation, so the model's must be that one or none. */
static bool check_actuators(const DenseLayer *last, const Topology *topology, Error *error) {
    Range actuators = topology_actuators(topology);
    const char *const *squash = last->squashes;
    for (size_t n = actuators.begin; n < actuators.end; n++) {
        const FogNode *node = &topology->nodes[n];
        size_t classes = node->classes.count;
        const char *allowed = classes > 2 ? SOFTMAXES : classes ? " Sigmoid " : "";
        for (size_t i = 0; i < node->neurons; i++, squash++)
            if (!is_none_or_one_of(*squash, allowed))
                return INVALID(error, "it ends in %s, which does not suit the actuator %s", *squash,
                               node->name);
    }
    return true;
}

static bool check_fit(const Perceptron *model, const Topology *topology, Error *error) {
    DenseLayer *last = model->layers[model->layer_count - 1];
    const FogLayer *outputs = &topology->layers[topology->layer_count - 1];
    size_t classes = topology->nodes[outputs->nodes.end - 1].classes.count;
    if (outputs->width == 1 && classes == 2 && last->count == 2) {
        if (!is_none_or_one_of(*last->squashes, SOFTMAXES))
            return INVALID(error, "its two classes end in %s, not in Softmax", *last->squashes);
        merge_two_classes(last);
    }
    bool is_same = model->layer_count + 1 == topology->layer_count && last->count == outputs->width;
    ShortText hidden = {""};
    for (size_t l = 0; l + 1 < model->layer_count; l++) {
        const DenseLayer *layer = model->layers[l];
        text_append(hidden.text, sizeof hidden, "%zu (%s), ", layer->count, *layer->squashes);
        is_same = is_same && layer->count == topology->layers[l + 1].width &&
                  text_equal(*layer->squashes, SQUASH_OPERATORS[topology->squash]);
    }
    if (!is_same)
        return INVALID(error,
                       "its layers have %s%zu neurons; give `cleave fog init` the same --hidden, "
                       "--activation and --target",
                       hidden.text, last->count);
    return check_actuators(last, topology, error);
}

/* A sensor scales a value by itself. Scaling of classes goes into the first layer's weights. */
static void scale_sensor(NodeState *state, const FogNode *node, const Perceptron *model) {
    for (size_t i = state->first_neuron; i < state->first_neuron + state->neurons; i++) {
        double scale = model->scaling.scale[i], shift = model->scaling.shift[i];
        if (node->classes.count == 0 && scale != 0) {
            state->scaling = (Scaling){(float)(-shift / scale), (float)(1 / scale), shift != 0};
            continue;
        }
        state->scaling.is_measured = false;
        fold_input(model->layers[0], &model->scaling, i);
    }
}

static bool take_neurons(NodeState *state, const DenseLayer *layer, Error *error) {
    float *floats = state->sets[SET_CURRENT];
    for (size_t n = 0; n < state->neurons; n++) {
        for (size_t i = 0; i < state->inputs; i++)
            floats[n * state->inputs + i] = (float)layer->weights[state->first_neuron + n][i];
        floats[state->neurons * state->inputs + n] = (float)-layer->biases[state->first_neuron + n];
    }
    for (size_t i = 0; i < state_parameter_count(state); i++)
        if (!isfinite(floats[i]))
            return INVALID(error, "it has weights that are not finite");
    return true;
}

static bool distribute(Network *network, const Perceptron *model, Error *error) {
    const Topology *topology = network->topology;
    for (size_t n = 0; n < topology->node_count; n++) {
        const FogNode *node = &topology->nodes[n];
        NodeState *state = &network->states[n];
        if (!state_create(state, topology, node, written_share(topology, node), error))
            return false;
        if (node->role == FOG_SENSOR)
            scale_sensor(state, node, model);
        else if (!take_neurons(state, model->layers[node->layer - 1], error))
            return false;
        if (!isfinite(state->scaling.mean) || !isfinite(state->scaling.deviation))
            return INVALID(error, "it scales '%s' by a number that is not finite", node->column);
    }
    return true;
}

/* A model that names this network's columns in another order would load, and decide wrongly. */
static bool check_columns(const Graph *graph, const char *key, const Topology *topology,
                          size_t layer, Error *error) {
    const char *text = graph_property(graph, key);
    json_t *theirs = text ? json_loads(text, 0, nullptr) : nullptr;
    json_t *ours = network_columns(topology, layer);
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(theirs); i++)
        for (size_t j = 0; ok && j < json_array_size(ours); j++) {
            const json_t *name = json_array_get(ours, j);
            if (json_equal(json_array_get(theirs, i), name) && i != j)
                ok = INVALID(error, "'%s' is column %zu in its %s, and %zu in topology.json",
                             json_string_value(name), i + 1, key, j + 1);
        }
    json_decref(theirs);
    json_decref(ours);
    return ok;
}

bool network_import(Network *network, const Topology *topology, const char *path, Error *error) {
    *network = (Network){topology};
    Perceptron model = {};
    bool ok =
        read_perceptron(&model, path, topology->layers->width, error) &&
        check_fit(&model, topology, error) &&
        check_columns(&model.graph, INPUTS_PROPERTY, topology, 0, error) &&
        check_columns(&model.graph, OUTPUTS_PROPERTY, topology, topology->layer_count - 1, error) &&
        distribute(network, &model, error);
    graph_free(&model.graph);
    return ok || FAIL_IN(error, "cannot import %s", path);
}
