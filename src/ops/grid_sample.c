/* GridSample, and AffineGrid, which makes its grids. */
#include "ops/resize.h"
#include "ops/running.h"

enum { PAD_ZEROS, PAD_BORDER, PAD_REFLECTION };
enum { MOST_AXES = 3, MOST_TAPS = 4 * 4 * 4, POINTS_AT_ONCE = 64 };

typedef struct {
    int mode, padding, axes;
    bool aligns_corners;
} State;

static bool infer_grid_sample(Layer *layer, Error *error) {
    static const char *const MODES[] = {"linear",   "cubic",   "nearest",
                                        "bilinear", "bicubic", nullptr};
    static const char *const PADDINGS[] = {"zeros", "border", "reflection", nullptr};
    State *state = layer->state;
    Shape shape = layer->inputs[0]->shape, grid = layer->inputs[1]->shape;
    if (!expect_floats(layer, error) || !expect_rank(layer->inputs[0], 3, 2 + MOST_AXES, error) ||
        !read_choice(&state->mode, layer, "mode", MODES, error) ||
        !read_choice(&state->padding, layer, "padding_mode", PADDINGS, error))
        return false;
    state->mode = (state->mode + RESIZE_LINEAR) % 3;
    state->axes = shape.rank - 2;
    state->aligns_corners = node_int(layer->node, "align_corners", 0);
    if (grid.rank != shape.rank || grid.dims[0] != shape.dims[0] ||
        grid.dims[grid.rank - 1] != state->axes || image_size(&shape).pixels == 0)
        return INVALID(error, "its grid %s does not fit the input %s", shape_text(&grid).text,
                       shape_text(&shape).text);
    memcpy(shape.dims + 2, grid.dims + 1, (size_t)state->axes * sizeof *shape.dims);
    layer->window_reads = (double)shape_count(&grid) * (500 + MOST_TAPS * (double)shape.dims[1]);
    return set_output_shape(layer, &shape);
}

static double reflect(double x, double low, double high) {
    double period = 2 * (high - low), offset = period > 0 ? fmod(fabs(x - low), period) : 0;
    return low + fmin(offset, period - offset);
}

/* Brings a position into the image as the padding says. With zeros it stays outside. */
static double fold_inside(const State *state, double x, double size) {
    double margin = state->aligns_corners ? 0 : 0.5;
    if (state->padding == PAD_REFLECTION)
        x = reflect(x, -margin, size - 1 + margin);
    return state->padding == PAD_ZEROS ? x : fmin(fmax(x, 0), size - 1);
}

/* Multiplies the taps so far by those of the next axis inward, and returns how many there are. */
static size_t add_axis(const State *state, Tap *taps, size_t count, float coordinate,
                       int64_t length) {
    float size = (float)length;
    double x = state->aligns_corners ? (coordinate + 1) / 2 * (size - 1)
                                     : ((coordinate + 1) * size - 1) / 2;
    x = state->mode == RESIZE_CUBIC ? x : fold_inside(state, x, size);
    double first = state->mode == RESIZE_NEAREST ? nearbyint(x) : floor(x) + 1 - state->mode;
    Tap outer[MOST_TAPS];
    for (size_t i = 0; i < count; i++)
        outer[i] = taps[i];
    size_t made = 0;
    for (int k = 0; k < MAX(2 * state->mode, 1); k++) {
        double at = fold_inside(state, first + k, size), distance = first + k - x;
        double weight = state->mode == RESIZE_NEAREST  ? 1
                        : state->mode == RESIZE_LINEAR ? 1 - fabs(distance)
                                                       : cubic_weight(distance, -0.75);
        for (size_t i = 0; at >= 0 && at < (double)length && i < count; i++)
            taps[made++] = (Tap){outer[i].offset * (uint32_t)length + (uint32_t)at,
                                 outer[i].weight * (float)weight};
    }
    return made;
}

static void prepare_grid_sample(Layer *layer) {
    layer->shared_floats = shape_count(&layer->inputs[0]->shape);
    layer->thread_floats = POINTS_AT_ONCE * image_size(&layer->outputs->shape).channels;
}

