/* DFT, STFT and the cosine windows. */
#include <complex.h>

#include "ops/arguments.h"
#include "ops/running.h"

typedef double complex Complex;

typedef struct {
    Lines lines;          /* of the input, whose last axis is its one or two parts */
    size_t parts, length; /* of the transform */
    size_t results, frames, frame_step;
    bool is_inverse, is_one_sided;
} State;

static Complex complex_of(double real, double imaginary) {
    Complex number;
    memcpy(&number, ((double[]){real, imaginary}), sizeof number);
    return number;
}

/* Without the checks for infinities that the compiler would add. */
static Complex times(Complex a, Complex b) {
    return complex_of(creal(a) * creal(b) - cimag(a) * cimag(b),
                      creal(a) * cimag(b) + cimag(a) * creal(b));
}

static size_t smallest_factor(size_t n) {
    for (size_t factor = 2; factor * factor <= n; factor++)
        if (n % factor == 0)
            return factor;
    return n;
}

/* Cooley and Tukey's, for any length. `from` has every `step`th of all the points that `roots` has
 * powers for. `spare` has room for the largest factor. */
static void transform(Complex *to, const Complex *from, size_t n, size_t step, const Complex *roots,
                      Complex *spare) {
    if (n <= 1) {
        *to = *from;
        return;
    }
    size_t factor = smallest_factor(n), part = n / factor;
    for (size_t r = 0; r < factor; r++)
        transform(to + r * part, from + r * step, part, step * factor, roots, spare);
    for (size_t k = 0; k < part; k++) {
        for (size_t r = 0; r < factor; r++)
            spare[r] = to[r * part + k];
        for (size_t at = k; at < n; at += part) {
            to[at] = spare[0];
            for (size_t r = 1, power = at; r < factor; r++, power += power + at >= n ? at - n : at)
                to[at] += times(spare[r], roots[power * step]);
        }
    }
}

static bool check_length(Layer *layer, int64_t length, size_t transforms, Error *error) {
    State *state = layer->state;
    const Shape *shape = &layer->inputs[0]->shape;
    state->parts = state->lines.axis + 1 < shape->rank ? (size_t)shape->dims[shape->rank - 1] : 1;
    if (state->parts != 1 && state->parts != 2)
        return INVALID(error, "the last axis of %s must be 1 or 2", shape_text(shape).text);
    if (length < 1 || length > MAX_ELEMENTS)
        return INVALID(error, "its length must be positive and within the limit on elements");
    state->length = (size_t)length;
    state->results =
        state->is_one_sided && !state->is_inverse ? state->length / 2 + 1 : state->length;
    for (size_t n = state->length; n > 1; n /= smallest_factor(n))
        layer->window_reads +=
            50 * (double)transforms * (double)length * (double)smallest_factor(n);
    return true;
}

static bool infer_dft(Layer *layer, Error *error) {
    State *state = layer->state;
    Shape shape = layer->inputs[0]->shape;
    int64_t axis = layer->opset < 20 ? node_int(layer->node, "axis", 1) : -2;
    *state = (State){.frames = 1,
                     .is_inverse = node_int(layer->node, "inverse", 0),
                     .is_one_sided = node_int(layer->node, "onesided", 0)};
    if (!read_whole(&axis, layer, 2, "axis", error) ||
        !read_lines(&state->lines, &shape, axis, error))
        return false;
    if (state->lines.axis == shape.rank - 1)
        return INVALID(error, "cannot transform along the last axis");
    bool gives_reals = state->is_inverse && state->is_one_sided;
    int64_t given = (int64_t)state->lines.length, length = gives_reals ? 2 * (given - 1) : given;
    if (!read_whole(&length, layer, 1, "length", error) ||
        !check_length(layer, length, state->lines.outer * state->lines.inner, error))
        return false;
    shape.dims[state->lines.axis] = (int64_t)state->results;
    shape.dims[shape.rank - 1] = gives_reals ? 1 : 2;
    return set_output_shape(layer, &shape);
}

enum { SIGNAL, FRAME_STEP, WINDOW, FRAME_LENGTH };

static bool infer_stft(Layer *layer, Error *error) {
    State *state = layer->state;
    const Tensor *signal = layer->inputs[SIGNAL], *window = layer_input(layer, WINDOW);
    int64_t samples = signal->shape.dims[1], step = 0,
            length = window ? (int64_t)shape_count(&window->shape) : samples;
    state->is_one_sided = node_int(layer->node, "onesided", 1);
    /* PyTorch leaves out a real signal's last axis, and ONNX Runtime lets it. */
    if (!expect_rank(signal, 2, 3, error) || !read_lines(&state->lines, &signal->shape, 1, error) ||
        !read_whole(&step, layer, FRAME_STEP, "step", error) ||
        !read_whole(&length, layer, FRAME_LENGTH, "length", error))
        return false;
    if (step < 1 || length < 1 || length > samples)
        return INVALID(error, "its frames do not fit the signal %s",
                       shape_text(&signal->shape).text);
    state->frames = (size_t)((samples - length) / step + 1);
    state->frame_step = (size_t)MIN(step, samples);
    return expect_count(window, (size_t)length, "window", error) &&
           check_length(layer, length, state->lines.outer * state->frames, error) &&
           set_output_dims(layer,
                           (int64_t[]){signal->shape.dims[0], (int64_t)state->frames,
                                       (int64_t)state->results, 2},
                           4, error);
}

