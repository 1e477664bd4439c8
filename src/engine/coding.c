#include "engine/coding.h"

#include "engine/unfilled.h"
#include "ops/table.h"

enum { X, SCALE, ZERO, MOST_DEPTH = 16 };

#define IDS(...) ((IdList){(int[]){__VA_ARGS__}, COUNT_OF(((int[]){__VA_ARGS__}))})

void *coder_array(Coder *coder, size_t count, size_t size) {
    void *array = coder->has_failed ? nullptr : pool_array(coder->pool, count, size, coder->error);
    coder->has_failed = !array;
    return array;
}

static bool is_byte(ElementType type) { return type == CLEAVE_UINT8 || type == CLEAVE_INT8; }

/* What makes unsigned codes of such bytes. */
static int32_t lift_of(ElementType type) { return type == CLEAVE_INT8 ? 128 : 0; }

static bool is_one_constant(const Coder *coder, int value) {
    return value != NONE && coder->analysis->is_constant[value] &&
           shape_count(&coder->tensors[value].shape) == 1;
}

Coding coding_of(const Coder *coder, ElementType type, int scale, int zero) {
    if (!is_byte(type) || !is_one_constant(coder, scale) ||
        (zero != NONE && (!is_one_constant(coder, zero) || coder->tensors[zero].type != type)))
        return (Coding){};
    float step = (float)tensor_real(&coder->tensors[scale], 0);
    int32_t lifted =
        lift_of(type) + (zero == NONE ? 0 : (int32_t)tensor_real(&coder->tensors[zero], 0));
    /* Its inverse and its products with other steps have to be ordinary numbers too. */
    return step > 1e-15F && step < 1e15F ? (Coding){step, lifted} : (Coding){};
}

/* Of a step that is `op`, between floats and bytes. */
static Coding conversion_coding(const Coder *coder, const Step *step, const Operator *op) {
    const Layer *layer = step->layer;
    if (layer->op != op || layer_is_empty(layer))
        return (Coding){};
    bool quantizes = op == &op_quantize_linear;
    const Tensor *bytes = quantizes ? layer->outputs : layer->inputs[X];
    const Tensor *floats = quantizes ? layer->inputs[X] : layer->outputs;
    IdList inputs = layer->node->inputs;
    return floats->type == CLEAVE_FLOAT32
               ? coding_of(coder, bytes->type, inputs.ids[SCALE], id_list_at(inputs, ZERO))
               : (Coding){};
}

const Step *coder_only_reader(const Coder *coder, int value) {
    const Form *form = &coder->forms[value];
    return form->reader_count == 1 && form->reader != NONE && !coder->is_done[form->reader]
               ? &coder->fused->steps[form->reader]
               : nullptr;
}

Coding coder_wanted_coding(const Coder *coder, const Step *step) {
    const Step *reader = coder_only_reader(coder, step->outputs.ids[0]);
    return reader && ending_takes(step->layer->epilogue.activation.kind)
               ? conversion_coding(coder, reader, &op_quantize_linear)
               : (Coding){};
}

static int new_codes(Coder *coder, int like) {
    coder->tensors[coder->value_count] =
        (Tensor){CLEAVE_UINT8, coder->tensors[like].shape, .is_codes = true};
    return (int)coder->value_count++;
}

static void put_off(Coder *coder, int value, int codes, const float *table, size_t depth) {
    Form *form = &coder->forms[value];
    form->is_put_off = true;
    form->codes = codes, form->table = table, form->depth = depth;
}

/* From here on, the bytes are these codes and nothing else. */
static int adopt_codes(Coder *coder, int bytes, int codes) {
    float *table = coder_array(coder, CODE_COUNT, sizeof *table);
    for (int code = 0; table && code < CODE_COUNT; code++)
        table[code] = (float)(code - lift_of(coder->tensors[bytes].type));
    coder->forms[bytes].table = table;
    return coder->forms[bytes].codes = codes;
}

int coder_result(Coder *coder, const Step *step, Coding coding) {
    int value = step->outputs.ids[0];
    if (coding_is_floats(coding))
        return value;
    if (coder->tensors[value].type == CLEAVE_FLOAT32) {
        const Step *reader = coder_only_reader(coder, value);
        coder->is_done[reader - coder->fused->steps] = true;
        coder->hosts[reader->node] = step->node;
        value = reader->outputs.ids[0];
    }
    coder->forms[value].is_put_off = true;
    return adopt_codes(coder, value, new_codes(coder, value));
}

