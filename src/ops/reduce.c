#include "ops/reduce.h"

#include "ops/binary.h"
#include "ops/running.h"
#include "ops/walk.h"

/* Both walk the input. */
typedef struct {
    Walk kept, reduced;
    size_t count; /* of the elements behind each result */
    double power; /* of their sizes that is summed, or 0 to take them as they are */
} State;

bool reduction_infer(unsigned *axes, Layer *layer, Error *error) {
    const Shape *input = &layer->inputs[0]->shape;
    Integers list;
    if (!read_integers(&list, layer, "axes", 1, error) ||
        !read_axes(&list, input->rank, axes, error))
        return false;
    if (layer_kind(layer) & OVER_PIXELS)
        *axes = spatial_axes(input->rank);
    else if (*axes == 0 && !node_int(layer->node, "noop_with_empty_axes", 0))
        *axes = (1U << input->rank) - 1;
    Shape shape = {};
    for (int axis = 0; axis < input->rank; axis++)
        if (node_int(layer->node, "keepdims", 1) || !(*axes >> axis & 1))
            shape.dims[shape.rank++] = *axes >> axis & 1 ? 1 : input->dims[axis];
    return set_output_shape(layer, &shape);
}

static int reduction_of(const Layer *layer) { return layer_kind(layer) & ~OVER_PIXELS; }

static void divide_axes(Layer *layer, unsigned axes) {
    State *state = layer->state;
    const Shape *input = &layer->inputs[0]->shape;
    for (int axis = 0; axis < input->rank; axis++)
        walk_add_axis(axes >> axis & 1 ? &state->reduced : &state->kept, (size_t)input->dims[axis],
                      (Offsets){{broadcast_stride(input, input->rank, axis)}});
    state->count = walk_run_count(&state->reduced) * walk_run_length(&state->reduced);
    layer->window_reads = 20 * (double)shape_count(input);
}

static bool infer_reduction(Layer *layer, Error *error) {
    unsigned axes;
    if (!reduction_infer(&axes, layer, error))
        return false;
    divide_axes(layer, axes);
    int kind = reduction_of(layer);
    ((State *)layer->state)->power = kind == REDUCE_LP   ? (double)node_int(layer->node, "p", 2)
                                     : kind == REDUCE_L1 ? 1
                                     : kind == REDUCE_L2 || kind == REDUCE_SUM_SQUARE ? 2
                                                                                      : 0;
    return true;
}

static Binary step_of(int kind) {
    return kind == REDUCE_MAX           ? BINARY_MAX
           : kind == REDUCE_MIN         ? BINARY_MIN
           : kind == REDUCE_PRODUCT     ? BINARY_MUL
           : kind == REDUCE_LOG_SUM_EXP ? BINARY_LOG_ADD
                                        : BINARY_ADD;
}

/* The result for no elements. */
static Number identity_of(Binary step, ElementType type) {
    bool is_low = step == BINARY_MAX || step == BINARY_LOG_ADD;
    if (type_is_real(type))
        return (Number){is_low ? -INFINITY : step == BINARY_MIN ? INFINITY : step == BINARY_MUL};
    bool is_signed = !type_is_unsigned(type) && type != CLEAVE_BOOL;
    int64_t most =
        type == CLEAVE_BOOL ? 1 : (int64_t)(UINT64_MAX >> (64 - 8 * type_size(type) + is_signed));
    return (Number){.integer = is_low               ? (is_signed ? -most - 1 : 0)
                               : step == BINARY_MIN ? most
                                                    : step == BINARY_MUL};
}

static Number raised(Number x, double power, ElementType type) {
    if (power == 2)
        return binary_at(BINARY_MUL, type, x, x);
    if (type_is_real(type))
        return (Number){power == 1 ? fabs(x.real) : pow(fabs(x.real), power)};
    return binary_at(BINARY_PRELU, type, x, (Number){.integer = -1});
}

