/* Arithmetic on two float32 tensors, with broadcasting. binary.c takes all else. */
#include "ops/binary.h"
#include "ops/rows.h"
#include "ops/running.h"
#include "ops/walk.h"

/* Shorter runs are taken many at a time, with what they broadcast written out. */
enum { CHUNK = 4096, SHORTEST_RUN = 16, SPREAD_FLOATS = 1024 };

typedef struct {
    Arithmetic kind;
    Walk walk; /* over the output and the two inputs */
} State;

static bool fits_arithmetic(const Layer *layer) {
    return layer->input_count == 2 && layer->inputs[0]->type == CLEAVE_FLOAT32;
}

static bool infer_arithmetic(Layer *layer, Error *error) {
    ((State *)layer->state)->kind = (Arithmetic)layer_kind(layer);
    layer->fuses = FUSES_ACTIVATION;
    return infer_binary(layer, error);
}

static bool fold_arithmetic(const Layer *layer, size_t input, int channel_axis, float *scale,
                            float *shift) {
    Arithmetic kind = ((const State *)layer->state)->kind;
    const Shape *shape = &layer->outputs->shape;
    const Tensor *other = layer->inputs[!input];
    size_t count = shape_count(&other->shape);
    bool commutes = kind == ARITHMETIC_ADD || kind == ARITHMETIC_MUL;
    if ((input == 1 && !commutes) || !shape_equal(shape, &layer->inputs[input]->shape) ||
        (int64_t)count != broadcast_size(&other->shape, shape->rank, channel_axis))
        return false;
    const float *numbers = other->data;
    for (size_t i = 0; i < count; i++)
        if (!isfinite(kind == ARITHMETIC_DIV ? 1 / numbers[i] : numbers[i]))
            return false;
    for (size_t c = 0; c < (size_t)shape->dims[channel_axis]; c++) {
        float number = numbers[count == 1 ? 0 : c];
        if (kind == ARITHMETIC_ADD || kind == ARITHMETIC_SUB) {
            shift[c] += kind == ARITHMETIC_ADD ? number : -number;
        } else {
            float factor = kind == ARITHMETIC_MUL ? number : 1 / number;
            scale[c] *= factor;
            shift[c] *= factor;
        }
    }
    return true;
}

static size_t broadcast_pixels(const Shape *shape, int rank) {
    return shape_span(shape, MAX(shape->rank - (rank - 2), 0), shape->rank);
}

static double cost_arithmetic(const Layer *layer, Layout) {
    const Shape *output = &layer->outputs->shape;
    for (size_t i = 0; i < 2; i++) {
        const Shape *shape = &layer->inputs[i]->shape;
        size_t pixels = broadcast_pixels(shape, output->rank);
        if (pixels != 1 && (shape->rank != output->rank || pixels != image_size(output).pixels))
            return INFINITY;
    }
    return 0;
}

static void walk_image(Walk *walk, const Shape *const shapes[WALK_TENSORS], Layout layout) {
    int rank = shapes[0]->rank;
    Offsets batch, channel, pixel;
    for (int t = 0; t < WALK_TENSORS; t++) {
        ptrdiff_t channels = broadcast_size(shapes[t], rank, 1);
        ptrdiff_t pixels = (ptrdiff_t)plane_stride(broadcast_pixels(shapes[t], rank), layout);
        batch.of[t] = broadcast_size(shapes[t], rank, 0) == 1 ? 0 : channels * pixels;
        channel.of[t] = channels == 1 ? 0 : layout == LAYOUT_PIXELS ? 1 : pixels;
        pixel.of[t] = pixels == 1 ? 0 : layout == LAYOUT_PIXELS ? channels : 1;
    }
    ImageSize size = image_size(shapes[0]);
    walk_add_axis(walk, size.batch, batch);
    if (layout == LAYOUT_PIXELS)
        walk_add_axis(walk, size.pixels, pixel);
    walk_add_axis(walk, size.channels, channel);
    if (layout == LAYOUT_PLANES)
        walk_add_axis(walk, plane_stride(size.pixels, layout), pixel);
}

static bool has_short_runs(const Walk *walk) {
    return walk->rank > 1 && walk_run_length(walk) < SHORTEST_RUN;
}

static void prepare_arithmetic(Layer *layer) {
    Walk *walk = &((State *)layer->state)->walk;
    const Shape *const shapes[] = {&layer->outputs->shape, &layer->inputs[0]->shape,
                                   &layer->inputs[1]->shape};
    if (layer->layout == LAYOUT_PLAIN)
        *walk = walk_broadcast(shapes[0], shapes);
    else
        walk_image(walk, shapes, layer->layout);
    layer->thread_floats = has_short_runs(walk) ? 2 * SPREAD_FLOATS : 0;
}