static void prepare_transform(Layer *layer) {
    layer->shared_floats = ((const State *)layer->state)->length * sizeof(Complex) / sizeof(float);
    layer->thread_floats = 3 * layer->shared_floats;
}

static void load_points(const Run *run, Complex *points, size_t outer, size_t frame,
                        size_t column) {
    const State *state = run->layer->state;
    Tensor input = run_input(run, 0),
           window = state->frame_step ? run_input(run, WINDOW) : (Tensor){};
    size_t n = state->length, first = frame * state->frame_step;
    bool mirrors = state->is_inverse && state->is_one_sided;
    for (size_t i = 0; i < n; i++) {
        size_t at = ((outer * state->lines.length + first + i) * state->lines.inner) +
                    column * state->parts;
        if (mirrors && i > n / 2)
            points[i] = conj(points[n - i]);
        else if (first + i < state->lines.length)
            points[i] = complex_of(tensor_real(&input, at),
                                   state->parts == 2 ? tensor_real(&input, at + 1) : 0);
        else
            points[i] = 0;
        points[i] *= window.data ? tensor_real(&window, i) : 1;
    }
}

static void transform_lines(const Run *run, Range indices, float *scratch) {
    const State *state = run->layer->state;
    Tensor output = run_output(run, 0);
    size_t n = state->length, columns = state->lines.inner / state->parts;
    size_t parts = (size_t)output.shape.dims[output.shape.rank - 1];
    Complex *points = (Complex *)scratch, *results = points + n;
    for (size_t index = indices.begin; index < indices.end; index++) {
        size_t row = index / columns;
        load_points(run, points, row / state->frames, row % state->frames, index % columns);
        transform(results, points, n, 1, (const Complex *)run->shared_scratch, results + n);
        for (size_t i = 0; i < state->results * parts; i++)
            tensor_set_real(&output,
                            ((row * state->results + i / parts) * columns + index % columns) *
                                    parts +
                                i % parts,
                            (i % parts ? cimag(results[i / parts]) : creal(results[i / parts])) /
                                (state->is_inverse ? (double)n : 1));
    }
}

static bool run_transform(const Run *run, Error *) {
    const State *state = run->layer->state;
    for (size_t i = 0; i < state->length; i++) {
        double angle = (state->is_inverse ? 2 : -2) * M_PI * (double)i / (double)state->length;
        ((Complex *)run->shared_scratch)[i] = complex_of(cos(angle), sin(angle));
    }
    run_in_parallel(run, transform_lines,
                    state->lines.outer * state->frames * (state->lines.inner / state->parts),
                    100 * state->length);
    return true;
}

/* a - b cos(t) + c cos(2 t) */
typedef struct {
    double a, b, c;
} Cosines;

static bool infer_window(Layer *layer, Error *error) {
    int64_t size = 0;
    return read_whole(&size, layer, 0, "size", error) && set_output_dims(layer, &size, 1, error) &&
           read_type(&layer->outputs->type, layer, "output_datatype", CLEAVE_FLOAT32, error);
}

static bool run_window(const Run *run, Error *) {
    const Node *node = run->layer->node;
    Cosines terms = *(const Cosines *)run->layer->variant;
    if (text_equal(node->type, "HammingWindow") && run->layer->opset >= 29)
        terms = (Cosines){node_float(node, "alpha", 0.54F), node_float(node, "beta", 0.46F), 0};
    Tensor output = run_output(run, 0);
    double period = (double)output.shape.dims[0] - !node_int(node, "periodic", 1);
    for (size_t i = 0; i < shape_count(&output.shape); i++) {
        double t = period > 0 ? 2 * M_PI * (double)i / period : M_PI;
        tensor_set_real(&output, i, terms.a - terms.b * cos(t) + terms.c * cos(2 * t));
    }
    return true;
}

#define TRANSFORM .state_size = sizeof(State), .prepare = prepare_transform, .run = run_transform
#define WINDOW_OF(...)                                                                             \
    {.required_inputs = 1,                                                                         \
     .shape_inputs = 1,                                                                            \
     .sets_types = true,                                                                           \
     .variant = &(const Cosines){__VA_ARGS__},                                                     \
     .infer = infer_window,                                                                        \
     .run = run_window}

const Operator op_dft = {TRANSFORM, .required_inputs = 1, .optional_inputs = 2,
                         .shape_inputs = 1 << 1 | 1 << 2, .infer = infer_dft};
const Operator op_stft = {TRANSFORM, .required_inputs = 2, .optional_inputs = 2,
                          .shape_inputs = 1 << FRAME_STEP | 1 << FRAME_LENGTH, .infer = infer_stft};
const Operator op_hann_window = WINDOW_OF(0.5, 0.5, 0);
const Operator op_hamming_window = WINDOW_OF(25. / 46, 21. / 46, 0);
const Operator op_blackman_window = WINDOW_OF(0.42, 0.5, 0.08);
