#include "train/backprop.h"

#include "engine/layer.h"
#include "train/tape.h"

static Variable variable_of(const Store *store, int value) {
    return (Variable){store->values, store->gradients, store->count, value};
}

/* `ids` is null for weights. */
static Variable *list_variables(Pool *pool, Store *const *stores, const int *ids, size_t count,
                                Error *error) {
    Variable *variables = POOL_NEW(pool, Variable, count, error);
    for (size_t i = 0; variables && i < count; i++)
        variables[i] = variable_of(stores[i], ids ? ids[i] : stores[i]->weight);
    return variables;
}

static bool publish(Backprop *backprop, Error *error) {
    const Tape *tape = backprop->tape;
    Pool *pool = &backprop->pool;
    IdList outputs = tape->part.outputs;
    backprop->input = variable_of(tape->input, tape->part.inputs.ids[0]);
    backprop->output = variable_of(tape->outputs[0], outputs.ids[0]);
    backprop->output_count = outputs.count;
    backprop->parameter_count = tape->parameter_count;
    backprop->statistic_count = tape->statistic_count;
    backprop->outputs = list_variables(pool, tape->outputs, outputs.ids, outputs.count, error);
    backprop->parameters =
        list_variables(pool, tape->parameters, nullptr, tape->parameter_count, error);
    backprop->statistics =
        list_variables(pool, tape->statistics, nullptr, tape->statistic_count, error);
    bool is_affected = false;
    for (size_t i = 0; i < outputs.count; i++)
        is_affected |= tape->outputs[i]->has_gradients;
    return backprop->outputs && backprop->parameters && backprop->statistics &&
           (is_affected || UNSUPPORTED(error, "no weight affects the output"));
}

static bool build(Backprop *backprop, const BackpropSetup *setup, Workers *workers, bool is_inner,
                  Error *error) {
    const Kernels *kernels = kernels_select(error);
    Tape *tape = backprop->tape = POOL_NEW(&backprop->pool, Tape, 1, error);
    if (!kernels || !tape)
        return false;
    *tape = (Tape){backprop->graph,
                   &backprop->pool,
                   {machine_describe(kernels, workers), workers, setup->updates_statistics}};
    return tape_infer(tape, setup, error) && tape_record(tape, is_inner, error) &&
           tape_connect(tape, error) && publish(backprop, error);
}

static Backprop *create(Graph *graph, const BackpropSetup *setup, Workers *workers, bool is_inner,
                        Error *error) {
    Pool pool = {};
    Backprop *backprop = POOL_NEW(&pool, Backprop, 1, error);
    if (!backprop)
        return nullptr;
    *backprop = (Backprop){.pool = pool, .graph = graph};
    if (build(backprop, setup, workers, is_inner, error))
        return backprop;
    backprop_free(backprop);
    return nullptr;
}

static Backprop *create_whole(Graph *graph, size_t batch, Workers *workers, bool is_inner,
                              Error *error) {
    if (graph->inputs.count != 1 || graph->outputs.count != 1) {
        (void)UNSUPPORTED(error, "training needs one input and one output, not %zu and %zu",
                          graph->inputs.count, graph->outputs.count);
        return nullptr;
    }
    int input = graph->inputs.ids[0];
    BackpropSetup setup = {batch, input, graph->values[input].tensor.shape, graph->outputs};
    return create(graph, &setup, workers, is_inner, error);
}

Backprop *backprop_create_part(Graph *graph, const BackpropSetup *setup, Workers *workers,
                               Error *error) {
    return create(graph, setup, workers, false, error);
}

Backprop *backprop_create(Graph *graph, size_t batch, Workers *workers, Error *error) {
    return create_whole(graph, batch, workers, false, error);
}

Backprop *backprop_create_inner(Graph *graph, size_t batch, Error *error) {
    return create_whole(graph, batch, nullptr, true, error);
}

void backprop_free(Backprop *backprop) {
    if (!backprop)
        return;
    Pool pool = backprop->pool; /* which holds `backprop` itself */
    pool_free(&pool);
}

bool backprop_forward(Backprop *backprop, Error *error) {
    const Tape *tape = backprop->tape;
    for (size_t i = 0; i < backprop->output_count; i++)
        memset(backprop->outputs[i].gradients, 0, backprop->outputs[i].count * sizeof(float));
    for (const Step *step = tape->steps; step < tape->steps + tape->step_count; step++) {
        if (step->gradient->forward)
            step->gradient->forward(step);
        else if (!run_layer(&step->run, error))
            return false;
    }
    return true;
}

bool backprop_backward(Backprop *backprop, Error *) {
    const Tape *tape = backprop->tape;
    for (size_t s = tape->step_count; s-- > 0;) {
        const Step *step = &tape->steps[s];
        if (!step->of_output)
            continue;
        step->gradient->backward(step);
        step_pour(step, step->of_residual, step->of_output, step->output->count, 1);
    }
    return true;
}

const Variable *backprop_find_parameter(const Backprop *backprop, int weight) {
    for (size_t p = 0; p < backprop->parameter_count; p++)
        if (backprop->parameters[p].value == weight)
            return &backprop->parameters[p];
    return nullptr;
}
