#include "ops/binary.h"

#include "ops/running.h"
#include "ops/walk.h"

static double floored_remainder(double a, double b) {
    double remainder = fmod(a, b);
    return remainder == 0 ? copysign(0, b) : (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static inline double on_reals(Binary kind, double a, double b) {
    switch (kind) {
    case BINARY_SUB: return a - b;
    case BINARY_MUL: return a * b;
    case BINARY_DIV: return a / b;
    case BINARY_MIN: return a < b || isnan(a) ? a : b;
    case BINARY_MAX: return a > b || isnan(a) ? a : b;
    case BINARY_PRELU: return a < 0 ? a * b : a;
    case BINARY_POW: return pow(a, b);
    case BINARY_MOD: return floored_remainder(a, b);
    case BINARY_FMOD: return fmod(a, b);
    case BINARY_LOG_ADD: return a == b ? a + M_LN2 : fmax(a, b) + log1p(exp(-fabs(a - b)));
    case BINARY_EQUAL: return a == b;
    case BINARY_LESS: return a < b;
    case BINARY_LESS_OR_EQUAL: return a <= b;
    case BINARY_GREATER: return a > b;
    case BINARY_GREATER_OR_EQUAL: return a >= b;
    default: return a + b;
    }
}

static uint64_t power_of(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, factor = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, factor *= factor)
        result *= bits & 1 ? factor : 1;
    return result;
}

static uint64_t divide(Binary kind, bool is_unsigned, int64_t a, int64_t b) {
    if (b == 0)
        return 0;
    if (is_unsigned)
        return kind == BINARY_DIV ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b;
    if (kind == BINARY_DIV)
        return b == -1 ? -(uint64_t)a : (uint64_t)(a / b);
    int64_t remainder = b == -1 ? 0 : a % b;
    bool turns = kind == BINARY_MOD && remainder != 0 && (remainder < 0) != (b < 0);
    return (uint64_t)(turns ? remainder + b : remainder);
}

/* Unsigned, so that an overflow wraps as it does in other runtimes. */
static inline uint64_t on_integers(Binary kind, bool is_unsigned, int64_t a, int64_t b) {
    uint64_t x = (uint64_t)a, y = (uint64_t)b;
    bool is_less = is_unsigned ? x < y : a < b;
    switch (kind) {
    case BINARY_SUB: return x - y;
    case BINARY_MUL: return x * y;
    case BINARY_DIV:
    case BINARY_MOD:
    case BINARY_FMOD: return divide(kind, is_unsigned, a, b);
    case BINARY_MIN: return is_less ? x : y;
    case BINARY_MAX: return is_less ? y : x;
    case BINARY_PRELU: return a < 0 && !is_unsigned ? x * y : x;
    case BINARY_POW: return power_of(a, b);
    case BINARY_AND: return x & y;
    case BINARY_OR: return x | y;
    case BINARY_XOR: return x ^ y;
    case BINARY_SHIFT_LEFT: return y < 64 ? x << y : 0;
    case BINARY_SHIFT_RIGHT:
        return !is_unsigned ? (uint64_t)(a >> MIN(y, 63)) : y < 64 ? x >> y : 0;
    case BINARY_EQUAL: return a == b;
    case BINARY_LESS: return is_less;
    case BINARY_LESS_OR_EQUAL: return is_less || a == b;
    case BINARY_GREATER: return !is_less && a != b;
    case BINARY_GREATER_OR_EQUAL: return !is_less;
    default: return x + y;
    }
}

static inline Number combine(Binary kind, ElementType type, Number a, Number b) {
    if (type_is_real(type))
        return (Number){on_reals(kind, a.real, b.real)};
    return (Number){.integer =
                        (int64_t)on_integers(kind, type_is_unsigned(type), a.integer, b.integer)};
}

Number binary_at(Binary kind, ElementType type, Number a, Number b) {
    return combine(kind, type, a, b);
}

static bool run_binary(const Run *run, Error *error);

static bool broadcast_inputs(Layer *layer, Error *error) {
    Shape shape = {};
    for (size_t i = 0; i < layer->input_count; i++) {
        Shape so_far = shape;
        if (layer->inputs[i] && !broadcast_shapes(&shape, &so_far, &layer->inputs[i]->shape, error))
            return false;
    }
    return set_output_shape(layer, &shape);
}

bool infer_binary(Layer *layer, Error *error) {
    if ((layer_kind(layer) != BINARY_POW && !expect_type_of(layer, 0, ~0U, error)) ||
        !broadcast_inputs(layer, error))
        return false;
    if (layer_kind(layer) >= BINARY_EQUAL)
        layer->outputs->type = CLEAVE_BOOL;
    if (layer->op->run == run_binary)
        layer->window_reads =
            20 * (double)layer->input_count * (double)shape_count(&layer->outputs->shape);
    return true;
}

/* What input `index` does to those before it. */
static Binary step_kind(const Layer *layer, size_t index) {
    Binary kind = (Binary)layer_kind(layer);
    if (kind == BINARY_CLIP)
        return index == 1 ? BINARY_MAX : BINARY_MIN;
    if (kind == BINARY_MOD && node_int(layer->node, "fmod", 0))
        return BINARY_FMOD;
    if (kind == BINARY_SHIFT_LEFT && text_equal(node_string(layer->node, "direction", ""), "RIGHT"))
        return BINARY_SHIFT_RIGHT;
    return kind;
}

/* `b` may be missing, which leaves `a` as it is. */
static bool combine_tensors(const Tensor *result, const Tensor *a, const Tensor *b, Binary kind,
                            double divisor, Error *error) {
    ElementType type = b->data && type_is_real(b->type) ? b->type : a->type;
    bool are_reals = type_is_real(type) || type_is_real(a->type);
    bool divides = !are_reals && (kind == BINARY_DIV || kind == BINARY_MOD || kind == BINARY_FMOD);
    Walk walk =
        walk_broadcast(&result->shape, (const Shape *[]){&result->shape, &a->shape, &b->shape});
    size_t length = walk_run_length(&walk), total = shape_count(&result->shape);
    Offsets steps = walk_steps(&walk);
    Number left[NUMBER_BLOCK], right[NUMBER_BLOCK];
    for (size_t done = 0, count; done < total; done += count) {
        Offsets at = walk_element(&walk, done);
        count = MIN(length - done % length, (size_t)NUMBER_BLOCK);
        numbers_load(left, are_reals, (Strand){a, at.of[1], steps.of[1]}, count);
        if (b->data)
            numbers_load(right, are_reals, (Strand){b, at.of[2], steps.of[2]}, count);
        for (size_t i = 0; b->data && i < count; i++) {
            if (divides && right[i].integer == 0)
                return INVALID(error, "divides an integer by zero");
            left[i] = combine(kind, type, left[i], right[i]);
        }
        for (size_t i = 0; divisor != 1 && i < count; i++)
            left[i].real /= divisor;
        numbers_store((Strand){result, at.of[0], 1}, left, are_reals, count);
    }
    return true;
}

/* With constant steps and kind, the compiler uses vectors. */
static inline void compare_as(const Binary kind, Operand a, Operand b, uint8_t *restrict results,
                              size_t count) {
    for (size_t i = 0; i < count; i++) {
        float x = a.data[i * a.step], y = b.data[i * b.step];
        results[i] = kind == BINARY_EQUAL ? x == y : kind == BINARY_LESS ? x < y : x <= y;
    }
}

static inline void compare_run(const Binary kind, Operand a, Operand b, uint8_t *results,
                               size_t count) {
    if (a.step && b.step)
        compare_as(kind, (Operand){a.data, 1}, (Operand){b.data, 1}, results, count);
    else if (a.step)
        compare_as(kind, (Operand){a.data, 1}, (Operand){b.data, 0}, results, count);
    else
        compare_as(kind, (Operand){a.data, 0}, (Operand){b.data, 1}, results, count);
}

static void compare_floats(const Run *run, Binary kind) {
    const Layer *layer = run->layer;
    size_t left = kind >= BINARY_GREATER;
    Walk walk = walk_broadcast(
        &layer->outputs->shape,
        (const Shape *[]){&layer->inputs[left]->shape, &layer->inputs[!left]->shape, nullptr});
    size_t length = walk_run_length(&walk), count = walk_run_count(&walk);
    Offsets steps = walk_steps(&walk);
    for (size_t index = 0; index < count; index++) {
        Offsets at = walk_run_start(&walk, index);
        Operand a = {(const float *)run->inputs[left] + at.of[0], (size_t)steps.of[0]},
                b = {(const float *)run->inputs[!left] + at.of[1], (size_t)steps.of[1]};
        uint8_t *results = (uint8_t *)run->outputs[0] + index * length;
        if (kind == BINARY_EQUAL)
            compare_run(BINARY_EQUAL, a, b, results, length);
        else if (kind == BINARY_LESS || kind == BINARY_GREATER)
            compare_run(BINARY_LESS, a, b, results, length);
        else
            compare_run(BINARY_LESS_OR_EQUAL, a, b, results, length);
    }
}

static bool run_binary(const Run *run, Error *error) {
    const Layer *layer = run->layer;
    Tensor first = run_input(run, 0), output = run_output(run, 0);
    if (layer_kind(layer) >= BINARY_EQUAL && first.type == CLEAVE_FLOAT32)
        return compare_floats(run, (Binary)layer_kind(layer)), true;
    bool ok = true;
    for (size_t i = 1, end = MAX(layer->input_count, 2); ok && i < end; i++) {
        Tensor next = run_input(run, i);
        bool averages = layer_kind(layer) == BINARY_MEAN && i + 1 == end;
        ok = combine_tensors(&output, i == 1 ? &first : &output, &next, step_kind(layer, i),
                             averages ? (double)layer->input_count : 1, error);
    }
    return ok;
}

static bool infer_where(Layer *layer, Error *error) {
    if (!expect_type_of(layer, 1, 1 << 2, error) || !broadcast_inputs(layer, error))
        return false;
    layer->outputs->type = layer->inputs[1]->type;
    const Tensor *const *in = layer->inputs;
    *(Walk *)layer->state = walk_broadcast(
        &layer->outputs->shape, (const Shape *[]){&in[0]->shape, &in[1]->shape, &in[2]->shape});
    return true;
}

static inline void choose_run(const Run *run, size_t index, const ptrdiff_t size) {
    const Walk *walk = run->layer->state;
    Offsets at = walk_run_start(walk, index), steps = walk_steps(walk);
    ptrdiff_t length = (ptrdiff_t)walk_run_length(walk);
    const uint8_t *condition = (const uint8_t *)run->inputs[0] + at.of[0];
    const char *set = (const char *)run->inputs[1] + at.of[1] * size;
    const char *clear = (const char *)run->inputs[2] + at.of[2] * size;
    char *output = (char *)run->outputs[0] + (ptrdiff_t)index * length * size;
    for (ptrdiff_t i = 0; i < length; i++)
        memcpy(output + i * size,
               condition[i * steps.of[0]] ? set + i * steps.of[1] * size
                                          : clear + i * steps.of[2] * size,
               (size_t)size);
}

static void choose_runs(const Run *run, Range runs, float *) {
    size_t size = type_size(run->layer->outputs->type);
    for (size_t index = runs.begin; index < runs.end; index++)
        if (size == sizeof(float))
            choose_run(run, index, sizeof(float));
        else
            choose_run(run, index, (ptrdiff_t)size);
}

static bool run_where(const Run *run, Error *) {
    const Walk *walk = run->layer->state;
    run_in_parallel(run, choose_runs, walk_run_count(walk), 2 * walk_run_length(walk) + 20);
    return true;
}

#define BINARY .infer = infer_binary, .run = run_binary
#define DEFINE(kind) {BINARY, .required_inputs = 2, KIND(kind)}

const Operator op_binary = {BINARY};
const Operator op_mod = DEFINE(BINARY_MOD);
const Operator op_and = DEFINE(BINARY_AND);
const Operator op_or = DEFINE(BINARY_OR);
const Operator op_xor = DEFINE(BINARY_XOR);
const Operator op_bitwise_and = DEFINE(BINARY_AND);
const Operator op_bitwise_or = DEFINE(BINARY_OR);
const Operator op_bitwise_xor = DEFINE(BINARY_XOR);
const Operator op_bit_shift = DEFINE(BINARY_SHIFT_LEFT);
const Operator op_equal = DEFINE(BINARY_EQUAL);
const Operator op_less = DEFINE(BINARY_LESS);
const Operator op_less_or_equal = DEFINE(BINARY_LESS_OR_EQUAL);
const Operator op_greater = DEFINE(BINARY_GREATER);
const Operator op_greater_or_equal = DEFINE(BINARY_GREATER_OR_EQUAL);
const Operator op_mean = {BINARY, .required_inputs = 1, .optional_inputs = SIZE_MAX,
                          KIND(BINARY_MEAN)};
const Operator op_where = {
    .required_inputs = 3, .state_size = sizeof(Walk), .infer = infer_where, .run = run_where};
