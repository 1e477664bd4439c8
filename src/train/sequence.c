#include "train/sequence.h"

#include <math.h>

enum { OPSET = 17, IR_VERSION = 8 };

static int add_value(Graph *graph, const char *kind, Error *error) {
    ShortText name = {""};
    text_append(name.text, sizeof name.text, "%s_%zu", kind, graph->value_count);
    return graph_value(graph, name.text, error);
}

bool sequence_start(Graph *graph, size_t width, Error *error) {
    graph->opset = OPSET;
    graph->ir_version = IR_VERSION;
    int input = add_value(graph, "input", error);
    if (input == NONE)
        return false;
    graph->values[input].tensor = (Tensor){CLEAVE_FLOAT32, {2, {UNKNOWN, (int64_t)width}}};
    return id_list_copy(&graph->inputs, (IdList){&input, 1}, &graph->pool, error) &&
           id_list_copy(&graph->outputs, graph->inputs, &graph->pool, error);
}

bool sequence_add(Graph *graph, const char *type, IdList others, Error *error) {
    int output = add_value(graph, type, error);
    if (output == NONE)
        return false;
    Node node = {graph->values[output].name, type, ""};
    if (!id_list_create(&node.inputs, 1 + others.count, &graph->pool, error) ||
        !id_list_copy(&node.outputs, (IdList){&output, 1}, &graph->pool, error))
        return false;
    id_list_tally(&node.inputs, graph->outputs.ids[0]);
    for (size_t i = 0; i < others.count; i++)
        id_list_tally(&node.inputs, others.ids[i]);
    graph->outputs.ids[0] = output;
    return graph_add_node(graph, &node, error);
}

int sequence_add_weight(Graph *graph, Shape shape, double bound, Random *random, Error *error) {
    int id = shape_check(&shape, error) ? add_value(graph, "weight", error) : NONE;
    if (id == NONE)
        return NONE;
    size_t count = shape_count(&shape);
    float *data = memory_aligned(count * sizeof(float), error);
    if (!data)
        return NONE;
    for (size_t i = 0; i < count; i++)
        data[i] = (float)(bound * (2 * random_fraction(random) - 1));
    graph->values[id].tensor = (Tensor){CLEAVE_FLOAT32, shape, data};
    graph->values[id].is_weight = true;
    return id;
}

bool sequence_add_dense(Graph *graph, size_t inputs, size_t outputs, Random *random, Error *error) {
    double bound = sqrt(6 / (double)(inputs + outputs));
    Shape shapes[] = {{2, {(int64_t)inputs, (int64_t)outputs}}, {1, {(int64_t)outputs}}};
    int weights[2];
    for (size_t i = 0; i < 2; i++)
        if ((weights[i] = sequence_add_weight(graph, shapes[i], bound, random, error)) == NONE)
            return false;
    return sequence_add(graph, "Gemm", (IdList){weights, 2}, error);
}