static void add_step(Coder *coder, const Step *step) {
    coder->has_failed =
        coder->has_failed || !buffer_append(&coder->steps, step, sizeof *step, coder->error);
}

/* The first step for a node takes over its layer, which is where `cleave inspect` looks. */
Layer *coder_add(Coder *coder, const Step *origin, const Operator *op, const Coded *state,
                 IdList inputs, int output) {
    bool is_first = !coder->is_taken[origin->node];
    Layer *layer = is_first ? origin->layer : coder_array(coder, 1, sizeof *layer);
    const Tensor **tensors = coder_array(coder, inputs.count, sizeof *tensors);
    int *ids = coder_array(coder, inputs.count + 1, sizeof *ids);
    Coded *copy = coder_array(coder, 1, sizeof *copy);
    if (coder->has_failed)
        return nullptr;
    coder->is_taken[origin->node] = true;
    for (size_t i = 0; i < inputs.count; i++)
        tensors[i] = &coder->tensors[ids[i] = inputs.ids[i]];
    ids[inputs.count] = output;
    *copy = *state;
    copy->kernels = code_kernels_for(coder->analysis->machine->kernels, state->census.is_narrow);
    layer->op = op;
    layer->machine = coder->analysis->machine;
    layer->state = copy;
    layer->inputs = tensors;
    layer->input_count = inputs.count - layer->epilogue.has_residual;
    layer->outputs = &coder->tensors[output];
    layer->has_constant_weights = true;
    add_step(coder, &(Step){layer,
                            origin->node,
                            origin->last_folded,
                            {ids, inputs.count},
                            {ids + inputs.count, 1},
                            NONE});
    return layer;
}

static void name_kernel(Layer *layer, const char *kernel) {
    if (layer)
        layer->choice.kernel = kernel;
}

/* `table` holds whole numbers, to which it adds `lift`. */
static void add_look_up(Coder *coder, const Step *origin, const float *table, int32_t lift,
                        int input, int output) {
    uint8_t *bytes = coder_array(coder, CODE_COUNT, 1);
    for (int code = 0; bytes && code < CODE_COUNT; code++)
        bytes[code] = (uint8_t)((table ? (int32_t)table[code] : code) + lift);
    bool is_foreign = !coder->tensors[input].is_codes || !coder->tensors[output].is_codes;
    name_kernel(coder_add(coder, origin, is_foreign ? &op_plain_look_up : &op_look_up,
                          &(Coded){.table = bytes}, IDS(input), output),
                "int8 table");
}

/* Codes that the table leaves as they are need no step. */
static int codes_through(Coder *coder, const Step *origin, int codes, const float *table,
                         int32_t lift) {
    bool is_identity = true;
    for (int code = 0; code < CODE_COUNT; code++)
        is_identity &= (int32_t)table[code] + lift == code;
    if (is_identity)
        return codes;
    int result = new_codes(coder, codes);
    add_look_up(coder, origin, table, lift, codes, result);
    return result;
}

static const Step *writer_of(const Coder *coder, int value) {
    return &coder->fused->steps[coder->forms[value].writer];
}

/* Bytes from outside are copied, for the step that first reads them. */
static void import_bytes(Coder *coder, const Step *reader, int bytes) {
    if (coder->forms[bytes].table)
        return;
    bool was_taken = coder->is_taken[reader->node];
    coder->is_taken[reader->node] = true;
    add_look_up(coder, reader, nullptr, lift_of(coder->tensors[bytes].type), bytes,
                adopt_codes(coder, bytes, new_codes(coder, bytes)));
    coder->is_taken[reader->node] = was_taken;
}

int coder_codes(Coder *coder, const Step *reader, int value) {
    const Form *form = &coder->forms[value];
    if (coder->tensors[value].type == CLEAVE_FLOAT32)
        return form->bytes == NONE ? form->codes : coder_codes(coder, reader, form->bytes);
    import_bytes(coder, reader, value);
    if (coder->has_failed || form->depth == 0)
        return form->codes;
    coder->forms[value].depth = 0;
    return adopt_codes(coder, value,
                       codes_through(coder, writer_of(coder, value), form->codes, form->table,
                                     lift_of(coder->tensors[value].type)));
}

