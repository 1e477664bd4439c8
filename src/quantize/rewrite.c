#include "quantize/rewrite.h"

enum { X, WEIGHTS };

/* The most that a layer's steps differ by. ONNX Runtime turns a bias into an int32 of such steps,
 * which would overflow in a channel whose weights are nearly all zero. */
constexpr float WIDEST_STEP_RATIO = 1024;

/* Of a value that is added for another: its name is that one's with the suffix. */
static int add_value(Graph *graph, int like, const char *suffix, Error *error) {
    ShortText name = {""};
    text_append(name.text, sizeof name, "%.150s_%s", graph->values[like].name, suffix);
    return graph_new_value(graph, name.text, error);
}

/* Gives its data, zeroed. */
static void *add_weight(int *id, Graph *graph, int like, const char *suffix, Tensor tensor,
                        Error *error) {
    if ((*id = add_value(graph, like, suffix, error)) == NONE ||
        !(tensor.data = memory_aligned(tensor_bytes(&tensor), error)))
        return nullptr;
    graph->values[*id].tensor = tensor;
    graph->values[*id].is_weight = true;
    return memset(tensor.data, 0, tensor_bytes(&tensor));
}

/* Replaces the first of its three inputs with its result. */
static bool add_conversion(Graph *graph, bool quantizes, int inputs[3], int like, int axis,
                           Error *error) {
    static const int64_t AXES[] = {0, 1};
    int result = add_value(graph, like, quantizes ? "quantized" : "dequantized", error);
    if (result == NONE)
        return false;
    Node node = {graph->values[result].name, quantizes ? "QuantizeLinear" : "DequantizeLinear", "",
                 .attribute_count = axis != NONE};
    Attribute attribute = {"axis", ATTRIBUTE_INT, 1, .ints = &AXES[axis == 1]};
    bool ok = (node.attributes = pool_copy(&graph->pool, &attribute, sizeof attribute, error)) &&
              id_list_copy(&node.inputs, (IdList){inputs, 3}, &graph->pool, error) &&
              id_list_copy(&node.outputs, (IdList){&result, 1}, &graph->pool, error) &&
              graph_add_node(graph, &node, error);
    inputs[0] = result;
    return ok;
}

/* Gives the value that has been through bytes, or NONE on failure. */
static int quantize_tensor(Graph *graph, int value, Coding coding, Error *error) {
    int inputs[3] = {value};
    float *step = add_weight(&inputs[1], graph, value, "scale", (Tensor){CLEAVE_FLOAT32}, error);
    uint8_t *zero =
        step ? add_weight(&inputs[2], graph, value, "zero_point", (Tensor){CLEAVE_UINT8}, error)
             : nullptr;
    if (!zero)
        return NONE;
    *step = coding.step, *zero = (uint8_t)coding.zero;
    return add_conversion(graph, true, inputs, value, NONE, error) &&
                   add_conversion(graph, false, inputs, value, NONE, error)
               ? inputs[0]
               : NONE;
}

/* Weights are symmetric, so that a zero stays one. They are `outer` x `channels` x `inner`. */
static bool round_weights(const Tensor *weights, size_t channels, size_t inner, int largest_byte,
                          float *steps, int8_t *bytes) {
    const float *numbers = weights->data;
    size_t runs = shape_count(&weights->shape) / inner;
    bool are_finite = true;
    for (size_t run = 0; run < runs; run++)
        for (size_t i = run * inner; i < (run + 1) * inner; i++) {
            steps[run % channels] = MAX(steps[run % channels], fabsf(numbers[i]));
            are_finite &= isfinite(numbers[i]);
        }
    float largest = 0;
    for (size_t c = 0; c < channels; c++)
        largest = fmaxf(largest, steps[c]);
    for (size_t c = 0; c < channels; c++)
        steps[c] =
            fmaxf(fmaxf(steps[c], largest / WIDEST_STEP_RATIO) / (float)largest_byte, 1e-12F);
    for (size_t run = 0; are_finite && run < runs; run++)
        for (size_t i = run * inner; i < (run + 1) * inner; i++)
            bytes[i] = (int8_t)lrintf(numbers[i] / steps[run % channels]);
    return are_finite;
}

static int quantize_weights(Graph *graph, int value, int axis, int largest_byte, Error *error) {
    const Tensor weights = graph->values[value].tensor;
    size_t channels = axis == NONE ? 1 : (size_t)weights.shape.dims[axis];
    Shape each = {axis != NONE, {(int64_t)channels}};
    int inputs[3];
    int8_t *bytes = add_weight(&inputs[0], graph, value, "quantized",
                               (Tensor){CLEAVE_INT8, weights.shape}, error);
    float *steps =
        bytes ? add_weight(&inputs[1], graph, value, "scale", (Tensor){CLEAVE_FLOAT32, each}, error)
              : nullptr;
    bool ok =
        steps &&
        add_weight(&inputs[2], graph, value, "zero_point", (Tensor){CLEAVE_INT8, each}, error) &&
        (round_weights(&weights, channels, shape_span(&weights.shape, axis + 1, weights.shape.rank),
                       largest_byte, steps, bytes) ||
         INVALID(error, "the weights '%s' are not all finite", graph->values[value].name)) &&
        add_conversion(graph, false, inputs, value, axis, error);
    return ok ? inputs[0] : NONE;
}

static int output_axis(const Node *node) {
    return !text_equal(node->type, "Conv") && !node_int(node, "transB", 0);
}

/* A depthwise layer has few weights for each output, and loses the most from coarse ones. */
static int largest_weight(const Graph *graph, const Node *node, const Rounding *rounding) {
    bool is_depthwise = node_int(node, "group", 1) > 1 &&
                        graph->values[node->inputs.ids[WEIGHTS]].tensor.shape.dims[1] == 1;
    return rounding->has_narrow_weights && !is_depthwise ? LARGEST_NARROW_WEIGHT : INT8_MAX;
}

/* `made` has what was made for each value so far, for each axis of a weight; 0 stands for nothing.
 */
static bool rewire(Graph *graph, int n, const Selection *selection, const Rounding *rounding,
                   int (*made)[2], Error *error) {
    IdList inputs = node_own_inputs(&graph->nodes[n]);
    bool is_layer = selection->is_layer[n];
    int axis = is_layer ? output_axis(&graph->nodes[n]) : 0;
    for (size_t i = 0; i < inputs.count; i++) {
        int value = inputs.ids[i];
        bool is_weights = is_layer && i == WEIGHTS;
        if (value == NONE ||
            (!is_weights && selection->treatments[value] != FOR_ALL && !(is_layer && i == X)))
            continue;
        int *result = &made[value][is_weights ? axis : 0];
        if (!*result)
            *result = is_weights
                          ? quantize_weights(
                                graph, value, graph->opset < FIRST_OPSET_PER_CHANNEL ? NONE : axis,
                                largest_weight(graph, &graph->nodes[n], rounding), error)
                          : quantize_tensor(graph, value,
                                            rounding->codings[selection->range_of[value]], error);
        if (*result == NONE)
            return false;
        inputs.ids[i] = *result;
    }
    return true;
}

bool rewrite_quantized(Graph *graph, const Part *whole, const Selection *selection,
                       const Rounding *rounding, Error *error) {
    Pool pool = {};
    int (*made)[2] = pool_array(&pool, graph->value_count, sizeof *made, error);
    bool ok = made != nullptr;
    for (size_t i = 0; ok && i < whole->nodes.count; i++)
        ok = rewire(graph, whole->nodes.ids[i], selection, rounding, made, error);
    pool_free(&pool);
    return ok && graph_sort(graph, error);
}