static void sample_point(const Run *run, const float *image, size_t point, float *pixel) {
    const State *state = run->layer->state;
    const int64_t *dims = run->layer->inputs[0]->shape.dims;
    const float *coordinates = (const float *)run->inputs[1] + point * (size_t)state->axes;
    Tap taps[MOST_TAPS];
    size_t count = 1;
    taps[0] = (Tap){0, 1};
    for (int axis = 0; axis < state->axes; axis++)
        count = add_axis(state, taps, count, coordinates[state->axes - 1 - axis], dims[2 + axis]);
    for (size_t k = 0; k < count; k++)
        taps[k].offset *= (uint32_t)dims[1];
    run->layer->machine->kernels->blend(image, taps, count, pixel, (size_t)dims[1]);
}

static void sample_points(const Run *run, Range points, float *scratch) {
    ImageSize input = image_size(&run->layer->inputs[0]->shape);
    size_t pixels = image_size(&run->layer->outputs->shape).pixels;
    for (size_t first = points.begin, count; first < points.end; first += count) {
        size_t plane = first / pixels * input.channels;
        count = MIN(MIN(points.end - first, pixels - first % pixels), (size_t)POINTS_AT_ONCE);
        for (size_t i = 0; i < count; i++)
            sample_point(run, run->shared_scratch + plane * input.pixels, first + i,
                         scratch + i * input.channels);
        run->layer->machine->kernels->transpose(
            scratch, input.channels, count, input.channels,
            (float *)run->outputs[0] + plane * pixels + first % pixels, pixels);
    }
}

static bool run_grid_sample(const Run *run, Error *) {
    ImageSize size = image_size(&run->layer->outputs->shape);
    turn_input_to_pixels(run);
    run_in_parallel(run, sample_points, size.batch * size.pixels, 100 + size.channels);
    return true;
}

static bool infer_affine_grid(Layer *layer, Error *error) {
    Integers size;
    if (!read_integers(&size, layer, "size", 1, error))
        return false;
    if (size.count != 4 && size.count != 5)
        return INVALID(error, "its size must be 4 or 5 numbers");
    int64_t axes = (int64_t)size.count - 2;
    memmove(size.items + 1, size.items + 2, (size_t)axes * sizeof *size.items);
    size.items[axes + 1] = axes;
    return expect_shape(layer->inputs[0], &(Shape){3, {size.items[0], axes, axes + 1}}, "theta",
                        error) &&
           set_output_dims(layer, size.items, size.count, error);
}

static bool run_affine_grid(const Run *run, Error *) {
    Tensor theta = run_input(run, 0), grid = run_output(run, 0);
    size_t axes = (size_t)grid.shape.rank - 2;
    bool aligns_corners = node_int(run->layer->node, "align_corners", 0);
    for (size_t at = 0; at < shape_count(&grid.shape); at++) {
        size_t rest = at / axes,
               row = (at / shape_span(&grid.shape, 1, grid.shape.rank) * axes + at % axes) *
                     (axes + 1);
        double total = tensor_real(&theta, row + axes);
        for (size_t k = 0; k < axes; k++) {
            size_t size = (size_t)grid.shape.dims[axes - k];
            double i = (double)(rest % size), n = (double)size;
            total += tensor_real(&theta, row + k) *
                     (aligns_corners ? 2 * i / fmax(n - 1, 1) - 1 : (2 * i + 1) / n - 1);
            rest /= size;
        }
        tensor_set_real(&grid, at, total);
    }
    return true;
}

const Operator op_grid_sample = {.required_inputs = 2,
                                 .state_size = sizeof(State),
                                 .infer = infer_grid_sample,
                                 .prepare = prepare_grid_sample,
                                 .run = run_grid_sample};
const Operator op_affine_grid = {.required_inputs = 2,
                                 .shape_inputs = 1 << 1,
                                 .infer = infer_affine_grid,
                                 .run = run_affine_grid};
