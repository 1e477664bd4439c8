#include "train/backprop.h"

#include "engine/layer.h"

struct BackpropStep {
    Layer layer;
    Run run;
    Gradient *gradient;
    Backward backward;
};

static Variable variable_of(const Backprop *backprop, int value) {
    const Tensor *tensor = &backprop->tensors[value];
    return (Variable){tensor->data, backprop->gradients[value], shape_count(&tensor->shape)};
}

static bool shape_input(Tensor *input, size_t batch, Error *error) {
    input->shape.dims[0] = (int64_t)batch;
    if (input->type != CLEAVE_FLOAT32 || input->shape.rank < 1 || !shape_is_known(&input->shape))
        return UNSUPPORTED(error, "training needs a float32 input whose sizes are declared");
    return shape_check(&input->shape, error);
}

static bool infer_layers(Backprop *backprop, size_t batch, Error *error) {
    const Graph *graph = backprop->graph;
    for (size_t v = 0; v < graph->value_count; v++)
        backprop->tensors[v] = graph->values[v].tensor;
    if (!shape_input(&backprop->tensors[graph->inputs.ids[0]], batch, error))
        return false;
    for (size_t n = 0; n < graph->node_count; n++) {
        const Node *node = &graph->nodes[n];
        BackpropStep *step = &backprop->steps[n];
        if (!(step->gradient = gradient_find(node)))
            return UNSUPPORTED(error, "Cleave cannot train %s", node_text(graph, node).text);
        if (!layer_infer(&step->layer, graph, node, backprop->tensors, NULL, &backprop->machine,
                         &backprop->pool, error))
            return false;
        if (layer_is_empty(&step->layer))
            return INVALID(error, "%s has no elements to train", node_text(graph, node).text);
    }
    return true;
}

static float *floats_like(Backprop *backprop, int value, Error *error) {
    return pool_aligned(&backprop->pool, shape_count(&backprop->tensors[value].shape),
                        sizeof(float), error);
}

/* A weight becomes a parameter when its first reader is found. */
static bool connect_inputs(Backprop *backprop, BackpropStep *step, bool *is_affected,
                           Error *error) {
    IdList inputs = step->layer.node->inputs;
    for (size_t i = 0; i < inputs.count; i++) {
        int id = inputs.ids[i];
        if (id == NONE || (i > 0 && step->layer.op->role == ROLE_ACTIVATION))
            continue;
        if (backprop->graph->values[id].is_weight && !backprop->gradients[id]) {
            if (!(backprop->gradients[id] = floats_like(backprop, id, error)))
                return false;
            backprop->parameters[backprop->parameter_count++] = variable_of(backprop, id);
        }
        step->backward.of_inputs[i] = backprop->gradients[id];
        *is_affected |= backprop->gradients[id] != NULL;
    }
    return true;
}

static bool connect_step(Backprop *backprop, BackpropStep *step, Workers *workers, Error *error) {
    Layer *layer = &step->layer;
    int output = layer->node->outputs.ids[0];
    step->backward =
        (Backward){.forward = &step->run,
                   .of_inputs = POOL_NEW(&backprop->pool, float *, layer->input_count, error),
                   .scratch = &backprop->scratch};
    layer->outputs->data = backprop->tensors[output].data = floats_like(backprop, output, error);
    bool is_affected = false;
    if (!step->backward.of_inputs || !layer->outputs->data ||
        !connect_inputs(backprop, step, &is_affected, error))
        return false;
    if (is_affected && !(backprop->gradients[output] = floats_like(backprop, output, error)))
        return false;
    step->backward.of_output = backprop->gradients[output];
    return run_prepare_alone(&step->run, layer, workers, &backprop->pool, error);
}

static bool build(Backprop *backprop, size_t batch, Workers *workers, bool is_inner, Error *error) {
    const Graph *graph = backprop->graph;
    if (graph->inputs.count != 1 || graph->outputs.count != 1)
        return UNSUPPORTED(error, "training needs one input and one output, not %zu and %zu",
                           graph->inputs.count, graph->outputs.count);
    const Kernels *kernels = kernels_select(error);
    Pool *pool = &backprop->pool;
    backprop->machine = machine_describe(kernels, workers);
    backprop->tensors = POOL_NEW(pool, Tensor, graph->value_count, error);
    backprop->gradients = POOL_NEW(pool, float *, graph->value_count, error);
    backprop->parameters = POOL_NEW(pool, Variable, graph->value_count, error);
    backprop->steps = POOL_NEW(pool, BackpropStep, graph->node_count, error);
    int input = graph->inputs.ids[0];
    if (!kernels || !backprop->tensors || !backprop->gradients || !backprop->parameters ||
        !backprop->steps || !infer_layers(backprop, batch, error) ||
        !(backprop->tensors[input].data = floats_like(backprop, input, error)) ||
        (is_inner && !(backprop->gradients[input] = floats_like(backprop, input, error))))
        return false;
    for (size_t n = 0; n < graph->node_count; n++)
        if (!connect_step(backprop, &backprop->steps[n], workers, error))
            return false;
    backprop->input = variable_of(backprop, input);
    backprop->output = variable_of(backprop, graph->outputs.ids[0]);
    return backprop->output.gradients || INVALID(error, "no weight affects the output");
}

static Backprop *create(Graph *graph, size_t batch, Workers *workers, bool is_inner, Error *error) {
    Pool pool = {0};
    Backprop *backprop = POOL_NEW(&pool, Backprop, 1, error);
    if (!backprop)
        return NULL;
    *backprop = (Backprop){.pool = pool, .graph = graph};
    if (build(backprop, batch, workers, is_inner, error))
        return backprop;
    backprop_free(backprop);
    return NULL;
}

Backprop *backprop_create(Graph *graph, size_t batch, Workers *workers, Error *error) {
    return create(graph, batch, workers, false, error);
}

Backprop *backprop_create_inner(Graph *graph, size_t batch, Error *error) {
    return create(graph, batch, NULL, true, error);
}

void backprop_free(Backprop *backprop) {
    if (!backprop)
        return;
    buffer_free(&backprop->scratch);
    Pool pool = backprop->pool; /* which holds `backprop` itself */
    pool_free(&pool);
}

bool backprop_forward(Backprop *backprop, Error *error) {
    for (size_t v = 0; v < backprop->graph->value_count; v++)
        if (backprop->gradients[v])
            memset(backprop->gradients[v], 0, tensor_bytes(&backprop->tensors[v]));
    for (size_t n = 0; n < backprop->graph->node_count; n++)
        if (!run_layer(&backprop->steps[n].run, error))
            return false;
    return true;
}

bool backprop_backward(Backprop *backprop, Error *error) {
    for (size_t n = backprop->graph->node_count; n-- > 0;) {
        const BackpropStep *step = &backprop->steps[n];
        if (step->backward.of_output && !step->gradient(&step->backward, error))
            return FAIL_IN(error, "%s", node_text(backprop->graph, step->layer.node).text);
    }
    return true;
}
