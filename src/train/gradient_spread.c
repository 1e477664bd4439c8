/* Gradients that are the output's, moved about and scaled: arithmetic, means, Concat, Transpose. */
#include "ops/reduce.h"
#include "ops/running.h"
#include "ops/walk.h"
#include "train/gradient.h"

enum { TARGET, GRADIENTS, OPERAND };
enum { CHUNK = 2048 };

static const float ONE = 1, MINUS_ONE = -1;

/* Gives input `input` some gradients times or over an operand. It sums where the input repeats. */
typedef struct {
    size_t input;
    Walk walk;
    const float *gradients, *operand;
    bool divides, adds;
} Spread;

static void spread_run(const Step *step, const Spread *spread, Offsets at, size_t length,
                       float *scratch) {
    const Kernels *kernels = step->kernels;
    Offsets steps = walk_steps(&spread->walk);
    float *target = step->of_inputs[spread->input].data + at.of[TARGET];
    Operand gradients = {spread->gradients + at.of[GRADIENTS], (size_t)steps.of[GRADIENTS]};
    Operand operand = {spread->operand + at.of[OPERAND], (size_t)steps.of[OPERAND]};
    size_t stride = (size_t)steps.of[TARGET];
    if (gradients.step > 1) {
        for (size_t i = 0; i < length; i++)
            scratch[i] = gradients.data[i * gradients.step];
        gradients = (Operand){scratch, 1};
    }
    kernels->arithmetic(spread->divides ? ARITHMETIC_DIV : ARITHMETIC_MUL, gradients, operand,
                        NO_CLAMP, spread->adds ? scratch : target, length);
    if (spread->adds && stride == 0)
        *target += kernels->sum(scratch, length);
    else if (spread->adds)
        kernels->arithmetic(ARITHMETIC_ADD, (Operand){target, 1}, (Operand){scratch, 1}, NO_CLAMP,
                            target, length);
}

static Offsets advanced(Offsets at, Offsets steps, size_t count) {
    for (int t = 0; t < WALK_TENSORS; t++)
        at.of[t] += steps.of[t] * (ptrdiff_t)count;
    return at;
}

/* A range along the walk's outermost axis. */
static void spread_range(const Step *step, const void *job, Range range, float *scratch) {
    const Spread *spread = job;
    Walk walk = spread->walk;
    walk.sizes[0] = range_size(range);
    size_t length = walk_run_length(&walk), runs = walk_run_count(&walk);
    for (size_t run = 0; run < runs; run++) {
        Offsets start = advanced(walk_run_start(&walk, run), walk.strides[0], range.begin);
        for (size_t done = 0; done < length; done += CHUNK)
            spread_run(step, spread, advanced(start, walk_steps(&walk), done),
                       MIN(length - done, (size_t)CHUNK), scratch);
    }
}

static void spread_all(const Step *step, const void *job, Range, float *scratch) {
    spread_range(step, job, (Range){0, ((const Spread *)job)->walk.sizes[0]}, scratch);
}

static void spread_gradients(const Step *step, Spread spread) {
    Sink sink = step->of_inputs[spread.input];
    if (!sink.data)
        return;
    Walk *walk = &spread.walk;
    size_t total = walk_run_count(walk) * walk_run_length(walk);
    size_t count = step->inputs[spread.input]->count;
    spread.adds = (count < total ? sink_cleared(sink, count) : sink).adds;
    if (walk->rank == 0)
        *walk = (Walk){1, {1}};
    if (walk->strides[0].of[TARGET] == 0) /* threads would add to the same sums */
        step_in_parallel(step, spread_all, &spread, 1, 0);
    else
        step_in_parallel(step, spread_range, &spread, walk->sizes[0],
                         total / walk->sizes[0] / 2 + 1);
}

static bool is_type(const Step *step, const char *type) {
    return text_equal(step->layer->node->type, type);
}

static bool prepare_spread(Step *step, Pool *, Error *) {
    step_reserve(step, is_type(step, "Div") ? step->output->count : 0, CHUNK);
    return true;
}

/* `operand` is the index of an input, or NONE for a single number. */
static Walk walk_operands(const Layer *layer, size_t input, int operand) {
    int rank = layer->outputs->shape.rank;
    Shape whole = shape_as_stored(&layer->outputs->shape, rank, layer->layout);
    Shape target = shape_as_stored(&layer->inputs[input]->shape, rank, layer->layout);
    Shape other = shape_as_stored(operand == NONE ? &(Shape){} : &layer->inputs[operand]->shape,
                                  rank, layer->layout);
    return walk_broadcast(&whole, (const Shape *[]){&target, &whole, &other});
}

