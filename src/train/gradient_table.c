/* The operators that have gradients. All are in the standard domain. Views need none. */
#include "ops/conv.h"
#include "train/gradient.h"

static const struct {
    const char *type;
    const Gradient *gradient;
} TABLE[] = {
    {"Abs", &gradient_of_activation},
    {"Add", &gradient_of_arithmetic},
    {"AveragePool", &gradient_of_average_pool},
    {"BatchNormalization", &gradient_of_batch_norm},
    {"Clip", &gradient_of_activation},
    {"Concat", &gradient_of_concat},
    {"Conv", &gradient_of_conv},
    {"Div", &gradient_of_arithmetic},
    {"Elu", &gradient_of_activation},
    {"Erf", &gradient_of_activation},
    {"Exp", &gradient_of_activation},
    {"Gelu", &gradient_of_activation},
    {"Gemm", &gradient_of_product},
    {"GlobalAveragePool", &gradient_of_mean},
    {"GlobalMaxPool", &gradient_of_global_max_pool},
    {"HardSigmoid", &gradient_of_activation},
    {"HardSwish", &gradient_of_activation},
    {"LayerNormalization", &gradient_of_layer_norm},
    {"LeakyRelu", &gradient_of_activation},
    {"MatMul", &gradient_of_product},
    {"MaxPool", &gradient_of_max_pool},
    {"Mul", &gradient_of_arithmetic},
    {"Neg", &gradient_of_activation},
    {"Pow", &gradient_of_activation},
    {"Reciprocal", &gradient_of_activation},
    {"ReduceMean", &gradient_of_mean},
    {"Relu", &gradient_of_activation},
    {"Selu", &gradient_of_activation},
    {"Sigmoid", &gradient_of_activation},
    {"Softmax", &gradient_of_softmax},
    {"Sqrt", &gradient_of_activation},
    {"Sub", &gradient_of_arithmetic},
    {"Swish", &gradient_of_activation},
    {"Tanh", &gradient_of_activation},
    {"Transpose", &gradient_of_transpose},
};

static bool is_depthwise(const Conv *conv) {
    return conv->groups > 1 && conv->groups == conv->input.channels &&
           conv->groups == conv->output.channels;
}

const Gradient *gradient_find(const Layer *layer) {
    const Node *node = layer->node;
    /* An operator's general form takes other types, three spatial axes and further outputs. */
    if (!text_equal(node->domain, "") || layer->op != operator_find(node) ||
        layer->inputs[0]->type != CLEAVE_FLOAT32)
        return nullptr;
    for (size_t i = 0; i < COUNT_OF(TABLE); i++)
        if (text_equal(TABLE[i].type, node->type))
            return TABLE[i].gradient == &gradient_of_conv && is_depthwise(layer->state)
                       ? &gradient_of_depthwise
                       : TABLE[i].gradient;
    return nullptr;
}
