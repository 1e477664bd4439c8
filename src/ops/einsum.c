/* Einsum. Two float32 operands become a stack of matrix products; anything else is summed term by
 * term. */
#include <ctype.h>

#include "ops/binary.h"
#include "ops/panels.h"
#include "ops/walk.h"

/* A label is a letter, or one of the axes that "..." stands for, counted from the last. */
enum { LABEL_COUNT = 128, MOST_LABELS = 2 * MAX_RANK, MOST_OPERANDS = 8, TILE_ROWS = 48 };

typedef struct {
    int count;
    unsigned char of[MAX_RANK];
} Term;

typedef struct {
    size_t size;
    ptrdiff_t strides[MOST_OPERANDS], output_stride;
    bool is_kept;
} Axis;

typedef enum { IN_STACK, IN_ROWS, IN_COLUMNS, IN_DEPTH, PLACE_COUNT } Place;

typedef struct {
    Axis axes[MOST_LABELS]; /* the output's come first */
    size_t axis_count;
    size_t sizes[PLACE_COUNT];
} State;

static bool refuse(const Layer *layer, Error *error) {
    return INVALID(error, "the equation '%s' does not fit its inputs",
                   node_string(layer->node, "equation", ""));
}

/* Reads up to a comma or an arrow. `dots` is how many axes "..." stands for, or -1 to fill `rank`.
 */
static bool read_term(Term *term, const char **text, int rank, int dots) {
    const char *at = *text;
    size_t length = strcspn(at, ",-");
    int letters = 0;
    for (size_t i = 0; i < length; i++)
        letters += isascii(at[i]) && isalpha(at[i]);
    dots = dots < 0 ? rank - letters : dots;
    *term = (Term){};
    for (*text += length; at < *text; at++) {
        bool is_dots = strncmp(at, "...", 3) == 0;
        if (*at == ' ')
            continue;
        if (term->count + (is_dots ? dots : 1) > MAX_RANK ||
            !(is_dots || (isascii(*at) && isalpha(*at))))
            return false;
        for (int i = is_dots ? dots : 1; i > 0; i--)
            term->of[term->count++] = (unsigned char)(is_dots ? i : *at);
        at += is_dots ? 2 : 0;
    }
    return rank < 0 || term->count == rank;
}

static bool read_operands(Axis *labels, int *uses, const char **text, const Layer *layer) {
    for (size_t i = 0; i < layer->input_count; i++) {
        const Shape *shape = &layer->inputs[i]->shape;
        Term term;
        if ((i > 0 && *(*text)++ != ',') || !read_term(&term, text, shape->rank, -1))
            return false;
        for (int k = 0; k < term.count; k++) {
            Axis *axis = &labels[term.of[k]];
            size_t size = (size_t)shape->dims[k];
            if (uses[term.of[k]]++ && axis->size != size && axis->size != 1 && size != 1)
                return false;
            axis->size = uses[term.of[k]] == 1 || size != 1 ? size : axis->size;
            axis->strides[i] += broadcast_stride(shape, shape->rank, k);
        }
    }
    return true;
}

/* Without an arrow, it is the dots and then the letters that are used once. */
static bool read_result(Term *result, const int *uses, const char *text) {
    int dots = 0;
    while (dots < MAX_RANK && uses[dots + 1])
        dots++;
    bool has_arrow = strncmp(text, "->", 2) == 0;
    const char *rest = has_arrow ? text + 2 : "...";
    if ((!has_arrow && *text) || !read_term(result, &rest, -1, dots) || *rest)
        return false;
    for (int label = 'A'; !has_arrow && label < LABEL_COUNT; label++) {
        if (uses[label] == 1 && result->count == MAX_RANK)
            return false;
        if (uses[label] == 1)
            result->of[result->count++] = (unsigned char)label;
    }
    return true;
}

static Place place_of(const Axis *axis) {
    return !axis->is_kept      ? IN_DEPTH
           : !axis->strides[1] ? IN_ROWS
           : axis->strides[0]  ? IN_STACK
                               : IN_COLUMNS;
}

