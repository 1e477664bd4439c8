#include "predict/forecast.h"

bool image_layers_infer(const Model *model, Tensor *values, const Machine *machine, Layer *layers,
                        Pool *pool, Error *error) {
    const Graph *graph = &model->graph;
    const Node *nodes[IMAGE_LAYER_COUNT];
    for (int i = IMAGE_LAYER_COUNT, id = graph->inputs.ids[0]; i-- > 0;
         id = nodes[i]->inputs.ids[0])
        nodes[i] = &graph->nodes[graph->values[id].producer];
    for (int i = 0; i < IMAGE_LAYER_COUNT; i++)
        if (!layer_infer(&layers[i], graph, nodes[i], values, nullptr, machine, pool, error))
            return false;
    return true;
}

static bool starts_from_image(const Forecast *forecast) {
    return id_list_index(forecast->whole->inputs, forecast->model->image_file) != NONE;
}

double forecast_step(const Forecast *forecast, const Step *step) {
    Description description = describe_step(step, &forecast->setting);
    return profile_predict(forecast->profile, &description);
}

static double blend(double from, double to, double weight) { return from + weight * (to - from); }

bool forecast_follow_image(Forecast *forecast, const Tensor *file, double weight, Error *error) {
    const Model *model = forecast->model;
    Tensor *own = &forecast->tensors[model->image_file];
    double bytes = blend((double)own->shape.dims[0], (double)tensor_bytes(file), weight);
    Layer layers[IMAGE_LAYER_COUNT] = {};
    Pool pool = {};
    *own = *file;
    bool ok = image_layers_infer(model, forecast->tensors, forecast->setting.machine, layers, &pool,
                                 error);
    for (int i = 0; ok && i < IMAGE_LAYER_COUNT; i++) {
        double *seconds = &forecast->seconds[layers[i].node - model->graph.nodes];
        *seconds =
            blend(*seconds, forecast_step(forecast, &(Step){&layers[i], .thread = NONE}), weight);
    }
    pool_free(&pool);
    *own = (Tensor){CLEAVE_UINT8, {1, {(int64_t)bytes}}};
    return ok;
}

void forecast_set_state(Forecast *forecast, SystemState state) {
    const Schedule *schedule = &forecast->program->schedule;
    size_t threads = forecast->setting.machine->threads;
    double slowing =
        system_share(&forecast->setting.state, threads) / system_share(&state, threads);
    forecast->setting.state = state;
    for (size_t i = 0; i < forecast->whole->nodes.count; i++) {
        int n = forecast->whole->nodes.ids[i];
        bool has_steps = !node_is_eager(&forecast->model->graph, n) &&
                         !analysis_is_left(&forecast->program->analysis, n);
        forecast->seconds[n] *= has_steps ? 0 : slowing;
    }
    for (const Step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++)
        if (step_takes_time(step) && step->node != NONE)
            forecast->seconds[step->node] += forecast_step(forecast, step);
}

bool forecast_create(Forecast *forecast, const Model *model, const Part *whole,
                     const Tensor *values, const Profile *profile, size_t threads,
                     SystemState state, Error *error) {
    const Graph *graph = &model->graph;
    Machine machine = profile_machine(profile, threads);
    *forecast = (Forecast){.model = model, .profile = profile, .whole = whole};
    Pool *pool = &forecast->pool;
    forecast->setting =
        (Setting){pool_copy(pool, &machine, sizeof machine, error), profile->hertz, state};
    forecast->tensors = pool_copy(pool, values, graph->value_count * sizeof *values, error);
    forecast->seconds = POOL_NEW(pool, double, graph->node_count, error);
    forecast->weight_bytes = POOL_NEW(pool, size_t, graph->node_count, error);
    if (!forecast->setting.machine || !forecast->tensors || !forecast->seconds ||
        !forecast->weight_bytes ||
        !part_trace(&forecast->network, graph, graph->inputs, graph->outputs, pool, error) ||
        (starts_from_image(forecast) &&
         !forecast_follow_image(forecast, &values[model->image_file], 1, error)) ||
        !(forecast->program =
              program_plan(model, &forecast->network, forecast->tensors, machine, error)))
        return false;
    pool_free(&forecast->program->known);
    for (size_t v = 0; v < graph->value_count; v++) {
        const Tensor *known = &forecast->program->analysis.tensors[v];
        forecast->tensors[v] = known->type == CLEAVE_UNDEFINED ? forecast->tensors[v] : *known;
        forecast->tensors[v].data = nullptr;
    }
    forecast->setting.weight_bytes =
        program_weight_bytes(forecast->program, forecast->weight_bytes);
    forecast_set_state(forecast, state);
    return true;
}

void forecast_free(Forecast *forecast) {
    program_free(forecast->program);
    pool_free(&forecast->pool);
    *forecast = (Forecast){};
}