/* Codes times their step, with the biases that `channels` need. */
static Coded rescaling(Coder *coder, Coding input, size_t channels) {
    int32_t *start = coder_array(coder, 1, sizeof *start);
    float *numbers = coder_array(coder, 1 + channels + MOST_CODE_LANES, sizeof *numbers);
    if (coder->has_failed)
        return (Coded){};
    *start = -input.zero, *numbers = input.step;
    return (Coded){.input = input, .ending = {start, numbers, numbers + 1}};
}

static void keep_step(Coder *coder, const Step *step) {
    for (size_t i = 0; i < step->inputs.count; i++)
        coder_need(coder, step->inputs.ids[i]);
    coder->is_taken[step->node] = true;
    add_step(coder, step);
}

void coder_need(Coder *coder, int value) {
    if (value == NONE || !coder->forms[value].is_put_off || coder->has_failed)
        return;
    Form *form = &coder->forms[value];
    const Step *writer = writer_of(coder, value);
    form->is_put_off = false;
    if (coder->tensors[value].type != CLEAVE_FLOAT32) {
        add_look_up(coder, writer, form->table, 0, form->codes, value);
    } else if (coding_is_floats(form->coding)) {
        keep_step(coder, writer);
    } else {
        Coded state = rescaling(coder, form->coding, 1);
        name_kernel(coder_add(coder, writer, &op_rescale, &state,
                              IDS(coder_codes(coder, writer, value)), value),
                    "int8 to float");
    }
}

int coder_residual(Coder *coder, const Step *reader, Coded *state, int value) {
    state->ending.residual_coding = coder->forms[value].coding;
    if (!coding_is_floats(state->ending.residual_coding))
        return coder_codes(coder, reader, value);
    coder_need(coder, value);
    return value;
}

static bool try_dequantize(Coder *coder, const Step *step) {
    Coding coding = conversion_coding(coder, step, &op_dequantize_linear);
    if (coding_is_floats(coding))
        return false;
    int bytes = step->inputs.ids[X], value = step->outputs.ids[0];
    import_bytes(coder, step, bytes);
    const Form *input = &coder->forms[bytes];
    float zero = (float)(coding.zero - lift_of(coder->tensors[bytes].type));
    float *table = coder_array(coder, CODE_COUNT, sizeof *table);
    for (int code = 0; table && code < CODE_COUNT; code++)
        table[code] = (input->table[code] - zero) * coding.step;
    put_off(coder, value, input->codes, table, 1);
    coder->forms[value].coding = coding;
    coder->forms[value].bytes = bytes;
    return true;
}

/* The codes of the table's numbers, less `lift`. */
static const float *quantized_table(Coder *coder, const float *numbers, Coding coding,
                                    int32_t lift) {
    uint8_t codes[CODE_COUNT];
    float *table = coder_array(coder, CODE_COUNT, sizeof *table);
    coder->analysis->here.kernels->quantize(numbers, (ByteScale){coding.step, coding.zero}, codes,
                                            CODE_COUNT);
    for (int code = 0; table && code < CODE_COUNT; code++)
        table[code] = (float)(codes[code] - lift);
    return table;
}

static bool try_quantize(Coder *coder, const Step *step) {
    Coding coding = conversion_coding(coder, step, &op_quantize_linear);
    if (coding_is_floats(coding))
        return false;
    int x = step->inputs.ids[X], value = step->outputs.ids[0];
    const Form *input = &coder->forms[x];
    if (input->table)
        put_off(coder, value, input->codes,
                quantized_table(coder, input->table, coding, lift_of(coder->tensors[value].type)),
                1);
    else
        name_kernel(coder_add(coder, step, &op_encode, &(Coded){.ending.output_coding = coding},
                              IDS(x), coder_result(coder, step, coding)),
                    "float to int8");
    return true;
}

static bool is_arithmetic(const Layer *layer) {
    return layer->op == &op_add || layer->op == &op_sub || layer->op == &op_mul ||
           layer->op == &op_div;
}

