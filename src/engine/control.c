/* If, Loop and Scan. Each subgraph is a part of the graph, with a runner of its own. */
#include "engine/runner_state.h"
#include "graph/number.h"
#include "ops/arguments.h"
#include "ops/table.h"

typedef struct {
    Runner *runner;
    EagerNode *eager;
    const Node *node;
    IdList inputs; /* without the captures */
    Tensor *values;
    Meter *meter;
    Error *error;
    const Body *body;
    Runner *body_runner;
    size_t carried, rounds; /* a loop's first outputs go from round to round */
} Control;

static bool open_body(Control *c, const char *name, size_t index) {
    const Attribute *attribute = node_attribute(c->node, name, ATTRIBUTE_GRAPH);
    if (!attribute)
        return INVALID(c->error, "has no subgraph '%s'", name);
    c->body = attribute->body;
    Runner **runner = &c->eager->bodies[index];
    IdList inputs;
    if (!*runner && body_inputs(&inputs, c->node, c->body, c->runner->model->is_fixed,
                                &c->runner->pool, c->error))
        *runner = runner_create_within(c->runner, inputs, c->body->outputs, c->error);
    return (c->body_runner = *runner) != nullptr;
}

static bool run_body(const Control *c) {
    return meter_goes_on(c->meter, c->error) &&
           runner_run(c->body_runner, c->values, c->meter, c->error);
}

static Tensor *body_input(const Control *c, size_t i) { return &c->values[c->body->inputs.ids[i]]; }

static const Tensor *body_output(const Control *c, size_t i) {
    return &c->values[c->body->outputs.ids[i]];
}

/* Null if the model does not ask for it. */
static Tensor *node_output(const Control *c, size_t index) {
    int id = id_list_at(c->node->outputs, index);
    return id == NONE ? nullptr : &c->values[id];
}

static bool read_scalar(int64_t *number, const Tensor *tensor, const char *what, Error *error) {
    if (shape_count(&tensor->shape) != 1)
        return INVALID(error, "its %s must be one number, not %s", what,
                       shape_text(&tensor->shape).text);
    Number loaded;
    numbers_load(&loaded, false, (Strand){tensor}, 1);
    *number = loaded.integer;
    return true;
}

static bool read_input(int64_t *number, const Control *c, size_t index, const char *what) {
    int id = id_list_at(c->inputs, index);
    return id == NONE || read_scalar(number, &c->values[id], what, c->error);
}

static bool run_if(Control *c) {
    int64_t condition = 0;
    if (id_list_at(c->inputs, 0) == NONE)
        return INVALID(c->error, "has no condition");
    if (!read_input(&condition, c, 0, "condition") ||
        !open_body(c, condition ? "then_branch" : "else_branch", condition != 0))
        return false;
    if (c->body->inputs.count > 0 || c->body->outputs.count < c->node->outputs.count)
        return INVALID(c->error, "a branch must take no inputs, and give each of the outputs");
    if (!run_body(c))
        return false;
    for (size_t i = 0; i < c->node->outputs.count; i++)
        if (node_output(c, i))
            *node_output(c, i) = *body_output(c, i);
    return true;
}

/* `skipped` inputs of the node, and as many of the body, come before the carried ones. */
static bool start_carrying(const Control *c, size_t skipped) {
    for (size_t i = skipped; i < c->inputs.count; i++)
        if (c->inputs.ids[i] == NONE)
            return INVALID(c->error, "its input %zu is missing", i);
    for (size_t i = skipped; i < skipped + c->carried; i++)
        *body_input(c, i) = c->values[c->inputs.ids[i]];
    return true;
}

static bool copy_into(const Control *c, Buffer *buffer, size_t at, const Tensor *tensor) {
    buffer->size = at;
    if (!runner_resize(c->runner, buffer, at + tensor_bytes(tensor), c->error))
        return false;
    memcpy(buffer->data + at, tensor->data, tensor_bytes(tensor));
    return true;
}

