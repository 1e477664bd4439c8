#include "graph/onnx_fused.h"

#include "base/sizes.h"

/* A quantised input is three in a row: its bytes, their scale and their zero point. */
enum { TRIPLE = 3, GEMM_BIAS = 6, ANY_NUMBER = 0 };

typedef struct {
    const char *fused, *standard;
    size_t first_input, input_count, output_scale;
} Fusion;

static const Fusion FUSIONS[] = {
    {"QGemm", "Gemm", 0, 2, 7},
    {"QLinearAdd", "Add", 0, 2, 6},
    {"QLinearAveragePool", "AveragePool", 0, 1, 3},
    {"QLinearConcat", "Concat", 2, ANY_NUMBER, 0},
    {"QLinearGlobalAveragePool", "GlobalAveragePool", 0, 1, 3},
    {"QLinearLeakyRelu", "LeakyRelu", 0, 1, 3},
    {"QLinearMul", "Mul", 0, 2, 6},
    {"QLinearSigmoid", "Sigmoid", 0, 1, 3},
    {"QLinearSoftmax", "Softmax", 0, 1, 3},
};

/* Adds a standard node, whose output is a new value unless `*output` names one. */
static bool add(Graph *graph, const Node *fused, Node node, int *output, Error *error) {
    ShortText name = {""};
    text_append(name.text, sizeof name, "%.150s_%s", graph->values[fused->outputs.ids[0]].name,
                node.type);
    node.name = "", node.domain = "";
    while (node.inputs.count > 0 && node.inputs.ids[node.inputs.count - 1] == NONE)
        node.inputs.count--;
    return (*output != NONE || (*output = graph_new_value(graph, name.text, error)) != NONE) &&
           id_list_copy(&node.inputs, node.inputs, &graph->pool, error) &&
           id_list_copy(&node.outputs, (IdList){output, 1}, &graph->pool, error) &&
           graph_add_node(graph, &node, error);
}

static bool dequantize(Graph *graph, const Node *fused, int inputs[TRIPLE], int axis, int *output,
                       Error *error) {
    static const int64_t AXES[] = {0, 1};
    Attribute attribute = {"axis", ATTRIBUTE_INT, 1, .ints = &AXES[axis == 1]};
    Node node = {
        .type = "DequantizeLinear", .inputs = {inputs, TRIPLE}, .attribute_count = axis == 0};
    *output = NONE;
    return (node.attributes = pool_copy(&graph->pool, &attribute, sizeof attribute, error)) &&
           add(graph, fused, node, output, error);
}

/* The bias is in steps of the product, and so is multiplied by alpha too. */
static bool add_bias(Graph *graph, const Node *fused, Node *gemm, Error *error) {
    int scales[] = {fused->inputs.ids[1], fused->inputs.ids[TRIPLE + 1]};
    int inputs[TRIPLE] = {fused->inputs.ids[GEMM_BIAS], NONE, NONE};
    const Attribute *alpha = node_attribute(fused, "alpha", ATTRIBUTE_FLOAT);
    if (alpha) {
        gemm->attributes[gemm->attribute_count] = *alpha;
        gemm->attributes[gemm->attribute_count++].name = "beta";
    }
    return add(graph, fused, (Node){.type = "Mul", .inputs = {scales, 2}}, &inputs[1], error) &&
           dequantize(graph, fused, inputs, 0, &gemm->inputs.ids[gemm->inputs.count++], error);
}

static bool unfuse(Graph *graph, const Node *fused, const Fusion *fusion, Error *error) {
    IdList given = fused->inputs;
    size_t count = fusion->input_count ? fusion->input_count : given.count / TRIPLE;
    bool is_gemm = text_equal(fusion->standard, "Gemm");
    Node node = {.type = fusion->standard,
                 .attributes =
                     POOL_NEW(&graph->pool, Attribute, fused->attribute_count + 1, error)};
    if (!node.attributes || !id_list_create(&node.inputs, count + 1, &graph->pool, error))
        return false;
    for (size_t i = 0; i < fused->attribute_count; i++)
        if (!text_equal(fused->attributes[i].name, "channels_last") &&
            !text_equal(fused->attributes[i].name, "opset"))
            node.attributes[node.attribute_count++] = fused->attributes[i];
    for (size_t i = 0, at = fusion->first_input; i < count; i++, at += TRIPLE) {
        int inputs[] = {id_list_at(given, at), id_list_at(given, at + 1),
                        id_list_at(given, at + 2)};
        int axis = is_gemm && i == 1 && node_int(fused, "transB", 0) ? 0 : 1;
        if (!dequantize(graph, fused, inputs, axis, &node.inputs.ids[node.inputs.count++], error))
            return false;
    }
    int output = fused->outputs.ids[0];
    int result[] = {NONE, id_list_at(given, fusion->output_scale),
                    id_list_at(given, fusion->output_scale + 1)};
    bool stays_float = is_gemm && result[1] == NONE;
    return (!is_gemm || id_list_at(given, GEMM_BIAS) == NONE ||
            add_bias(graph, fused, &node, error)) &&
           add(graph, fused, node, stays_float ? &output : &result[0], error) &&
           (stays_float ||
            add(graph, fused, (Node){.type = "QuantizeLinear", .inputs = {result, TRIPLE}}, &output,
                error));
}

/* Without a zero point, nothing would say whether the output is signed. */
static bool fits(const Graph *graph, const Node *node, const Fusion *fusion) {
    bool has_scale = id_list_at(node->inputs, fusion->output_scale) != NONE;
    return text_equal(node->type, fusion->fused) && node->outputs.count == 1 &&
           node->capture_count == 0 && !node_int(node, "channels_last", 0) &&
           (node_int(node, "opset", graph->opset) < 13) == (graph->opset < 13) &&
           (!has_scale || id_list_at(node->inputs, fusion->output_scale + 1) != NONE);
}

bool onnx_add_unfused(Graph *graph, const Node *node, Error *error) {
    for (size_t i = 0; text_equal(node->domain, "com.microsoft") && i < COUNT_OF(FUSIONS); i++)
        if (fits(graph, node, &FUSIONS[i]))
            return unfuse(graph, node, &FUSIONS[i], error);
    return graph_add_node(graph, node, error);
}
