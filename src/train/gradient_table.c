/* The operators that have gradients. All are in the standard domain. */
#include "train/gradient.h"

static const struct {
    const char *type;
    Gradient *gradient;
} TABLE[] = {
    {"Clip", gradient_of_activation},        {"Gemm", gradient_of_gemm},
    {"HardSigmoid", gradient_of_activation}, {"HardSwish", gradient_of_activation},
    {"LeakyRelu", gradient_of_activation},   {"Relu", gradient_of_activation},
    {"Sigmoid", gradient_of_activation},
};

Gradient *gradient_find(const Node *node) {
    for (size_t i = 0; i < COUNT_OF(TABLE); i++)
        if (text_equal(TABLE[i].type, node->type) && text_equal(node->domain, ""))
            return TABLE[i].gradient;
    return NULL;
}
