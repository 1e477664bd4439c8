/* A fog network as one ONNX model. */
#include "fog/network.h"

#include "fog/neurons.h"
#include "graph/onnx_write.h"
#include "train/sequence.h"

static bool add_arithmetic(Graph *graph, const char *type, const float *operand, size_t count,
                           Error *error) {
    int id = sequence_add_floats(graph, (Shape){1, {(int64_t)count}}, operand, error);
    return id != NONE && sequence_add(graph, type, (IdList){&id, 1}, error);
}

static bool add_scaling(Graph *graph, const Network *network, Error *error) {
    const FogLayer *sensors = network->topology->layers;
    float means[MAX_LAYER_WIDTH], factors[MAX_LAYER_WIDTH];
    for (size_t n = 0; n < sensors->nodes.end; n++) {
        const NodeState *state = &network->states[n];
        double deviation = state->scaling.deviation;
        for (size_t i = state->first_neuron; i < state->first_neuron + state->neurons; i++) {
            means[i] = state->scaling.mean;
            factors[i] = deviation == 0 ? 0 : (float)(1 / deviation);
        }
    }
    return add_arithmetic(graph, "Sub", means, sensors->width, error) &&
           add_arithmetic(graph, "Mul", factors, sensors->width, error);
}

static bool add_nodes(Graph *graph, const Network *network, Range nodes, Error *error) {
    size_t inputs = network->states[nodes.begin].inputs, count = 0;
    float thresholds[MAX_LAYER_WIDTH];
    float *weights = POOL_NEW(&graph->pool, float, MAX_LAYER_WIDTH *inputs, error);
    for (size_t n = nodes.begin; weights && n < nodes.end; count += network->states[n++].neurons) {
        const NodeState *state = &network->states[n];
        const float *own = state->sets[SET_CURRENT];
        memcpy(weights + count * inputs, own, state->neurons * inputs * sizeof(float));
        memcpy(thresholds + count, own + state->neurons * inputs, state->neurons * sizeof(float));
    }
    return weights && sequence_add_neurons(graph, weights, thresholds, inputs, count, 1, error);
}

static void declare(Value *value, const char *name, size_t width) {
    value->name = name;
    value->tensor = (Tensor){CLEAVE_FLOAT32, {2, {UNKNOWN, (int64_t)width}}};
    value->dim_names[0] = "rows";
}

static bool add_actuator(Graph *graph, const Network *network, size_t index, Error *error) {
    const FogNode *node = &network->topology->nodes[index];
    Scaling scaling = network->states[index].scaling;
    size_t classes = node->classes.count;
    if (!add_nodes(graph, network, (Range){index, index + 1}, error) ||
        !(classes ? sequence_add(graph, classes > 2 ? "Softmax" : "Sigmoid", (IdList){}, error)
                  : add_arithmetic(graph, "Mul", &scaling.deviation, 1, error) &&
                        add_arithmetic(graph, "Add", &scaling.mean, 1, error)))
        return false;
    declare(&graph->values[graph->outputs.ids[0]], node->name, node->neurons);
    return true;
}

static bool build(Graph *graph, const Network *network, Error *error) {
    const Topology *topology = network->topology;
    bool ok =
        sequence_start(graph, topology->layers->width, error) && add_scaling(graph, network, error);
    for (size_t l = 1; ok && l + 1 < topology->layer_count; l++)
        ok = add_nodes(graph, network, topology->layers[l].nodes, error) &&
             sequence_add(graph, SQUASH_OPERATORS[topology->squash], (IdList){}, error);
    Range actuators = topology_actuators(topology);
    IdList outputs;
    if (!ok || !id_list_create(&outputs, range_size(actuators), &graph->pool, error))
        return false;
    const char *input_name = "readings";
    for (int hidden = graph->outputs.ids[0]; actuators.begin < actuators.end; actuators.begin++) {
        graph->outputs.ids[0] = hidden;
        if (!add_actuator(graph, network, actuators.begin, error))
            return false;
        id_list_tally(&outputs, graph->outputs.ids[0]);
        if (text_equal(topology->nodes[actuators.begin].name, input_name))
            input_name = "sensor readings";
    }
    declare(&graph->values[graph->inputs.ids[0]], input_name, topology->layers->width);
    graph->outputs = outputs;
    return true;
}

json_t *network_columns(const Topology *topology, size_t layer) {
    json_t *names = json_array();
    Range nodes = topology->layers[layer].nodes;
    for (const FogNode *node = topology->nodes + nodes.begin; node < topology->nodes + nodes.end;
         node++) {
        Names classes = node->classes;
        if (classes.count == 0)
            json_array_append_new(names, json_string(node->column));
        for (size_t c = classes.count == 2; c < classes.count; c++)
            json_array_append_new(names, json_sprintf("%s=%s", node->column, classes.items[c]));
    }
    return names;
}

static const char *describe_layer(const Topology *topology, size_t layer, Pool *pool,
                                  Error *error) {
    json_t *names = network_columns(topology, layer);
    Buffer text = {};
    const char *copy = json_append_to(&text, names, error)
                           ? pool_copy(pool, text.data, text.size, error)
                           : nullptr;
    buffer_free(&text);
    return copy;
}

bool network_export(const Network *network, const char *path, Error *error) {
    const Topology *topology = network->topology;
    Graph graph = {};
    Part whole;
    Property properties[] = {{INPUTS_PROPERTY, describe_layer(topology, 0, &graph.pool, error)},
                             {OUTPUTS_PROPERTY, describe_layer(topology, topology->layer_count - 1,
                                                               &graph.pool, error)}};
    bool ok = properties[0].value && properties[1].value && build(&graph, network, error) &&
              part_trace(&whole, &graph, graph.inputs, graph.outputs, &graph.pool, error) &&
              onnx_write(&(OnnxExport){&graph, &whole, nullptr, properties, COUNT_OF(properties)},
                         path, error);
    graph_free(&graph);
    return ok;
}
