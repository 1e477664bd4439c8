/* Cast among the integer types, bool, float32 and float64. */
#include "ops/arguments.h"

/* An element in both forms, so that no conversion rounds twice. */
typedef struct {
    double real;
    uint64_t bits; /* two's complement; storing its low bytes wraps as ONNX specifies */
} Number;

static bool is_castable(ElementType type) {
    return type_size(type) > 0 && type != CLEAVE_FLOAT16 && type != CLEAVE_BFLOAT16;
}

static bool infer_cast(Layer *layer, Error *error) {
    const Tensor *input = layer->inputs[0];
    ElementType type = (ElementType)CLAMP(node_int(layer->node, "to", 0), 0, INT16_MAX);
    layer->is_view = type == input->type;
    if (!layer->is_view && !(is_castable(input->type) && is_castable(type)))
        return UNSUPPORTED(error, "cannot convert %s to %s", type_name(input->type),
                           type_name(type));
    layer->outputs[0] = (Tensor){.type = type, .shape = input->shape};
    return true;
}

static Number from_real(double real) {
    if (real >= 0 && real < 0x1p64)
        return (Number){real, (uint64_t)real};
    return (Number){real, real >= -0x1p63 && real < 0 ? (uint64_t)(int64_t)real : 0};
}

static Number from_signed(int64_t value) { return (Number){(double)value, (uint64_t)value}; }
static Number from_unsigned(uint64_t value) { return (Number){(double)value, value}; }

static Number load_number(ElementType type, const void *data, size_t i) {
    switch (type) {
    case CLEAVE_FLOAT32: return from_real(((const float *)data)[i]);
    case CLEAVE_FLOAT64: return from_real(((const double *)data)[i]);
    case CLEAVE_INT8: return from_signed(((const int8_t *)data)[i]);
    case CLEAVE_INT16: return from_signed(((const int16_t *)data)[i]);
    case CLEAVE_INT32: return from_signed(((const int32_t *)data)[i]);
    case CLEAVE_INT64: return from_signed(((const int64_t *)data)[i]);
    case CLEAVE_UINT16: return from_unsigned(((const uint16_t *)data)[i]);
    case CLEAVE_UINT32: return from_unsigned(((const uint32_t *)data)[i]);
    case CLEAVE_UINT64: return from_unsigned(((const uint64_t *)data)[i]);
    default: return from_unsigned(((const uint8_t *)data)[i]);
    }
}

static bool run_cast(const Run *run, Error *error) {
    (void)error;
    const Tensor *output = run->layer->outputs;
    size_t count = shape_count(&output->shape), size = type_size(output->type);
    for (size_t i = 0; i < count; i++) {
        Number number = load_number(run->layer->inputs[0]->type, run->inputs[0], i);
        if (output->type == CLEAVE_FLOAT32)
            ((float *)run->outputs[0])[i] = (float)number.real;
        else if (output->type == CLEAVE_FLOAT64)
            ((double *)run->outputs[0])[i] = number.real;
        else if (output->type == CLEAVE_BOOL)
            ((uint8_t *)run->outputs[0])[i] = number.real != 0;
        else
            memcpy((char *)run->outputs[0] + i * size, &number.bits, size);
    }
    return true;
}

const Operator op_cast = {.required_inputs = 1, .infer = infer_cast, .run = run_cast};