static void compute(const Run *run, const Operand operands[2], float *output, size_t count) {
    run->layer->machine->kernels->arithmetic(((const State *)run->layer->state)->kind, operands[0],
                                             operands[1], epilogue_clamp(run->layer), output,
                                             count);
    epilogue_activate(run->layer, output, 1, count, count);
}

static void compute_chunks(const Run *run, Range chunks, float *) {
    const State *state = run->layer->state;
    size_t length = walk_run_length(&state->walk), chunks_per_run = divide_up(length, CHUNK);
    Offsets steps = walk_steps(&state->walk);
    for (size_t chunk = chunks.begin; chunk < chunks.end; chunk++) {
        Offsets start = walk_run_start(&state->walk, chunk / chunks_per_run);
        size_t begin = chunk % chunks_per_run * CHUNK, count = MIN(length - begin, (size_t)CHUNK);
        Operand operands[2];
        for (int i = 0; i < 2; i++) {
            size_t step = (size_t)steps.of[i + 1];
            operands[i] =
                (Operand){(const float *)run->inputs[i] + start.of[i + 1] + begin * step, step};
        }
        compute(run, operands, (float *)run->outputs[0] + start.of[0] + begin, count);
    }
}

static void spread(float *restrict to, const float *from, ptrdiff_t down, ptrdiff_t across,
                   ptrdiff_t rows, ptrdiff_t length) {
    for (ptrdiff_t column = 0; column < length; column++)
        for (ptrdiff_t row = 0; row < rows; row++)
            to[row * length + column] = from[row * down + column * across];
}

static void compute_short_runs(const Run *run, Range runs, float *scratch) {
    const Walk *walk = &((const State *)run->layer->state)->walk;
    int last = MAX(walk->rank - 1, 1);
    size_t length = walk->sizes[last], height = walk->sizes[last - 1];
    size_t most = MIN(SPREAD_FLOATS / length, height);
    Offsets across = walk->strides[last], down = walk->strides[last - 1];
    const float *repeated[2] = {nullptr, nullptr}; /* the run that the scratch is full of */
    for (size_t first = runs.begin, rows; first < runs.end; first += rows) {
        rows = MIN(MIN(height - first % height, runs.end - first), most);
        Offsets start = walk_run_start(walk, first);
        Operand operands[2];
        for (size_t i = 0; i < 2; i++) {
            const float *from = (const float *)run->inputs[i] + start.of[i + 1];
            bool is_solid = across.of[i + 1] == 1 && down.of[i + 1] == (ptrdiff_t)length;
            operands[i] = (Operand){is_solid ? from : scratch + i * SPREAD_FLOATS, 1};
            if (!is_solid && from != repeated[i])
                spread(scratch + i * SPREAD_FLOATS, from, down.of[i + 1], across.of[i + 1],
                       (ptrdiff_t)(down.of[i + 1] ? rows : most), (ptrdiff_t)length);
            repeated[i] = down.of[i + 1] ? nullptr : from;
        }
        compute(run, operands, (float *)run->outputs[0] + start.of[0], rows * length);
    }
}

static bool run_arithmetic(const Run *run, Error *) {
    const Walk *walk = &((const State *)run->layer->state)->walk;
    size_t length = walk_run_length(walk);
    if (has_short_runs(walk))
        run_in_parallel(run, compute_short_runs, walk_run_count(walk), length);
    else
        run_in_parallel(run, compute_chunks, walk_run_count(walk) * divide_up(length, CHUNK),
                        MIN(length, (size_t)CHUNK) / 2 + 20);
    return true;
}

#define ARITHMETIC                                                                                 \
    .state_size = sizeof(State), .works_in_place = true, .general = &op_binary,                    \
    .fits = fits_arithmetic, .infer = infer_arithmetic, .cost = cost_arithmetic,                   \
    .input_rows = same_rows, .prepare = prepare_arithmetic, .run = run_arithmetic
#define AFFINE ARITHMETIC, .required_inputs = 2, .fold = fold_arithmetic
#define VARIADIC ARITHMETIC, .required_inputs = 1, .optional_inputs = SIZE_MAX

const Operator op_add = {AFFINE, KIND(BINARY_ADD), .role = ROLE_ADD};
const Operator op_sub = {AFFINE, KIND(BINARY_SUB)};
const Operator op_mul = {AFFINE, KIND(BINARY_MUL), .role = ROLE_MULTIPLY};
const Operator op_div = {AFFINE, KIND(BINARY_DIV)};
const Operator op_sum = {VARIADIC, KIND(BINARY_ADD), .role = ROLE_ADD};
const Operator op_min = {VARIADIC, KIND(BINARY_MIN)};
const Operator op_max = {VARIADIC, KIND(BINARY_MAX)};
const Operator op_prelu = {ARITHMETIC, .required_inputs = 2, KIND(BINARY_PRELU)};