/* The slope of a / b along b is -(a / b) / b. */
static const float *gradients_for_divisor(const Step *step) {
    float *products = step->space->shared_scratch;
    for (size_t i = 0; i < step->output->count; i++)
        products[i] = -step->of_output[i] * step->output->values[i];
    return products;
}

static void backward_arithmetic(const Step *step) {
    bool divides = is_type(step, "Div");
    for (size_t input = 0; input < 2; input++) {
        if (!step->of_inputs[input].data)
            continue;
        int operand = divides ? 1 : is_type(step, "Mul") ? !input : NONE;
        const float *sign = input == 1 && is_type(step, "Sub") ? &MINUS_ONE : &ONE;
        spread_gradients(
            step, (Spread){input, walk_operands(step->layer, input, operand),
                           divides && input == 1 ? gradients_for_divisor(step) : step->of_output,
                           operand == NONE ? sign : step_input(step, (size_t)operand), divides});
    }
}

static bool prepare_mean(Step *step, Pool *pool, Error *error) {
    return reduction_infer(step->state, step->layer, error) && prepare_spread(step, pool, error);
}

static void backward_mean(const Step *step) {
    const Layer *layer = step->layer;
    Shape whole = layer->inputs[0]->shape, means = whole;
    for (int axis = 0; axis < whole.rank; axis++)
        if (*(const unsigned *)step->state >> axis & 1)
            means.dims[axis] = 1;
    whole = shape_as_stored(&whole, whole.rank, layer->layout);
    means = shape_as_stored(&means, whole.rank, layer->layout);
    float share = (float)step->output->count / (float)step->inputs[0]->count;
    spread_gradients(step,
                     (Spread){0, walk_broadcast(&whole, (const Shape *[]){&whole, &means, nullptr}),
                              step->of_output, &share});
}

static void backward_concat(const Step *step) {
    const Layer *layer = step->layer;
    const Shape *shape = &layer->outputs->shape;
    int axis = (int)node_int(layer->node, "axis", 1);
    size_t rows = layer->layout == LAYOUT_PIXELS
                      ? step->output->count / (size_t)shape->dims[1]
                      : shape_span(shape, 0, axis < 0 ? axis + shape->rank : axis);
    const float *gradients = step->of_output;
    for (size_t input = 0; input < step->input_count; input++) {
        size_t width = step->inputs[input]->count / rows;
        Spread spread = {input, .gradients = gradients, .operand = &ONE};
        walk_add_axis(&spread.walk, rows,
                      (Offsets){{(ptrdiff_t)width, (ptrdiff_t)(step->output->count / rows)}});
        walk_add_axis(&spread.walk, width, (Offsets){{1, 1}});
        spread_gradients(step, spread);
        gradients += width;
    }
}

static void backward_transpose(const Step *step) {
    const Shape *input = &step->layer->inputs[0]->shape, *output = &step->layer->outputs->shape;
    const Attribute *order = node_attribute(step->layer->node, "perm", ATTRIBUTE_INTS);
    ptrdiff_t strides[MAX_RANK] = {};
    for (int axis = 0; axis < output->rank; axis++) {
        int64_t source = order && order->count ? order->ints[axis] : output->rank - 1 - axis;
        strides[source < 0 ? source + output->rank : source] =
            broadcast_stride(output, output->rank, axis);
    }
    Spread spread = {0, .gradients = step->of_output, .operand = &ONE};
    for (int axis = 0; axis < input->rank; axis++)
        walk_add_axis(&spread.walk, (size_t)input->dims[axis],
                      (Offsets){{broadcast_stride(input, input->rank, axis), strides[axis]}});
    spread_gradients(step, spread);
}

const Gradient gradient_of_arithmetic = {.inputs = 3,
                                         .reading = READS_EITHER,
                                         .takes_constants = true,
                                         .prepare = prepare_spread,
                                         .backward = backward_arithmetic};
const Gradient gradient_of_mean = {.inputs = 1,
                                   .reading = READS_EITHER,
                                   .state_size = sizeof(unsigned),
                                   .prepare = prepare_mean,
                                   .backward = backward_mean};
const Gradient gradient_of_concat = {.inputs = ~0U,
                                     .reading = READS_EITHER,
                                     .takes_constants = true,
                                     .prepare = prepare_spread,
                                     .backward = backward_concat};
const Gradient gradient_of_transpose = {
    .inputs = 1, .prepare = prepare_spread, .backward = backward_transpose};