static Number fold(const State *state, const Tensor *input, ptrdiff_t first, Binary step) {
    Number total = identity_of(step, input->type), block[NUMBER_BLOCK];
    size_t length = walk_run_length(&state->reduced);
    for (size_t done = 0, count; done < state->count; done += count) {
        count = MIN(length - done % length, (size_t)NUMBER_BLOCK);
        numbers_load(block, type_is_real(input->type),
                     (Strand){input, first + walk_element(&state->reduced, done).of[0],
                              walk_steps(&state->reduced).of[0]},
                     count);
        for (size_t i = 0; i < count; i++)
            total =
                binary_at(step, input->type, total,
                          state->power ? raised(block[i], state->power, input->type) : block[i]);
    }
    return total;
}

static Number finish(const State *state, int kind, ElementType type, Number total) {
    bool is_real = type_is_real(type);
    if (kind == REDUCE_MEAN)
        return binary_at(BINARY_DIV, type, total,
                         is_real ? (Number){(double)state->count}
                                 : (Number){.integer = (int64_t)state->count});
    if (kind == REDUCE_L2 && !is_real)
        return (Number){.integer = integer_of_real(sqrt((double)total.integer))};
    if (kind == REDUCE_L2 || kind == REDUCE_LP)
        return (Number){pow(total.real, 1 / state->power)};
    return kind == REDUCE_LOG_SUM ? (Number){log(total.real)} : total;
}

static void reduce_numbers(const Run *run, Range results, float *) {
    const State *state = run->layer->state;
    Tensor input = run_input(run, 0), output = run_output(run, 0);
    int kind = reduction_of(run->layer);
    for (size_t i = results.begin; i < results.end; i++) {
        Number total = fold(state, &input, walk_element(&state->kept, i).of[0], step_of(kind));
        total = finish(state, kind, input.type, total);
        numbers_store((Strand){&output, (ptrdiff_t)i}, &total, type_is_real(input.type), 1);
    }
}

/* With infinities or NaN, it folds the row's halves onto each other. */
static float fold_row(const Kernels *kernels, Arithmetic step, const float *row, size_t count,
                      float *scratch) {
    if (step == ARITHMETIC_ADD)
        return kernels->sum(row, count);
    size_t peak = kernels->find_peak(row, step == ARITHMETIC_MAX ? 1 : -1, count);
    if (peak != SIZE_MAX)
        return row[peak];
    for (; count > 1; row = scratch, count -= count / 2)
        kernels->arithmetic(step, (Operand){row, 1}, (Operand){row + count / 2, 1}, NO_CLAMP,
                            scratch, count - count / 2);
    return *row;
}

/* Of `count` lines that lie side by side. */
static void sum_squares(const Run *run, const float *input, size_t stride, size_t count,
                        float *output) {
    const Kernels *kernels = run->layer->machine->kernels;
    size_t length = ((const State *)run->layer->state)->count;
    if (stride == 1)
        *output = kernels->squared_distance(input, 0, length);
    else
        memset(output, 0, count * sizeof *output);
    for (const float *row = input; stride > 1 && length-- > 0; row += stride)
        kernels->scale_shift(row, (Operand){row, 1}, (Operand){output, 1}, NO_CLAMP, output, count);
    if (reduction_of(run->layer) == REDUCE_L2)
        kernels->activate((Activation){ACTIVATION_ROOT}, output, output, count);
}

/* For float32 and neighbouring axes: the results lie along the rows, or each takes one. */
static void reduce_floats(const Run *run, Range results, float *scratch) {
    const Kernels *kernels = run->layer->machine->kernels;
    const State *state = run->layer->state;
    Arithmetic step = (Arithmetic)step_of(reduction_of(run->layer));
    size_t stride = (size_t)MAX(walk_steps(&state->reduced).of[0], 1);
    for (size_t i = results.begin, count; i < results.end; i += count) {
        const float *input = (const float *)run->inputs[0] + walk_element(&state->kept, i).of[0];
        float *output = (float *)run->outputs[0] + i;
        count = MIN(MIN(stride - i % stride, results.end - i), 1024);
        if (state->power == 2) {
            sum_squares(run, input, stride, count, output);
            continue;
        }
        if (stride == 1)
            *output = fold_row(kernels, step, input, state->count, scratch);
        else
            memcpy(output, input, count * sizeof(float));
        for (size_t row = 1; stride > 1 && row < state->count; row++)
            kernels->arithmetic(step, (Operand){output, 1}, (Operand){input + row * stride, 1},
                                NO_CLAMP, output, count);
    }
}

