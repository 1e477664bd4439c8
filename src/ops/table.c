/* The operator table. */
#include "ops/operator.h"

extern const Operator op_add, op_average_pool, op_batch_normalization, op_cast, op_clip, op_concat,
    op_conv, op_decode_image, op_div, op_dropout, op_flatten, op_gather, op_gemm,
    op_global_average_pool, op_hard_sigmoid, op_hard_swish, op_identity, op_leaky_relu, op_mat_mul,
    op_max_pool, op_mul, op_normalize_image, op_pad, op_reduce_mean, op_relu, op_reshape,
    op_resize_image, op_shape, op_sigmoid, op_slice, op_softmax, op_squeeze, op_sub, op_transpose,
    op_unsqueeze;

static const struct {
    const char *domain, *type;
    const Operator *op;
} TABLE[] = {
    {"", "Add", &op_add},
    {"", "AveragePool", &op_average_pool},
    {"", "BatchNormalization", &op_batch_normalization},
    {"", "Cast", &op_cast},
    {"", "Clip", &op_clip},
    {"", "Concat", &op_concat},
    {"", "Conv", &op_conv},
    {"", "Div", &op_div},
    {"", "Dropout", &op_dropout},
    {"", "Flatten", &op_flatten},
    {"", "Gather", &op_gather},
    {"", "Gemm", &op_gemm},
    {"", "GlobalAveragePool", &op_global_average_pool},
    {"", "HardSigmoid", &op_hard_sigmoid},
    {"", "HardSwish", &op_hard_swish},
    {"", "Identity", &op_identity},
    {"", "LeakyRelu", &op_leaky_relu},
    {"", "MatMul", &op_mat_mul},
    {"", "MaxPool", &op_max_pool},
    {"", "Mul", &op_mul},
    {"", "Pad", &op_pad},
    {"", "ReduceMean", &op_reduce_mean},
    {"", "Relu", &op_relu},
    {"", "Reshape", &op_reshape},
    {"", "Shape", &op_shape},
    {"", "Sigmoid", &op_sigmoid},
    {"", "Slice", &op_slice},
    {"", "Softmax", &op_softmax},
    {"", "Squeeze", &op_squeeze},
    {"", "Sub", &op_sub},
    {"", "Transpose", &op_transpose},
    {"", "Unsqueeze", &op_unsqueeze},
    {CLEAVE_DOMAIN, "DecodeImage", &op_decode_image},
    {CLEAVE_DOMAIN, "NormalizeImage", &op_normalize_image},
    {CLEAVE_DOMAIN, "ResizeImage", &op_resize_image},
};

const Operator *operator_find(const Node *node) {
    for (size_t i = 0; i < COUNT_OF(TABLE); i++)
        if (text_equal(TABLE[i].type, node->type) && text_equal(TABLE[i].domain, node->domain))
            return TABLE[i].op;
    return NULL;
}
