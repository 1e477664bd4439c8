#include "prune/timing.h"

#include "base/clock.h"
#include "base/statistics.h"
#include "predict/forecast.h"

static bool foresee(Forecast *forecast, const Subject *subject, const Model *model,
                    const Target *target, Footprint *footprint, Error *error) {
    if (!forecast_create(forecast, model, &subject->network, subject->shapes, target->profile,
                         target->threads, system_idle(target->profile->cores), error))
        return false;
    *footprint =
        (Footprint){0, forecast->setting.weight_bytes, forecast->program->schedule.arena_bytes};
    for (size_t n = 0; n < model->graph.node_count; n++)
        footprint->seconds += forecast->seconds[n];
    return true;
}

bool timing_infer_shapes(Subject *subject, const Target *target, Error *error) {
    const Graph *graph = &subject->dense->graph;
    Forecast forecast;
    Footprint footprint;
    bool ok = foresee(&forecast, subject, subject->dense, target, &footprint, error);
    for (size_t v = 0; ok && v < graph->value_count; v++)
        if (!subject->shapes[v].data)
            subject->shapes[v] = forecast.tensors[v];
    for (size_t n = 0; ok && n < graph->node_count; n++)
        subject->macs += forecast.program->analysis.layers[n].macs;
    forecast_free(&forecast);
    return ok;
}

/* A model's first run after the other's finds the caches cold, and is not counted. */
static bool time_turn(Runner *runner, Tensor *values, double *seconds, Error *error) {
    bool ok = runner_run(runner, values, &(Meter){}, error);
    double start = clock_seconds();
    ok = ok && runner_run(runner, values, &(Meter){}, error);
    *seconds = clock_seconds() - start;
    return ok;
}

static bool measure(const Subject *subject, double seconds, Footprint *footprints[2],
                    Error *error) {
    enum { FEWEST_TURNS = 5, MOST_TURNS = 101 };
    static const double ENOUGH_SECONDS = 2;
    Model *models[] = {subject->dense, subject->sparse};
    Runner *runners[2] = {};
    Pool pool = {};
    Tensor *values = pool_copy(&pool, subject->shapes,
                               subject->dense->graph.value_count * sizeof *values, error);
    bool ok = values != nullptr;
    for (size_t m = 0; ok && m < 2; m++)
        ok = (runners[m] = runner_create(models[m], subject->workers, subject->network.inputs,
                                         subject->network.outputs, error));
    double times[2][MOST_TURNS],
        end = clock_seconds() + (seconds > 0 ? fmin(seconds, ENOUGH_SECONDS) : ENOUGH_SECONDS);
    size_t turns = 0;
    for (; ok && turns < MOST_TURNS && (turns < FEWEST_TURNS || clock_seconds() < end); turns++)
        for (size_t m = 0; ok && m < 2; m++)
            ok = time_turn(runners[m], values, &times[m][turns], error);
    for (size_t m = 0; m < 2; m++) {
        if (ok)
            footprints[m]->seconds = median(times[m], turns);
        runner_free(runners[m]);
    }
    pool_free(&pool);
    return ok;
}

bool timing_compare(const Subject *subject, const Target *target, Footprint *dense,
                    Footprint *sparse, Error *error) {
    Forecast forecasts[2] = {};
    bool ok = foresee(&forecasts[0], subject, subject->dense, target, dense, error) &&
              foresee(&forecasts[1], subject, subject->sparse, target, sparse, error);
    forecast_free(&forecasts[0]);
    forecast_free(&forecasts[1]);
    return ok && (!target->is_here || measure(subject, target->measuring_seconds,
                                              (Footprint *[]){dense, sparse}, error));
}

/* Zeros are taken to fall at random, within the pattern's blocks. */
static Census expected_census(const Prunable *layer, Dose dose) {
    double count = (double)matrix_count(layer->shape);
    double sparsity = fmax(dose.sparsity, layer->first_sparsity);
    double empty = pow(sparsity, fmax(SPARSE_BLOCK_ROWS / (double)dose.pattern.block, 1));
    bool has_blocks = layer->shape.rows % SPARSE_BLOCK_ROWS == 0 && !layer->reads_columns;
    return (Census){(size_t)(count * (1 - sparsity)),
                    has_blocks ? (size_t)(count / SPARSE_BLOCK_ROWS * (1 - empty)) : 0, true};
}

bool timing_predict(const Subject *subject, const Target *target, const Dose *doses,
                    double *seconds, double *of_layer, Error *error) {
    Model *model = subject->sparse;
    Pool pool = {};
    Census *censuses = pool_copy(&pool, subject->dense->censuses,
                                 model->graph.node_count * sizeof *censuses, error);
    for (size_t l = 0; censuses && l < subject->layer_count; l++)
        censuses[subject->layers[l].node] = expected_census(&subject->layers[l], doses[l]);
    model->assumed_censuses = censuses;
    Forecast forecast = {};
    Footprint footprint = {};
    bool ok = censuses && foresee(&forecast, subject, model, target, &footprint, error);
    model->assumed_censuses = nullptr;
    *seconds = footprint.seconds;
    for (size_t l = 0; ok && of_layer && l < subject->layer_count; l++)
        of_layer[l] = forecast.seconds[subject->layers[l].node];
    forecast_free(&forecast);
    pool_free(&pool);
    return ok;
}
