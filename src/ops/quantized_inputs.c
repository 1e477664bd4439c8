#include "ops/quantized_inputs.h"

#include "ops/running.h"

bool quantized_infer(Layer *layer, size_t rows, size_t columns, Error *error) {
    const QuantizedInputs *at = layer->variant;
    const Tensor *y_zero = layer_input(layer, at->y_zero), *bias = layer_input(layer, at->bias);
    layer->outputs->type = y_zero ? y_zero->type : CLEAVE_INT32;
    return expect_bytes(layer->inputs[at->weights], error) && expect_bytes(y_zero, error) &&
           expect_type_of(layer, 0, 1U << at->x_zero, error) &&
           expect_type_of(layer, at->weights, 1U << at->weight_zero, error) &&
           (!bias || bias->type == CLEAVE_INT32 || INVALID(error, "its bias must be int32")) &&
           expect_one_or(layer_input(layer, at->x_scale), rows, "input's scale", error) &&
           expect_one_or(layer_input(layer, at->x_zero), rows, "input's zero point", error) &&
           expect_one_or(layer_input(layer, at->weight_scale), columns, "weights' scale", error) &&
           expect_one_or(layer_input(layer, at->weight_zero), columns, "weights' zero point",
                         error) &&
           expect_count(layer_input(layer, at->y_scale), 1, "output's scale", error) &&
           expect_count(y_zero, 1, "output's zero point", error);
}

Tensor quantized_weight_zeros(const Layer *layer, const void *const *inputs) {
    return run_input(&(Run){layer, inputs}, ((const QuantizedInputs *)layer->variant)->weight_zero);
}

void quantized_factors(const Run *run, float *factors, size_t columns) {
    const QuantizedInputs *at = run->layer->variant;
    Tensor scales = run_input(run, at->weight_scale), y_scale = run_input(run, at->y_scale);
    for (size_t c = 0; scales.data && c < columns; c++)
        factors[c] = (float)(parameter_of(&scales, c) / parameter_of(&y_scale, 0));
}

void quantized_store(const Run *run, const uint32_t *sums, size_t row, Range columns, size_t at,
                     size_t step, const float *factors) {
    enum { BLOCK = 256 };
    const QuantizedInputs *in = run->layer->variant;
    ElementType type = run->layer->outputs->type;
    size_t total = range_size(columns);
    if (type == CLEAVE_INT32) {
        for (size_t i = 0; i < total; i++)
            ((uint32_t *)run->outputs[0])[at + i * step] = sums[i];
        return;
    }
    Tensor x_scale = run_input(run, in->x_scale), y_zero = run_input(run, in->y_zero);
    const uint32_t *bias = run_input(run, in->bias).data;
    float x_step = (float)parameter_of(&x_scale, row), steps[BLOCK];
    ByteScale scale = {1, (int32_t)parameter_of(&y_zero, 0), type == CLEAVE_INT8};
    uint8_t bytes[BLOCK];
    for (size_t done = 0; done < total; done += BLOCK) {
        size_t count = MIN(total - done, (size_t)BLOCK), first = columns.begin + done;
        for (size_t i = 0; i < count; i++)
            steps[i] = (float)(int32_t)(sums[done + i] + (bias ? bias[first + i] : 0)) *
                       (x_step * factors[first + i]);
        run->layer->machine->kernels->quantize(steps, scale, bytes, count);
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)run->outputs[0])[at + (done + i) * step] = bytes[i];
    }
}