static bool has_kernel(const Layer *layer) {
    const State *state = layer->state;
    int kind = reduction_of(layer);
    return layer->inputs[0]->type == CLEAVE_FLOAT32 && state->reduced.rank == 1 &&
           state->count > 0 &&
           (kind == REDUCE_SUM || kind == REDUCE_MAX || kind == REDUCE_MIN || kind == REDUCE_L2 ||
            kind == REDUCE_SUM_SQUARE);
}

static void prepare_reduction(Layer *layer) {
    layer->thread_floats = has_kernel(layer) ? ((const State *)layer->state)->count / 2 + 1 : 0;
}

static bool run_reduction(const Run *run, Error *) {
    size_t each = ((const State *)run->layer->state)->count;
    bool is_fast = has_kernel(run->layer);
    run_in_parallel(run, is_fast ? reduce_floats : reduce_numbers,
                    shape_count(&run->layer->outputs->shape),
                    is_fast ? each / 4 + 1 : 8 * each + 50);
    return true;
}

static bool infer_mean_variance(Layer *layer, Error *error) {
    const Shape *shape = &layer->inputs[0]->shape;
    Integers list;
    unsigned axes;
    if (!read_attribute_integers(&list, layer, "axes", error))
        return false;
    list = list.is_given ? list : (Integers){{0, 2, 3}, 3};
    if (!read_axes(&list, shape->rank, &axes, error))
        return false;
    divide_axes(layer, axes ? axes : ~0U);
    return set_output_shape(layer, shape);
}

static bool run_mean_variance(const Run *run, Error *) {
    const State *state = run->layer->state;
    Tensor input = run_input(run, 0);
    double epsilon = node_float(run->layer->node, "epsilon", 1e-9F), count = (double)state->count;
    for (size_t i = 0; i < shape_count(&input.shape) / state->count; i++) {
        ptrdiff_t first = walk_element(&state->kept, i).of[0];
        const float *x = (const float *)input.data + first;
        double mean = fold(state, &input, first, BINARY_ADD).real / count, squares = 0;
        for (size_t k = 0; k < state->count; k++)
            squares += pow(x[walk_element(&state->reduced, k).of[0]] - mean, 2);
        for (size_t k = 0; k < state->count; k++) {
            ptrdiff_t at = walk_element(&state->reduced, k).of[0];
            ((float *)run->outputs[0])[first + at] =
                (float)((x[at] - mean) / (sqrt(squares / count) + epsilon));
        }
    }
    return true;
}

#define REDUCTION                                                                                  \
    .required_inputs = 1, .state_size = sizeof(State), .infer = infer_reduction,                   \
    .prepare = prepare_reduction, .run = run_reduction
#define DEFINE(kind) {REDUCTION, .optional_inputs = 1, .shape_inputs = 1 << 1, KIND(kind)}

const Operator op_general_reduction = DEFINE(REDUCE_MEAN);
const Operator op_reduce_l1 = DEFINE(REDUCE_L1);
const Operator op_reduce_l2 = DEFINE(REDUCE_L2);
const Operator op_reduce_log_sum = DEFINE(REDUCE_LOG_SUM);
const Operator op_reduce_log_sum_exp = DEFINE(REDUCE_LOG_SUM_EXP);
const Operator op_reduce_max = DEFINE(REDUCE_MAX);
const Operator op_reduce_min = DEFINE(REDUCE_MIN);
const Operator op_reduce_prod = DEFINE(REDUCE_PRODUCT);
const Operator op_reduce_sum = DEFINE(REDUCE_SUM);
const Operator op_reduce_sum_square = DEFINE(REDUCE_SUM_SQUARE);
const Operator op_global_max_pool = {REDUCTION, KIND(REDUCE_MAX | OVER_PIXELS)};
const Operator op_global_lp_pool = {REDUCTION, KIND(REDUCE_LP | OVER_PIXELS)};
const Operator op_mean_variance_normalization = {.required_inputs = 1,
                                                 .state_size = sizeof(State),
                                                 .infer = infer_mean_variance,
                                                 .run = run_mean_variance};
