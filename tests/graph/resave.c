/* resave MODEL OUTPUT dense|sparse LIMIT [NAME]: zeroes the float32 weights' elements that are
 * smaller than LIMIT, or only those of one weight, and saves the model. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "graph/onnx_read.h"
#include "graph/onnx_save.h"

static void zero_small_elements(const Tensor *tensor, float limit) {
    float *elements = tensor->data;
    for (size_t i = 0, count = shape_count(&tensor->shape); i < count; i++)
        elements[i] = fabsf(elements[i]) < limit ? 0 : elements[i];
}

int main(int count, char **words) {
    if (count < 5)
        return 2;
    Graph graph = {};
    Error error;
    size_t bytes = 0;
    bool ok = onnx_read(&graph, words[1], &error);
    for (const Value *value = graph.values; ok && value < graph.values + graph.value_count; value++)
        if (value->is_weight && value->tensor.type == CLEAVE_FLOAT32 &&
            (count == 5 || text_equal(value->name, words[5])))
            zero_small_elements(&value->tensor, strtof(words[4], nullptr));
    ok = ok && onnx_save_model(&graph, words[1], words[2], text_equal(words[3], "sparse"), &bytes,
                               &error);
    graph_free(&graph);
    if (ok)
        printf("%zu\n", bytes);
    else
        fprintf(stderr, "%s\n", error.message);
    return !ok;
}
