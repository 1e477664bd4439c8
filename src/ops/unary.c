#include "ops/unary.h"

#include "ops/running.h"

static void map_blocks(const Run *run, Range blocks, float *) {
    Tensor input = run_input(run, 0), output = run_output(run, 0);
    bool are_reals = type_is_real(input.type);
    Number numbers[NUMBER_BLOCK];
    for (size_t block = blocks.begin; block < blocks.end; block++) {
        size_t at = block * NUMBER_BLOCK;
        size_t count = MIN(shape_count(&input.shape) - at, (size_t)NUMBER_BLOCK);
        numbers_load(numbers, are_reals, (Strand){&input, (ptrdiff_t)at, 1}, count);
        (*(NumbersMap *const *)run->job)(run->layer, numbers, count);
        numbers_store((Strand){&output, (ptrdiff_t)at, 1}, numbers, are_reals, count);
    }
}

void unary_run(const Run *run, NumbersMap *map) {
    Run mapping = *run;
    mapping.job = &map;
    run_in_parallel(&mapping, map_blocks,
                    divide_up(shape_count(&run->layer->outputs->shape), NUMBER_BLOCK),
                    (size_t)10 * NUMBER_BLOCK);
}

static bool infer_unary(Layer *layer, Error *) {
    const Unary *unary = layer->variant;
    double *parameters = layer->state;
    for (size_t i = 0; i < 2 && unary->attributes[i].name; i++) {
        const char *name = unary->attributes[i].name;
        const Attribute *flag = node_attribute(layer->node, name, ATTRIBUTE_INT);
        parameters[i] = flag ? (double)flag->ints[0]
                             : node_float(layer->node, name, unary->attributes[i].fallback);
    }
    const Tensor *input = layer->inputs[0];
    layer->outputs[0] = (Tensor){unary->gives_bool ? CLEAVE_BOOL : input->type, input->shape};
    layer->window_reads = 100 * (double)shape_count(&input->shape);
    return true;
}

static void apply(const Layer *layer, Number *numbers, size_t count) {
    const Unary *unary = layer->variant;
    const double *parameters = layer->state;
    ElementType type = layer->inputs[0]->type;
    for (Number *n = numbers; n < numbers + count; n++) {
        double x = type_is_real(type)       ? n->real
                   : type_is_unsigned(type) ? (double)(uint64_t)n->integer
                                            : (double)n->integer;
        double y = unary->plain ? unary->plain(x) : unary->tuned(x, parameters[0], parameters[1]);
        *n = type_is_real(type) ? (Number){y} : (Number){.integer = integer_of_real(y)};
    }
}

static bool run_unary(const Run *run, Error *) {
    unary_run(run, apply);
    return true;
}

static void invert_bits(const Layer *, Number *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        numbers[i].integer = ~numbers[i].integer;
}

static bool run_bitwise_not(const Run *run, Error *) {
    unary_run(run, invert_bits);
    return true;
}

static double sign(double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }
static double softsign(double x) { return x / (1 + fabs(x)); }
static double is_zero(double x) { return x == 0; }
static double is_nan(double x) { return isnan(x) != 0; }

static double is_infinite(double x, double negative, double positive) {
    return isinf(x) && (x < 0 ? negative : positive) != 0;
}

static double shrink(double x, double limit, double bias) {
    return x < -limit ? x + bias : x > limit ? x - bias : 0;
}

static double celu(double x, double a, double) { return x < 0 ? a * expm1(x / a) : x; }
static double swish(double x, double a, double) { return x / (1 + exp(-a * x)); }
static double keep_above(double x, double a, double) { return x > a ? x : 0; }
static double is_above(double x, double a, double) { return x > a; }

#define UNARY .required_inputs = 1, .state_size = 2 * sizeof(double), .infer = infer_unary
#define DEFINE(...)                                                                                \
    {                                                                                              \
        UNARY, .run = run_unary, .variant = &(const Unary) { __VA_ARGS__ }                         \
    }

const Unary UNARY_SWISH = {nullptr, swish, {{"alpha", 1}}};
const Operator op_unary = {UNARY, .run = run_unary};

const Operator op_acos = DEFINE(acos);
const Operator op_acosh = DEFINE(acosh);
const Operator op_asin = DEFINE(asin);
const Operator op_asinh = DEFINE(asinh);
const Operator op_atan = DEFINE(atan);
const Operator op_atanh = DEFINE(atanh);
const Operator op_cosh = DEFINE(cosh);
const Operator op_expm1 = DEFINE(expm1);
const Operator op_log1p = DEFINE(log1p);
const Operator op_sign = DEFINE(sign);
const Operator op_sinh = DEFINE(sinh);
const Operator op_softsign = DEFINE(softsign);
const Operator op_tan = DEFINE(tan);
const Operator op_not = DEFINE(is_zero);
const Operator op_is_nan = DEFINE(is_nan, .gives_bool = true);
const Operator op_is_inf =
    DEFINE(nullptr, is_infinite, {{"detect_negative", 1}, {"detect_positive", 1}}, true);
const Operator op_shrink = DEFINE(nullptr, shrink, {{"lambd", 0.5F}, {"bias", 0}});
const Operator op_celu = DEFINE(nullptr, celu, {{"alpha", 1}});
const Operator op_thresholded_relu = DEFINE(nullptr, keep_above, {{"alpha", 1}});
const Operator op_binarizer = DEFINE(nullptr, is_above, {{"threshold", 0}});
const Operator op_bitwise_not = {UNARY, .run = run_bitwise_not, .variant = &(const Unary){}};