/* An activation of a table, or arithmetic among single numbers and tables over the same codes. */
static bool try_table(Coder *coder, const Step *step) {
    const Layer *layer = step->layer;
    size_t count = is_arithmetic(layer) ? 2 : layer->op->role == ROLE_ACTIVATION, depth = 0;
    Operand operands[2];
    int codes = NONE;
    for (size_t i = 0; i < count; i++) {
        int id = step->inputs.ids[i];
        const Form *form = &coder->forms[id];
        if (coder->tensors[id].type != CLEAVE_FLOAT32 ||
            (form->table ? codes != NONE && codes != form->codes : !is_one_constant(coder, id)))
            return false;
        operands[i] =
            form->table ? (Operand){form->table, 1} : (Operand){coder->tensors[id].data, 0};
        codes = form->table ? form->codes : codes;
        depth = MAX(depth, form->depth + 1);
    }
    if (codes == NONE || depth > MOST_DEPTH ||
        !shape_equal(&coder->tensors[codes].shape, &layer->outputs->shape))
        return false;
    const Kernels *kernels = coder->analysis->here.kernels;
    float *table = coder_array(coder, CODE_COUNT, sizeof *table);
    if (table && count == 2)
        kernels->arithmetic((Arithmetic)layer_kind(layer), operands[0], operands[1], NO_CLAMP,
                            table, CODE_COUNT);
    if (table)
        kernels->activate(layer->epilogue.activation, count == 2 ? table : operands[0].data, table,
                          CODE_COUNT);
    put_off(coder, step->outputs.ids[0], codes, table, depth);
    return true;
}

static bool has_coding(const Coder *coder, int value) {
    return !coding_is_floats(coder->forms[value].coding);
}

/* The new step whose product only this dequantised value's reader needs, if it can add as well. */
static Step *lone_product(const Coder *coder, int value) {
    const Form *form = &coder->forms[value];
    if (form->reader_count > 1 || form->bytes == NONE || coder->forms[form->bytes].reader_count > 1)
        return nullptr;
    const Form *bytes = &coder->forms[form->bytes];
    if (bytes->product == NONE)
        return nullptr;
    Step *step = (Step *)coder->steps.data + bytes->product;
    const Epilogue *epilogue = &step->layer->epilogue;
    Coding made = ((const Coded *)step->layer->state)->ending.output_coding;
    return !epilogue->has_residual && epilogue->activation.kind <= ACTIVATION_CLAMP &&
                   made.step == form->coding.step && made.zero == form->coding.zero
               ? step
               : nullptr;
}

/* The product moves to the Add's place, and rounds its result as the bytes between them would. */
static void add_to_product(Coder *coder, Step *product, const Step *add, int other) {
    Step origin = *product;
    Layer *layer = origin.layer;
    Coded state = *(const Coded *)layer->state;
    Coding between = state.ending.output_coding;
    Clamp codes = {(float)-between.zero, (float)(UINT8_MAX - between.zero)},
          clamp = epilogue_clamp(layer);
    state.ending.rounding.step = between.step;
    state.ending.rounding.steps =
        (Clamp){CLAMP(rintf(clamp.low / between.step), codes.low, codes.high),
                CLAMP(rintf(clamp.high / between.step), codes.low, codes.high)};
    state.ending.output_coding = coder_wanted_coding(coder, add);
    product->layer = nullptr;
    int residual = coder_residual(coder, add, &state, other);
    layer->epilogue.has_residual = true;
    layer->epilogue.activation = add->layer->epilogue.activation;
    coder->is_taken[origin.node] = false;
    coder_add(coder, &origin, layer->op, &state, IDS(origin.inputs.ids[0], residual),
              coder_result(coder, add, state.ending.output_coding));
    coder->hosts[add->node] = origin.node;
}

static bool try_add(Coder *coder, const Step *step) {
    Layer *layer = step->layer;
    const int *inputs = step->inputs.ids;
    if (layer->op->role != ROLE_ADD || layer->input_count != 2 || !has_coding(coder, inputs[0]) ||
        !has_coding(coder, inputs[1]) ||
        !shape_equal(&layer->inputs[0]->shape, &layer->inputs[1]->shape) ||
        !ending_takes(layer->epilogue.activation.kind))
        return false;
    for (size_t side = 0; side < 2; side++) {
        Step *product = lone_product(coder, inputs[side]);
        if (product) {
            add_to_product(coder, product, step, inputs[!side]);
            return true;
        }
    }
    Coded state = rescaling(coder, coder->forms[inputs[0]].coding, 1);
    state.ending.output_coding = coder_wanted_coding(coder, step);
    int first = coder_codes(coder, step, inputs[0]),
        second = coder_residual(coder, step, &state, inputs[1]);
    layer->epilogue.has_residual = true;
    name_kernel(coder_add(coder, step, &op_rescale, &state, IDS(first, second),
                          coder_result(coder, step, state.ending.output_coding)),
                "int8 add");
    return true;
}

