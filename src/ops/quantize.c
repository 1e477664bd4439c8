/* QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear. A dequantised weight is computed
 * once, so the layers of a QDQ model run on the float32 kernels. */
#include "ops/quantize.h"

#include "ops/running.h"

enum { X, SCALE, ZERO };

/* `block` places along the axis share a scale. With one for each place, nothing else has its own.
 */
typedef struct {
    Lines lines;
    size_t block;
    bool is_blocked;
} State;

static bool is_byte(ElementType type) { return type == CLEAVE_UINT8 || type == CLEAVE_INT8; }

bool expect_one_or(const Tensor *parameter, size_t count, const char *what, Error *error) {
    return !parameter || shape_count(&parameter->shape) == 1 ||
           expect_count(parameter, count, what, error);
}

bool expect_bytes(const Tensor *tensor, Error *error) {
    return !tensor || is_byte(tensor->type) ||
           UNSUPPORTED(error, "does not run on %s", type_name(tensor->type));
}

double parameter_of(const Tensor *parameter, size_t index) {
    return parameter->data ? tensor_real(parameter, shape_count(&parameter->shape) > 1 ? index : 0)
                           : 0;
}

void store_quantized(const Tensor *output, size_t index, double steps, double zero) {
    double range = ldexp(1, 8 * (int)type_size(output->type));
    double low = type_is_unsigned(output->type) ? 0 : -range / 2;
    tensor_set_real(output, index, fmin(fmax(nearbyint(steps) + zero, low), low + range - 1));
}

static bool infer_scales(Layer *layer, Error *error) {
    State *state = layer->state;
    const Tensor *scale = layer->inputs[SCALE];
    Shape expected = layer->outputs->shape = layer->inputs[X]->shape;
    int64_t block = node_int(layer->node, "block_size", 0);
    size_t count = shape_count(&scale->shape);
    *state = (State){{0, 1, 1, shape_count(&expected)}, 1};
    layer->window_reads = 50 * (double)shape_count(&expected);
    if (!expect_count(layer_input(layer, ZERO), count, "zero point", error))
        return false;
    if (count == 1)
        return true;
    if (!read_lines(&state->lines, &expected, node_int(layer->node, "axis", 1), error))
        return false;
    if (block <= 0)
        return expect_count(scale, state->lines.length, "scale", error);
    state->is_blocked = true;
    state->block = (size_t)MIN(block, MAX_ELEMENTS);
    expected.dims[state->lines.axis] = (int64_t)divide_up(state->lines.length, state->block);
    return expect_shape(scale, &expected, "scale", error);
}

static bool infer_quantize(Layer *layer, Error *error) {
    const Tensor *zero = layer_input(layer, ZERO);
    ElementType *type = &layer->outputs->type;
    return infer_scales(layer, error) &&
           read_type(type, layer, "output_dtype", zero ? zero->type : CLEAVE_UINT8, error) &&
           (!type_is_real(*type) || INVALID(error, "cannot quantise to %s", type_name(*type)));
}

static bool infer_dequantize(Layer *layer, Error *error) {
    ElementType *type = &layer->outputs->type;
    return infer_scales(layer, error) &&
           read_type(type, layer, "output_dtype", declared_type(layer->inputs[SCALE]), error) &&
           (type_is_real(*type) || INVALID(error, "cannot dequantise to %s", type_name(*type)));
}

/* Elements that share a scale. */
static void convert_run(const Run *run, Range at, double step, double zero) {
    const Kernels *kernels = run->layer->machine->kernels;
    Tensor input = run_input(run, X), output = run_output(run, 0);
    bool quantizes = input.type == CLEAVE_FLOAT32;
    ElementType whole = quantizes ? output.type : input.type;
    ByteScale scale = {(float)step, (int32_t)fmin(fmax(zero, -128), 255), whole == CLEAVE_INT8};
    if (quantizes && is_byte(whole))
        kernels->quantize((const float *)input.data + at.begin, scale,
                          (uint8_t *)output.data + at.begin, range_size(at));
    else if (is_byte(whole) && output.type == CLEAVE_FLOAT32)
        kernels->dequantize((const uint8_t *)input.data + at.begin, scale,
                            (float *)output.data + at.begin, range_size(at));
    else
        for (size_t i = at.begin; i < at.end; i++)
            if (quantizes)
                store_quantized(&output, i, (float)(tensor_real(&input, i) / step), zero);
            else
                tensor_set_real(&output, i, (tensor_real(&input, i) - zero) * step);
}

