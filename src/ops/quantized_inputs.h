/* Where the integer and QLinear forms of Conv and MatMul have their inputs. */
#pragma once

#include "ops/quantize.h"

/* The variant of such an operator. An index that it does not have is past any node's inputs. */
typedef struct {
    size_t x_scale, x_zero, weights, weight_scale, weight_zero, y_scale, y_zero, bias;
} QuantizedInputs;

enum { NO_INPUT = 99 };

#define INTEGER_FORM                                                                               \
    .required_inputs = 2, .optional_inputs = 2, .packed_inputs = 1 << 1 | 1 << 3,                  \
    .variant =                                                                                     \
        (&(const QuantizedInputs){NO_INPUT, 2, 1, NO_INPUT, 3, NO_INPUT, NO_INPUT, NO_INPUT})
#define QLINEAR_FORM                                                                               \
    .required_inputs = 8, .packed_inputs = 1 << 3 | 1 << 5,                                        \
    .variant = (&(const QuantizedInputs){1, 2, 3, 4, 5, 6, 7, 8})

/* The input may have a scale for each of `rows`, and the weights for each of `columns`. It sets the
 * output's type. */
bool quantized_infer(Layer *layer, size_t rows, size_t columns, Error *error);

/* The weights' zero points, from the inputs that packing gets. */
Tensor quantized_weight_zeros(const Layer *layer, const void *const *inputs);

/* Writes the sums of one row, for some columns, as they are or quantised: `step` apart from `at`.
 */
void quantized_store(const Run *run, const uint32_t *sums, size_t row, Range columns, size_t at,
                     size_t step, const float *factors);

/* For quantized_store: each column's scale, over the output's. */
void quantized_factors(const Run *run, float *factors, size_t columns);
