/* Activations. Each is a layer that does nothing but its epilogue, so fusing one is moving that. */
#include "ops/activation.h"

#include "ops/binary.h"
#include "ops/rows.h"
#include "ops/running.h"
#include "ops/unary.h"

enum { CHUNK = 1024 };

/* The activation with its defaults, and the attributes that hold its `a` and `b`. */
typedef struct {
    Activation activation;
    const char *a, *b;
} Variant;

static bool set_activation(Layer *layer, Activation activation) {
    layer->epilogue.activation = activation;
    return set_output_shape(layer, &layer->inputs[0]->shape);
}

static bool infer_activation(Layer *layer, Error *) {
    const Variant *variant = layer->variant;
    Activation activation = variant->activation;
    activation.a = variant->a ? node_float(layer->node, variant->a, activation.a) : activation.a;
    activation.b = variant->b ? node_float(layer->node, variant->b, activation.b) : activation.b;
    return set_activation(layer, activation);
}

static bool is_known_number(const Tensor *tensor) {
    return tensor->data && tensor->type == CLEAVE_FLOAT32 && shape_count(&tensor->shape) == 1;
}

static bool fits_clip(const Layer *layer) {
    for (size_t i = 1; i < layer->input_count; i++)
        if (layer->inputs[i] && !is_known_number(layer->inputs[i]))
            return false;
    return layer->inputs[0]->type == CLEAVE_FLOAT32 || layer->input_count == 1;
}

static bool infer_clip(Layer *layer, Error *error) {
    double low = node_float(layer->node, "min", -INFINITY);
    double high = node_float(layer->node, "max", INFINITY);
    return read_number(&low, layer, 1, "bound", error) &&
           read_number(&high, layer, 2, "bound", error) &&
           set_activation(layer, (Activation){ACTIVATION_CLAMP, (float)low, (float)high});
}

static ActivationKind kind_of_power(const Layer *layer) {
    const Tensor *exponent = layer->inputs[1];
    bool is_known = exponent->data && shape_count(&exponent->shape) == 1 &&
                    exponent->shape.rank <= layer->inputs[0]->shape.rank;
    double power = is_known ? tensor_real(exponent, 0) : 0;
    return power == 2     ? ACTIVATION_SQUARE
           : power == 3   ? ACTIVATION_CUBE
           : power == 0.5 ? ACTIVATION_ROOT
           : power == -1  ? ACTIVATION_RECIPROCAL
                          : ACTIVATION_NONE;
}

static bool fits_pow(const Layer *layer) {
    return layer->inputs[0]->type == CLEAVE_FLOAT32 && kind_of_power(layer) != ACTIVATION_NONE;
}

static bool infer_pow(Layer *layer, Error *) {
    return set_activation(layer, (Activation){.kind = kind_of_power(layer)});
}

bool activation_read_gelu(Activation *activation, const Layer *layer, Error *error) {
    static const char *const FORMS[] = {"none", "tanh", nullptr};
    int uses_tanh = 0;
    bool ok = read_choice(&uses_tanh, layer, "approximate", FORMS, error);
    *activation = (Activation){.kind = uses_tanh ? ACTIVATION_GELU_TANH : ACTIVATION_GELU};
    return ok;
}

static bool infer_gelu(Layer *layer, Error *error) {
    Activation activation;
    return activation_read_gelu(&activation, layer, error) && set_activation(layer, activation);
}

double activation_at(Activation activation, double x) {
    double a = activation.a, b = activation.b;
    double ramp = a * x + b < 0 ? 0 : a * x + b > 1 ? 1 : a * x + b;
    switch (activation.kind) {
    case ACTIVATION_NONE: break;
    case ACTIVATION_CLAMP: return (x < a ? a : x) > b ? b : x < a ? a : x;
    case ACTIVATION_LEAKY_RELU: return x < 0 ? a * x : x;
    case ACTIVATION_HARD_SIGMOID: return ramp;
    case ACTIVATION_HARD_SWISH: return x * ramp;
    case ACTIVATION_ABS: return fabs(x);
    case ACTIVATION_NEGATE: return -x;
    case ACTIVATION_SQUARE: return x * x;
    case ACTIVATION_CUBE: return x * x * x;
    case ACTIVATION_SIGMOID: return 1 / (1 + exp(-x));
    case ACTIVATION_SILU: return x / (1 + exp(-x));
    case ACTIVATION_ROOT: return sqrt(x);
    case ACTIVATION_RECIPROCAL: return 1 / x;
    case ACTIVATION_EXP: return exp(x);
    case ACTIVATION_TANH: return tanh(x);
    case ACTIVATION_ERF: return erf(x);
    case ACTIVATION_GELU: return x / 2 * erfc(-x * M_SQRT1_2);
    case ACTIVATION_GELU_TANH: return x / 2 * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x)));
    case ACTIVATION_ELU: return b * (x < 0 ? a * expm1(x) : x);
    case ACTIVATION_ROUND: return nearbyint(x);
    case ACTIVATION_FLOOR: return floor(x);
    case ACTIVATION_CEILING: return ceil(x);
    case ACTIVATION_LOG: return log(x);
    case ACTIVATION_SOFTPLUS: return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x));
    case ACTIVATION_SINE: return sin(x);
    case ACTIVATION_COSINE: return cos(x);
    case ACTIVATION_MISH: return x * tanh(log1p(exp(x)));
    }
    return x;
}