/* A round's results live only until the next: so they are copied, or added to their stacks. */
static bool keep_results(Control *c, size_t first_input, size_t first_output) {
    for (size_t i = 0; i < MAX(c->node->outputs.count, c->carried); i++) {
        const Tensor *result = body_output(c, first_output + i);
        Buffer *buffers = &c->eager->buffers[i * BUFFERS_PER_OUTPUT];
        Tensor *stack = node_output(c, i);
        if (i < c->carried) {
            if (!copy_into(c, &buffers[c->rounds % 2], 0, result))
                return false;
            *body_input(c, first_input + i) =
                (Tensor){result->type, result->shape, buffers[c->rounds % 2].data};
        } else if (stack) {
            if (c->rounds > 0 &&
                (stack->type != result->type || !shape_equal(&stack->shape, &result->shape)))
                return INVALID(c->error, "its output %zu changes from %s to %s between rounds", i,
                               shape_text(&stack->shape).text, shape_text(&result->shape).text);
            *stack = *result;
            if (!copy_into(c, buffers, c->rounds * tensor_bytes(result), result))
                return false;
        }
    }
    c->rounds++;
    return true;
}

static int64_t listed(const Node *node, const char *name, size_t index) {
    const Attribute *list = node_attribute(node, name, ATTRIBUTE_INTS);
    return list && index < list->count ? list->ints[index] : 0;
}

/* Copies between one place along an axis of `whole` and a tensor without that axis. */
static void copy_slice(const Tensor *whole, int axis, size_t place, void *slice, bool fills_whole) {
    const Shape *shape = &whole->shape;
    size_t run = shape_span(shape, axis + 1, shape->rank) * type_size(whole->type);
    for (size_t outer = 0; run > 0 && outer < shape_span(shape, 0, axis); outer++) {
        char *there = (char *)whole->data + (outer * (size_t)shape->dims[axis] + place) * run;
        char *here = (char *)slice + outer * run;
        memcpy(fills_whole ? there : here, fills_whole ? here : there, run);
    }
}

/* With no round to show a stack's type and shape, the body's declaration has to. */
static Tensor declared_result(const Control *c, size_t index) {
    Tensor result = c->runner->model->graph.values[c->body->outputs.ids[index]].tensor;
    result.type = type_size(result.type) ? result.type : CLEAVE_FLOAT32;
    result.shape.rank = MAX(result.shape.rank, 0);
    for (int axis = 0; axis < result.shape.rank; axis++)
        result.shape.dims[axis] = MAX(result.shape.dims[axis], 0);
    return result;
}

static bool finish_stack(const Control *c, size_t index, size_t first_output) {
    Tensor *stack = node_output(c, index);
    Tensor one = c->rounds ? *stack : declared_result(c, first_output + index);
    Buffer *stacked = &c->eager->buffers[index * BUFFERS_PER_OUTPUT], *arranged = stacked + 1;
    int64_t dims[MAX_RANK + 1];
    int axis;
    if (!read_axis(&axis, listed(c->node, "scan_output_axes", index - c->carried),
                   one.shape.rank + 1, c->error))
        return false;
    for (int i = 0; i <= one.shape.rank; i++)
        dims[i] = i == axis ? (int64_t)c->rounds : one.shape.dims[i - (i > axis)];
    *stack = (Tensor){one.type};
    if (!shape_make(&stack->shape, dims, (size_t)one.shape.rank + 1, c->error) ||
        !runner_resize(c->runner, arranged, tensor_bytes(stack), c->error))
        return false;
    stack->data = arranged->data;
    bool reverses = listed(c->node, "scan_output_directions", index - c->carried);
    for (size_t round = 0; round < c->rounds; round++)
        copy_slice(stack, axis, reverses ? c->rounds - 1 - round : round,
                   stacked->data + round * tensor_bytes(&one), true);
    return true;
}

static bool finish_rounds(const Control *c, size_t first_input, size_t first_output) {
    for (size_t i = 0; i < c->node->outputs.count; i++) {
        Tensor *output = node_output(c, i);
        Buffer *buffer = &c->eager->buffers[i * BUFFERS_PER_OUTPUT];
        if (output && i >= c->carried && !finish_stack(c, i, first_output))
            return false;
        if (!output || i >= c->carried)
            continue;
        *output = *body_input(c, first_input + i);
        if (c->rounds == 0 && !copy_into(c, buffer, 0, output)) /* it may be the caller's */
            return false;
        output->data = c->rounds == 0 ? buffer->data : output->data;
    }
    return true;
}