static bool is_product(const Layer *layer) {
    const size_t *sizes = ((const State *)layer->state)->sizes;
    return layer->input_count == 2 && layer->outputs->type == CLEAVE_FLOAT32 &&
           sizes[IN_DEPTH] > 1 && sizes[IN_DEPTH] <= MAX_ELEMENTS;
}

static bool infer_einsum(Layer *layer, Error *error) {
    State *state = layer->state;
    Axis labels[LABEL_COUNT] = {};
    int uses[LABEL_COUNT] = {};
    const char *text = node_string(layer->node, "equation", "");
    Term result;
    if (layer->input_count > MOST_OPERANDS)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "has more than %d operands", MOST_OPERANDS);
    if (!read_operands(labels, uses, &text, layer) || !read_result(&result, uses, text))
        return refuse(layer, error);
    Shape shape = {result.count};
    for (int k = 0; k < result.count; k++) {
        if (!uses[result.of[k]])
            return refuse(layer, error);
        uses[result.of[k]] = 0;
        shape.dims[k] = (int64_t)labels[result.of[k]].size;
        state->axes[state->axis_count++] = labels[result.of[k]];
    }
    if (!expect_type_of(layer, 0, ~0U, error) || !shape_check(&shape, error))
        return false;
    for (int label = 0; label < LABEL_COUNT; label++) {
        if (uses[label] && state->axis_count == MOST_LABELS)
            return FAIL(error, CLEAVE_ERROR_LIMIT, "has more than %d labels", MOST_LABELS);
        if (uses[label])
            state->axes[state->axis_count++] = labels[label];
    }
    for (int place = 0; place < PLACE_COUNT; place++)
        state->sizes[place] = 1;
    for (int k = 0; k < (int)state->axis_count; k++) {
        Axis *axis = &state->axes[k];
        axis->is_kept = k < shape.rank;
        axis->output_stride = axis->is_kept ? broadcast_stride(&shape, shape.rank, k) : 0;
        state->sizes[place_of(axis)] = multiply_sizes(state->sizes[place_of(axis)], axis->size);
    }
    set_output_shape(layer, &shape);
    layer->macs = (double)shape_count(&shape) * (double)state->sizes[IN_DEPTH];
    layer->window_reads = is_product(layer) ? 0 : 200 * layer->macs * (double)layer->input_count;
    return true;
}

/* The sizes of the three stacks, which follow each other in the shared scratch. */
static size_t stack_floats(const State *state, Place rows, Place columns) {
    return MIN(multiply_sizes(state->sizes[IN_STACK] * state->sizes[rows], state->sizes[columns]),
               MEMORY_LIMIT);
}

static void prepare_einsum(Layer *layer) {
    const State *state = layer->state;
    if (!is_product(layer))
        return;
    layer->choice.kernel = "dense gemm";
    layer->shared_floats = stack_floats(state, IN_ROWS, IN_DEPTH) +
                           stack_floats(state, IN_COLUMNS, IN_DEPTH) +
                           stack_floats(state, IN_ROWS, IN_COLUMNS);
    layer->thread_floats =
        panels_floats(layer->machine->kernels, state->sizes[IN_DEPTH], state->sizes[IN_COLUMNS]);
}

/* Between a stack of matrices and an operand, or the output if `operand` is NONE. */
static Walk walk_stack(const State *state, int operand, Place rows, Place columns) {
    const Place order[] = {IN_STACK, rows, columns};
    size_t left = stack_floats(state, rows, columns);
    Walk walk = {};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        for (const Axis *axis = state->axes; axis < state->axes + state->axis_count; axis++) {
            if (place_of(axis) != order[i])
                continue;
            left /= axis->size;
            walk_add_axis(&walk, axis->size,
                          operand == NONE ? (Offsets){{axis->output_stride, (ptrdiff_t)left}}
                                          : (Offsets){{(ptrdiff_t)left, axis->strides[operand]}});
        }
    return walk;
}