/* An integer that the activation leaves alone, or only negates, keeps all of its bits. */
static void activate_numbers(const Layer *layer, Number *numbers, size_t count) {
    Activation activation = layer->epilogue.activation;
    ElementType type = layer->outputs->type;
    for (Number *x = numbers; x < numbers + count; x++) {
        double given = type_is_real(type)       ? x->real
                       : type_is_unsigned(type) ? (double)(uint64_t)x->integer
                                                : (double)x->integer;
        double result = activation_at(activation, given);
        if (type_is_real(type))
            x->real = result;
        else if (result != given)
            x->integer = result == -given ? (int64_t)(0 - (uint64_t)x->integer)
                                          : (int64_t)fmin(fmax(result, -0x1p62), 0x1p62);
    }
}

static void activate_chunks(const Run *run, Range chunks, float *) {
    const Layer *layer = run->layer;
    size_t begin = chunks.begin * CHUNK;
    size_t end = MIN(chunks.end * CHUNK, stored_count(layer->outputs, layer->layout));
    layer->machine->kernels->activate(layer->epilogue.activation,
                                      (const float *)run->inputs[0] + begin,
                                      (float *)run->outputs[0] + begin, end - begin);
}

static bool run_activation(const Run *run, Error *) {
    size_t count = stored_count(run->layer->outputs, run->layer->layout);
    if (run->layer->outputs->type == CLEAVE_FLOAT32)
        run_in_parallel(run, activate_chunks, divide_up(count, CHUNK), CHUNK / 2);
    else
        unary_run(run, activate_numbers);
    return true;
}

static bool fits_swish(const Layer *layer) { return node_float(layer->node, "alpha", 1) == 1; }

static bool infer_swish(Layer *layer, Error *) {
    return set_activation(layer, (Activation){.kind = ACTIVATION_SILU});
}

#define ACTIVATION                                                                                 \
    .works_in_place = true, .role = ROLE_ACTIVATION, .cost = cost_of_nothing,                      \
    .input_rows = same_rows, .run = run_activation
#define DEFINE(...)                                                                                \
    {                                                                                              \
        ACTIVATION, .required_inputs = 1, .infer = infer_activation, .variant = &(const Variant) { \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

const Operator op_abs = DEFINE({ACTIVATION_ABS});
const Operator op_ceil = DEFINE({ACTIVATION_CEILING});
const Operator op_cos = DEFINE({ACTIVATION_COSINE});
const Operator op_elu = DEFINE({ACTIVATION_ELU, 1, 1}, "alpha");
const Operator op_erf = DEFINE({ACTIVATION_ERF});
const Operator op_exp = DEFINE({ACTIVATION_EXP});
const Operator op_floor = DEFINE({ACTIVATION_FLOOR});
const Operator op_hard_sigmoid = DEFINE({ACTIVATION_HARD_SIGMOID, 0.2F, 0.5F}, "alpha", "beta");
const Operator op_hard_swish = DEFINE({ACTIVATION_HARD_SWISH, 1.F / 6, 0.5F});
const Operator op_leaky_relu = DEFINE({ACTIVATION_LEAKY_RELU, 0.01F}, "alpha");
const Operator op_log = DEFINE({ACTIVATION_LOG});
const Operator op_mish = DEFINE({ACTIVATION_MISH});
const Operator op_neg = DEFINE({ACTIVATION_NEGATE});
const Operator op_reciprocal = DEFINE({ACTIVATION_RECIPROCAL});
const Operator op_relu = DEFINE({ACTIVATION_CLAMP, 0, INFINITY});
const Operator op_round = DEFINE({ACTIVATION_ROUND});
const Operator op_selu = DEFINE({ACTIVATION_ELU, 1.6732632F, 1.050701F}, "alpha", "gamma");
const Operator op_sigmoid = DEFINE({ACTIVATION_SIGMOID});
const Operator op_sin = DEFINE({ACTIVATION_SINE});
const Operator op_softplus = DEFINE({ACTIVATION_SOFTPLUS});
const Operator op_sqrt = DEFINE({ACTIVATION_ROOT});
const Operator op_tanh = DEFINE({ACTIVATION_TANH});

const Operator op_gelu = {ACTIVATION, .required_inputs = 1, .infer = infer_gelu};
const Operator op_swish = {ACTIVATION,           .required_inputs = 1, .variant = &UNARY_SWISH,
                           .general = &op_unary, .fits = fits_swish,   .infer = infer_swish};
const Operator op_clip = {ACTIVATION,         .required_inputs = 1,  .optional_inputs = 2,
                          KIND(BINARY_CLIP),  .general = &op_binary, .fits = fits_clip,
                          .infer = infer_clip};
const Operator op_pow = {ACTIVATION,       .required_inputs = 2,
                         KIND(BINARY_POW), .general = &op_binary,
                         .fits = fits_pow, .infer = infer_pow};