static bool check_counts(const Control *c, size_t body_inputs, size_t first_output) {
    return (c->body->inputs.count == body_inputs &&
            c->body->outputs.count >= first_output + MAX(c->node->outputs.count, c->carried)) ||
           INVALID(c->error, "its body's %zu inputs and %zu outputs do not fit its own",
                   c->body->inputs.count, c->body->outputs.count);
}

static bool run_loop(Control *c) {
    int64_t most = INT64_MAX, goes_on = 1;
    bool has_condition = id_list_at(c->inputs, 1) != NONE;
    c->carried = MAX(c->inputs.count, 2) - 2;
    if (!open_body(c, "body", 0) || !check_counts(c, 2 + c->carried, 1) ||
        !read_input(&most, c, 0, "trip count") || !read_input(&goes_on, c, 1, "condition") ||
        !start_carrying(c, 2))
        return false;
    if (!has_condition && id_list_at(c->inputs, 0) == NONE)
        return INVALID(c->error, "has neither a trip count nor a condition, so it would never end");
    for (int64_t round = 0; round < most && goes_on; round++) {
        uint8_t truth = 1;
        *body_input(c, 0) = (Tensor){CLEAVE_INT64, .data = &round};
        *body_input(c, 1) = (Tensor){CLEAVE_BOOL, .data = &truth};
        if (!run_body(c) ||
            (has_condition && !read_scalar(&goes_on, body_output(c, 0), "condition", c->error)) ||
            !keep_results(c, 2, 1))
            return false;
    }
    return finish_rounds(c, 2, 1);
}

/* Gives the body a slice of the node's input `index`, and sets how many that has. */
static bool take_slice(const Control *c, size_t index, size_t *length) {
    const Tensor *whole = &c->values[c->inputs.ids[index]];
    int axis;
    if (!read_axis(&axis, listed(c->node, "scan_input_axes", index - c->carried), whole->shape.rank,
                   c->error))
        return false;
    if (index > c->carried && (size_t)whole->shape.dims[axis] != *length)
        return INVALID(c->error, "its scanned inputs differ in length");
    *length = (size_t)whole->shape.dims[axis];
    Tensor *slice = body_input(c, index);
    *slice = (Tensor){whole->type, {whole->shape.rank - 1}};
    for (int i = 0; i < slice->shape.rank; i++)
        slice->shape.dims[i] = whole->shape.dims[i + (i >= axis)];
    Buffer *buffer = &c->eager->buffers[c->eager->buffer_count - 1 - index];
    if (!runner_resize(c->runner, buffer, tensor_bytes(slice), c->error))
        return false;
    slice->data = buffer->data;
    bool reverses = listed(c->node, "scan_input_directions", index - c->carried);
    if (c->rounds < *length)
        copy_slice(whole, axis, reverses ? *length - 1 - c->rounds : c->rounds, slice->data, false);
    return true;
}

static bool run_scan(Control *c) {
    int64_t scanned = node_int(c->node, "num_scan_inputs", 0);
    if (c->runner->model->graph.opset < 9)
        return UNSUPPORTED(c->error, "runs from opset 9 on");
    if (scanned < 1 || (size_t)scanned > c->inputs.count)
        return INVALID(c->error, "'num_scan_inputs' does not fit its %zu inputs", c->inputs.count);
    c->carried = c->inputs.count - (size_t)scanned;
    if (!open_body(c, "body", 0) || !check_counts(c, c->inputs.count, 0) || !start_carrying(c, 0))
        return false;
    for (size_t length = 0;;) {
        for (size_t i = c->carried; i < c->inputs.count; i++)
            if (!take_slice(c, i, &length))
                return false;
        if (c->rounds == length)
            return finish_rounds(c, 0, 0);
        if (!run_body(c) || !keep_results(c, 0, 0))
            return false;
    }
}

bool control_run(Runner *runner, EagerNode *eager, Tensor *values, Meter *meter, Error *error) {
    Control c = {runner, eager, eager->node, node_own_inputs(eager->node), values, meter, error};
    const Node *outer = meter->control;
    meter->control = outer ? outer : eager->node;
    bool ok = eager->op == &op_if     ? run_if(&c)
              : eager->op == &op_loop ? run_loop(&c)
                                      : run_scan(&c);
    meter->control = outer;
    return ok;
}