/* An image times a number for each channel, as in squeeze-and-excitation. */
static bool try_gate(Coder *coder, const Step *step) {
    const Layer *layer = step->layer;
    if (layer->op != &op_mul || !has_layouts(layer->outputs) ||
        !ending_takes(layer->epilogue.activation.kind))
        return false;
    const Shape *shape = &layer->outputs->shape;
    size_t side = !shape_equal(&layer->inputs[0]->shape, shape);
    int image = step->inputs.ids[side], gate = step->inputs.ids[!side];
    Shape expected = {shape->rank, {shape->dims[0], shape->dims[1], 1, 1}};
    if (!has_coding(coder, image) || !shape_equal(&layer->inputs[side]->shape, shape) ||
        !shape_equal(&layer->inputs[!side]->shape, &expected))
        return false;
    Coded state = rescaling(coder, coder->forms[image].coding, (size_t)shape->dims[1]);
    state.ending.output_coding = coder_wanted_coding(coder, step);
    coder_need(coder, gate);
    int codes = coder_codes(coder, step, image);
    name_kernel(coder_add(coder, step, &op_coded_gate, &state, IDS(codes, gate),
                          coder_result(coder, step, state.ending.output_coding)),
                "int8 gate");
    return true;
}

/* Larger codes are larger numbers, so the result has the input's coding. */
static bool try_max_pool(Coder *coder, const Step *step) {
    const Layer *layer = step->layer;
    int input = step->inputs.ids[0], value = step->outputs.ids[0];
    if (layer->op != &op_max_pool || layer->is_view || !has_coding(coder, input))
        return false;
    Coding coding = coder->forms[input].coding;
    int codes = coder_codes(coder, step, input), result = new_codes(coder, value);
    float *table = coder_array(coder, CODE_COUNT, sizeof *table);
    for (int code = 0; table && code < CODE_COUNT; code++)
        table[code] = (float)(code - coding.zero) * coding.step;
    name_kernel(coder_add(coder, step, &op_coded_max_pool, &(Coded){*(const Sliding *)layer->state},
                          IDS(codes), result),
                "int8 pool");
    put_off(coder, value, result, table, 1);
    coder->forms[value].coding = coding;
    return true;
}

static bool try_mean(Coder *coder, const Step *step) {
    const Layer *layer = step->layer;
    int input = step->inputs.ids[0];
    if (!layer->op->averages_rows || layer->is_view || !has_layouts(layer->inputs[0]) ||
        isinf(layer->op->cost(layer, LAYOUT_PIXELS)) || !has_coding(coder, input))
        return false;
    name_kernel(coder_add(coder, step, &op_coded_mean,
                          &(Coded){.input = coder->forms[input].coding},
                          IDS(coder_codes(coder, step, input)), step->outputs.ids[0]),
                "int8 mean");
    return true;
}

/* Concat itself takes any type, once its inputs have the output's coding. */
static bool try_concat(Coder *coder, const Step *step) {
    Layer *layer = step->layer;
    Coding coding = layer->op == &op_concat ? coder_wanted_coding(coder, step) : (Coding){};
    if (coding_is_floats(coding))
        return false;
    for (size_t i = 0; i < step->inputs.count; i++)
        if (!coder->forms[step->inputs.ids[i]].table)
            return false;
    coder->is_taken[step->node] = true;
    for (size_t i = 0; i < step->inputs.count; i++) {
        const Form *input = &coder->forms[step->inputs.ids[i]];
        const float *table = quantized_table(coder, input->table, coding, 0);
        if (!table)
            return true;
        step->inputs.ids[i] = codes_through(coder, step, input->codes, table, 0);
        layer->inputs[i] = &coder->tensors[step->inputs.ids[i]];
    }
    step->outputs.ids[0] = coder_result(coder, step, coding);
    layer->outputs = &coder->tensors[step->outputs.ids[0]];
    layer->choice.kernel = "int8 concat";
    add_step(coder, step);
    return true;
}

static void note_readers(Form *forms, IdList values, int reader) {
    for (size_t i = 0; i < values.count; i++)
        if (values.ids[i] != NONE)
            forms[values.ids[i]].reader = reader, forms[values.ids[i]].reader_count++;
}

