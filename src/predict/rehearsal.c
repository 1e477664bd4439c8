#include "predict/rehearsal.h"

#include "base/clock.h"
#include "engine/runner.h"

/* On zeros, a loop may never end. */
static const double MOST_SECONDS = 10;

typedef struct {
    Meter meter;
    Forecast *forecasts;
    size_t count;
} Rehearsal;

static bool was_left(const Forecast *forecast, int node) {
    const Analysis *first = &forecast->program->analysis;
    return node != NONE && first->layers[node].op && analysis_is_left(first, node);
}

static void take_shapes(Forecast *forecast, const Tensor *tensors) {
    const Graph *graph = &forecast->model->graph;
    for (size_t v = 0; v < graph->value_count; v++)
        if (tensors[v].type != CLEAVE_UNDEFINED && was_left(forecast, graph->values[v].producer))
            forecast->tensors[v] = (Tensor){tensors[v].type, tensors[v].shape};
}

static void take_times(Forecast *forecast, const Schedule *schedule, const Node *control) {
    for (const Step *step = schedule->steps; step < schedule->steps + schedule->step_count;
         step++) {
        int node = control ? (int)(control - forecast->model->graph.nodes) : step->node;
        if (step_takes_time(step) && was_left(forecast, node))
            forecast->seconds[node] += forecast_step(forecast, step);
    }
}

/* No shape depends on the last stage, so that is only planned. */
static bool preview(Meter *meter, const Part *part, const Tensor *values, Error *error) {
    const Rehearsal *rehearsal = (const Rehearsal *)meter;
    bool is_last = false;
    for (Forecast *f = rehearsal->forecasts; f < rehearsal->forecasts + rehearsal->count; f++) {
        Program *program = program_plan(f->model, part, values, *f->setting.machine, error);
        if (!program)
            return false;
        take_shapes(f, program->analysis.tensors);
        take_times(f, &program->schedule, meter->control);
        is_last = !meter->control && program->analysis.left_outputs.count == 0;
        program_free(program);
    }
    return !is_last;
}

static Tensor *fill_inputs(const Forecast *forecast, const Tensor *given, Pool *pool,
                           Error *error) {
    Tensor *values = POOL_NEW(pool, Tensor, forecast->model->graph.value_count, error);
    IdList inputs = forecast->whole->inputs;
    for (size_t i = 0; values && i < inputs.count; i++) {
        Tensor *input = &values[inputs.ids[i]];
        *input = given[inputs.ids[i]];
        if (!input->data && !(input->data = pool_array(pool, tensor_bytes(input), 1, error)))
            return nullptr;
    }
    return values;
}

void forecasts_rehearse(Forecast *forecasts, size_t count, const Tensor *values) {
    if (forecasts->program->analysis.left_outputs.count == 0)
        return;
    const Part *whole = forecasts->whole;
    Rehearsal rehearsal = {
        {.deadline = clock_seconds() + MOST_SECONDS, .previews = preview}, forecasts, count};
    Error unused = {};
    Pool pool = {};
    Tensor *own = fill_inputs(forecasts, values, &pool, &unused);
    Runner *runner = own ? runner_create((Model *)forecasts->model, nullptr, whole->inputs,
                                         whole->outputs, &unused)
                         : nullptr;
    if (runner)
        (void)runner_run(runner, own, &rehearsal.meter, &unused);
    for (size_t i = 0; runner && i < count; i++)
        take_shapes(&forecasts[i], own);
    runner_free(runner);
    pool_free(&pool);
}
