/* Cast, CastLike and BitCast. */
#include "ops/arguments.h"
#include "ops/running.h"

static bool set_type(Layer *layer, ElementType type) {
    const Tensor *input = layer->inputs[0];
    /* A 16-bit float that becomes float32 is held as one already. */
    layer->is_view = type == input->type || type == input->narrow_type;
    layer->outputs[0] = (Tensor){type, input->shape};
    return true;
}

static bool infer_cast(Layer *layer, Error *error) {
    ElementType type;
    return read_type(&type, layer, "to", CLEAVE_UNDEFINED, error) && set_type(layer, type);
}

static bool infer_cast_like(Layer *layer, Error *) {
    return set_type(layer, declared_type(layer->inputs[1]));
}

enum { BLOCK = 1024 };

static void round_to_narrow(const Kernels *kernels, const float *input, const Tensor *output) {
    bool is_bfloat = output->narrow_type == CLEAVE_BFLOAT16;
    uint16_t halves[BLOCK];
    for (size_t at = 0, total = shape_count(&output->shape); at < total; at += BLOCK) {
        size_t count = MIN(total - at, (size_t)BLOCK);
        kernels->narrow(input + at, is_bfloat, halves, count);
        kernels->widen(halves, is_bfloat, (float *)output->data + at, count);
    }
}

static bool run_cast(const Run *run, Error *) {
    const Kernels *kernels = run->layer->machine->kernels;
    Tensor input = run_input(run, 0), output = run_output(run, 0);
    bool is_rounding = input.type == CLEAVE_FLOAT32 && output.narrow_type;
    if (output.type == CLEAVE_FLOAT32 && type_size(input.type) == 1)
        kernels->dequantize(input.data, (ByteScale){1, 0, input.type == CLEAVE_INT8}, output.data,
                            shape_count(&input.shape));
    else if (!is_rounding)
        tensor_convert(&output, &input);
    if (output.narrow_type)
        round_to_narrow(kernels, is_rounding ? input.data : output.data, &output);
    return true;
}

static bool infer_bit_cast(Layer *layer, Error *error) {
    const Tensor *input = layer->inputs[0];
    ElementType type;
    if (!read_type(&type, layer, "to", CLEAVE_UNDEFINED, error))
        return false;
    if (type_size(type) != type_size(declared_type(input)))
        return INVALID(error, "%s and %s differ in size", type_name(declared_type(input)),
                       type_name(type));
    layer->is_view = !input->narrow_type && !type_is_narrow(type);
    layer->outputs[0] = (Tensor){type, input->shape};
    return true;
}

static bool run_bit_cast(const Run *run, Error *) {
    const Kernels *kernels = run->layer->machine->kernels;
    ElementType from = run->layer->inputs[0]->narrow_type, to = run->layer->outputs->narrow_type;
    uint16_t block[BLOCK];
    for (size_t at = 0, total = shape_count(&run->layer->outputs->shape); at < total; at += BLOCK) {
        size_t count = MIN(total - at, (size_t)BLOCK);
        uint16_t *halves = to ? block : (uint16_t *)run->outputs[0] + at;
        if (from)
            kernels->narrow((const float *)run->inputs[0] + at, from == CLEAVE_BFLOAT16, halves,
                            count);
        if (to)
            kernels->widen(from ? halves : (const uint16_t *)run->inputs[0] + at,
                           to == CLEAVE_BFLOAT16, (float *)run->outputs[0] + at, count);
    }
    return true;
}

const Operator op_cast = {
    .required_inputs = 1, .sets_types = true, .infer = infer_cast, .run = run_cast};
const Operator op_cast_like = {.required_inputs = 2,
                               .type_inputs = 1 << 1,
                               .sets_types = true,
                               .infer = infer_cast_like,
                               .run = run_cast};
const Operator op_bit_cast = {
    .required_inputs = 1, .sets_types = true, .infer = infer_bit_cast, .run = run_bit_cast};