/* Each step makes codes once at most, and so does each of its inputs. */
static bool start(Coder *coder) {
    const Schedule *fused = coder->fused;
    size_t most_values = fused->value_count, node_count = coder->analysis->graph->node_count;
    for (size_t s = 0; s < fused->step_count; s++)
        most_values += 1 + fused->steps[s].inputs.count;
    coder->tensors = coder_array(coder, most_values, sizeof(Tensor));
    coder->forms = coder_array(coder, fused->value_count, sizeof(Form));
    coder->is_done = coder_array(coder, fused->step_count, sizeof(bool));
    coder->is_taken = coder_array(coder, node_count, sizeof(bool));
    coder->hosts = coder_array(coder, node_count, sizeof(int));
    if (coder->has_failed)
        return false;
    memcpy(coder->tensors, fused->tensors, fused->value_count * sizeof(Tensor));
    for (size_t v = 0; v < fused->value_count; v++)
        coder->forms[v] = (Form){NONE, NONE, .codes = NONE, .bytes = NONE, .product = NONE};
    for (size_t s = 0; s < fused->step_count; s++) {
        const Step *step = &fused->steps[s];
        note_readers(coder->forms, step->inputs, (int)s);
        coder->forms[step->outputs.ids[0]].writer = (int)s;
        coder->hosts[step->node] = NONE;
    }
    note_readers(coder->forms, fused->outputs, NONE);
    return true;
}

/* A step that was put off for good counts as part of its reader. */
static void move_hosts(const Coder *coder, int *host_of) {
    const Schedule *fused = coder->fused;
    for (size_t s = fused->step_count; s-- > 0;) {
        const Step *step = &fused->steps[s];
        int *host = &coder->hosts[step->node];
        if (coder->is_taken[step->node]) {
            *host = step->node;
        } else if (*host == NONE) {
            int reader = coder->forms[step->outputs.ids[0]].reader;
            *host = reader == NONE ? step->node : coder->hosts[fused->steps[reader].node];
        }
    }
    for (size_t n = 0; n < coder->analysis->graph->node_count; n++) {
        /* What was taken into an Add follows it into a product. */
        for (int moves = 0; moves < 2 && host_of[n] != NONE; moves++)
            host_of[n] = coder->hosts[host_of[n]];
    }
}

static bool rewrite(Coder *coder, Schedule *schedule) {
    static bool (*const FORMS[])(Coder *, const Step *) = {
        try_dequantize, try_quantize, try_table,    coder_try_product, coder_try_dynamic_product,
        try_add,        try_gate,     try_max_pool, try_mean,          try_concat};
    for (size_t s = 0; s < schedule->step_count && !coder->has_failed; s++) {
        bool is_done = coder->is_done[s];
        for (size_t i = 0; !is_done && i < COUNT_OF(FORMS); i++)
            is_done = FORMS[i](coder, &schedule->steps[s]);
        if (!is_done)
            keep_step(coder, &schedule->steps[s]);
    }
    for (size_t i = 0; i < schedule->outputs.count; i++)
        coder_need(coder, schedule->outputs.ids[i]);
    size_t count = coder->steps.size / sizeof(Step);
    Step *steps = coder_array(coder, count, sizeof *steps);
    if (!steps)
        return false;
    move_hosts(coder, schedule->host_of);
    schedule->steps = steps;
    schedule->step_count = 0;
    for (const Step *step = (const Step *)coder->steps.data; count-- > 0; step++)
        if (step->layer)
            steps[schedule->step_count++] = *step;
    schedule->tensors = coder->analysis->held = coder->tensors;
    schedule->value_count = coder->value_count;
    return true;
}

bool schedule_use_codes(Schedule *schedule, Analysis *analysis, Pool *pool, Error *error) {
    bool is_quantized = false;
    for (size_t s = 0; s < schedule->step_count; s++)
        is_quantized |= layer_has_byte_weights(analysis, schedule->steps[s].layer);
    Coder coder = {analysis, schedule, .value_count = schedule->value_count, .pool = pool,
                   .error = error};
    bool ok = !is_quantized || (start(&coder) && rewrite(&coder, schedule));
    buffer_free(&coder.steps);
    return ok && unfilled_finish(analysis, error);
}