static void multiply_tiles(const Run *run, Range tiles, float *panels) {
    const State *state = run->layer->state;
    const Kernels *kernels = run->layer->machine->kernels;
    size_t rows = state->sizes[IN_ROWS], columns = state->sizes[IN_COLUMNS],
           depth = state->sizes[IN_DEPTH];
    float *b = run->shared_scratch + stack_floats(state, IN_ROWS, IN_DEPTH),
          *y = b + stack_floats(state, IN_COLUMNS, IN_DEPTH);
    for (size_t tile = tiles.begin, each = divide_up(rows, TILE_ROWS); tile < tiles.end; tile++) {
        size_t first = tile % each * TILE_ROWS, row = tile / each * rows + first;
        if (tile == tiles.begin || first == 0)
            panels_pack(kernels, (Matrix){b + tile / each * depth * columns, columns, 1}, depth,
                        columns, panels);
        panels_multiply(kernels,
                        &(PanelProduct){run->shared_scratch + row * depth,
                                        MIN(rows - first, (size_t)TILE_ROWS), depth, panels, depth,
                                        columns, y + row * columns, columns});
    }
}

static void run_as_product(const Run *run) {
    const State *state = run->layer->state;
    float *b = run->shared_scratch + stack_floats(state, IN_ROWS, IN_DEPTH);
    Walk walks[] = {walk_stack(state, 0, IN_ROWS, IN_DEPTH),
                    walk_stack(state, 1, IN_DEPTH, IN_COLUMNS),
                    walk_stack(state, NONE, IN_ROWS, IN_COLUMNS)};
    walk_copy_all(run, &walks[0], run->shared_scratch, run->inputs[0], sizeof(float));
    walk_copy_all(run, &walks[1], b, run->inputs[1], sizeof(float));
    run_in_parallel(run, multiply_tiles,
                    state->sizes[IN_STACK] * divide_up(state->sizes[IN_ROWS], TILE_ROWS),
                    state->sizes[IN_DEPTH] * state->sizes[IN_COLUMNS]);
    walk_copy_all(run, &walks[2], run->outputs[0], b + stack_floats(state, IN_COLUMNS, IN_DEPTH),
                  sizeof(float));
}

static Number term_at(const Run *run, size_t result, size_t term) {
    const State *state = run->layer->state;
    ptrdiff_t offsets[MOST_OPERANDS] = {};
    for (size_t k = state->axis_count; k-- > 0;) {
        const Axis *axis = &state->axes[k];
        size_t *rest = axis->is_kept ? &result : &term;
        for (size_t i = 0; i < run->layer->input_count; i++)
            offsets[i] += (ptrdiff_t)(*rest % axis->size) * axis->strides[i];
        *rest /= axis->size;
    }
    Number product = {}, factor;
    for (size_t i = 0; i < run->layer->input_count; i++) {
        Tensor operand = run_input(run, i);
        numbers_load(&factor, type_is_real(operand.type), (Strand){&operand, offsets[i]}, 1);
        product = i == 0 ? factor : binary_at(BINARY_MUL, operand.type, product, factor);
    }
    return product;
}

static void sum_terms(const Run *run, Range results, float *) {
    Tensor output = run_output(run, 0);
    for (size_t result = results.begin; result < results.end; result++) {
        Number total = {};
        for (size_t term = 0; term < ((const State *)run->layer->state)->sizes[IN_DEPTH]; term++)
            total = binary_at(BINARY_ADD, output.type, total, term_at(run, result, term));
        numbers_store((Strand){&output, (ptrdiff_t)result}, &total, type_is_real(output.type), 1);
    }
}

static bool run_einsum(const Run *run, Error *) {
    if (is_product(run->layer))
        run_as_product(run);
    else
        run_in_parallel(run, sum_terms, shape_count(&run->layer->outputs->shape), 100);
    return true;
}

const Operator op_einsum = {.required_inputs = 1,
                            .optional_inputs = SIZE_MAX,
                            .state_size = sizeof(State),
                            .infer = infer_einsum,
                            .prepare = prepare_einsum,
                            .run = run_einsum};