static void convert_elements(const Run *run, Range elements, float *) {
    const State *state = run->layer->state;
    const Lines *lines = &state->lines;
    Tensor scales = run_input(run, SCALE), zeros = run_input(run, ZERO);
    for (size_t at = elements.begin, end; at < elements.end; at = end) {
        size_t row = at / lines->inner, index = row % lines->length / state->block;
        if (state->is_blocked)
            index = (row / lines->length * divide_up(lines->length, state->block) + index) *
                        lines->inner +
                    at % lines->inner;
        end = state->is_blocked ? at + 1 : MIN((row + 1) * lines->inner, elements.end);
        convert_run(run, (Range){at, end}, parameter_of(&scales, index),
                    parameter_of(&zeros, index));
    }
}

static bool run_conversion(const Run *run, Error *) {
    run_in_parallel(run, convert_elements, shape_count(&run->layer->outputs->shape), 1);
    return true;
}

static bool infer_dynamic_quantize(Layer *layer, Error *) {
    layer->outputs[X] = (Tensor){CLEAVE_UINT8, layer->inputs[X]->shape};
    layer->outputs[SCALE] = (Tensor){.type = CLEAVE_FLOAT32};
    layer->outputs[ZERO] = (Tensor){.type = CLEAVE_UINT8};
    return true;
}

static float extreme_of(const Kernels *kernels, Arithmetic kind, const float *x, size_t count) {
    enum { BLOCK = 128 };
    float best[BLOCK] = {};
    for (size_t at = 0; at < count; at += BLOCK)
        kernels->arithmetic(kind, (Operand){best, 1}, (Operand){x + at, 1}, NO_CLAMP, best,
                            MIN(count - at, (size_t)BLOCK));
    float extreme = 0;
    for (size_t i = 0; i < BLOCK; i++)
        extreme = kind == ARITHMETIC_MAX ? MAX(extreme, best[i]) : MIN(extreme, best[i]);
    return extreme;
}

static bool run_dynamic_quantize(const Run *run, Error *) {
    const Kernels *kernels = run->layer->machine->kernels;
    const float *x = run->inputs[X];
    size_t count = shape_count(&run->layer->inputs[X]->shape);
    float low = extreme_of(kernels, ARITHMETIC_MIN, x, count),
          high = extreme_of(kernels, ARITHMETIC_MAX, x, count);
    float step = high > low ? (high - low) / 255 : 1;
    ByteScale scale = {step, (int32_t)nearbyintf(fminf(fmaxf(-low / step, 0), 255)), false};
    kernels->quantize(x, scale, run->outputs[X], count);
    for (size_t i = SCALE; i <= ZERO; i++) {
        Tensor output = run_output(run, i);
        if (output.data)
            tensor_set_real(&output, 0, i == SCALE ? step : (float)scale.zero);
    }
    return true;
}

#define CONVERSION                                                                                 \
    .required_inputs = 2, .optional_inputs = 1, .state_size = sizeof(State), .sets_types = true,   \
    .run = run_conversion

const Operator op_quantize_linear = {CONVERSION, .infer = infer_quantize};
const Operator op_dequantize_linear = {CONVERSION, .infer = infer_dequantize};
const Operator op_dynamic_quantize_linear = {.required_inputs = 1,
                                             .sets_types = true,
                                             .infer = infer_dynamic_quantize,
                                             .run = run_dynamic_quantize};
