#include "base/clock.h"
#include "base/statistics.h"
#include "predict/forecast.h"
#include "predict/profiler.h"
#include "predict/stress.h"
#include "predict/workload.h"

enum { RUNS = 7 };

/* Of one run of the largest network. */
static const double LONGEST_RUN = 0.03, MOST_WEIGHT_BYTES = 120e6;

/* Other work comes and goes in milliseconds, so its mean effect shows only over many. */
static const double STRESSED_SECONDS = 0.15;

typedef struct {
    Samples *samples;
    const Profile *profile;
    Stress stress;
    Workers *workers;
    Pool pool;
} Trial;

static bool add_sample(Trial *trial, const Step *step, Setting *setting, double seconds,
                       size_t network, Error *error) {
    setting->hertz = trial->profile->hertz;
    setting->state = trial->stress.state;
    Sample sample = {describe_step(step, setting), fmax(seconds, 1e-8), network};
    return samples_add(trial->samples, &sample, trial->profile, stress_name(trial->stress.kind),
                       error);
}

/* A stall lands on whichever step is running. So each step gets its median time, and then all are
 * stretched alike to what a whole run took. */
static bool time_steps(double *seconds, Trial *trial, Program *program, Tensor *values,
                       Error *error) {
    size_t count = program->schedule.step_count, runs = 0;
    double *times = POOL_NEW(&trial->pool, double, RUNS *count, error), totals[RUNS] = {};
    for (int warm_up = 0; warm_up < 2; warm_up++)
        if (!times || !program_run(program, values, &(Meter){}, error))
            return false;
    bool is_calm = trial->stress.thread_count == 0;
    double start = clock_seconds(), sum = 0;
    for (; runs < RUNS || (!is_calm && clock_seconds() - start < STRESSED_SECONDS); runs++) {
        double before = clock_seconds();
        Meter meter = {.step_seconds = runs < RUNS ? times + runs * count : nullptr};
        if (!program_run(program, values, &meter, error))
            return false;
        totals[MIN(runs, RUNS - 1)] = clock_seconds() - before;
    }
    double whole = is_calm ? median(totals, RUNS) : (clock_seconds() - start) / (double)runs;
    for (size_t s = 0; s < count; s++) {
        double own[RUNS];
        for (size_t run = 0; run < RUNS; run++)
            own[run] = times[run * count + s];
        sum += seconds[s] = median(own, RUNS);
    }
    for (size_t s = 0; s < count; s++)
        seconds[s] *= whole / sum;
    return true;
}

static bool measure_program(Trial *trial, Program *program, Tensor *values, size_t network,
                            Error *error) {
    const Schedule *schedule = &program->schedule;
    double *seconds = POOL_NEW(&trial->pool, double, schedule->step_count, error);
    size_t *bytes = POOL_NEW(&trial->pool, size_t, program->analysis.graph->node_count, error);
    if (!seconds || !bytes || !time_steps(seconds, trial, program, values, error))
        return false;
    Setting setting = {&program->machine, .weight_bytes = program_weight_bytes(program, bytes)};
    for (size_t s = 0; s < schedule->step_count; s++)
        if (step_takes_time(&schedule->steps[s]) &&
            !add_sample(trial, &schedule->steps[s], &setting, seconds[s], network, error))
            return false;
    return true;
}

static bool measure_network(Trial *trial, Model *model, size_t network, Error *error) {
    const Graph *graph = &model->graph;
    Tensor *values = POOL_NEW(&trial->pool, Tensor, graph->value_count, error);
    Part whole;
    if (!values || !part_trace(&whole, graph, graph->inputs, graph->outputs, &trial->pool, error))
        return false;
    Tensor *input = &values[graph->inputs.ids[0]];
    *input = graph->values[graph->inputs.ids[0]].tensor;
    if (!(input->data = pool_aligned(&trial->pool, tensor_bytes(input), 1, error)))
        return false;
    for (size_t i = 0; i < shape_count(&input->shape); i++)
        ((float *)input->data)[i] = (float)(i % 17) / 8 - 1;
    Program *program = program_compile(model, &whole, values, trial->workers, false, error);
    bool ok = program && measure_program(trial, program, values, network, error);
    program_free(program);
    return ok;
}

static bool measure_picture(Trial *trial, const Model *model, const Buffer *jpeg, size_t network,
                            Error *error) {
    Machine machine = machine_describe(model->kernels, trial->workers);
    Tensor *values = POOL_NEW(&trial->pool, Tensor, model->graph.value_count, error);
    Layer layers[IMAGE_LAYER_COUNT] = {};
    if (!values)
        return false;
    values[model->image_file] = (Tensor){CLEAVE_UINT8, {1, {(int64_t)jpeg->size}}, jpeg->data};
    if (!image_layers_infer(model, values, &machine, layers, &trial->pool, error))
        return false;
    for (Layer *layer = layers; layer < layers + IMAGE_LAYER_COUNT; layer++) {
        Tensor *output = &values[layer->node->outputs.ids[0]];
        output->data = layer->outputs->data =
            pool_aligned(&trial->pool, tensor_bytes(output), 1, error);
        double times[3];
        for (size_t run = 0; run < COUNT_OF(times); run++) {
            double start = clock_seconds();
            if (!output->data || !layer_run_alone(layer, trial->workers, 0, error))
                return false;
            times[run] = clock_seconds() - start;
        }
        if (!add_sample(trial, &(Step){layer, .thread = NONE}, &(Setting){&machine},
                        median(times, COUNT_OF(times)), network, error))
            return false;
    }
    return true;
}

static bool measure(Trial *trial, size_t network, Error *error) {
    const Profile *profile = trial->profile;
    const SystemState *state = &trial->stress.state;
    double macs =
        LONGEST_RUN * profile->hertz * 2 * (double)profile->tiles.lanes * system_share(state, 1);
    Model *model =
        workload_create(network, macs, fmin(MOST_WEIGHT_BYTES, state->memory_free / 16), error);
    bool ok = model && measure_network(trial, model, network, error);
    cleave_model_free(model);
    if (!ok || trial->stress.kind != STRESS_NONE)
        return ok;
    Buffer jpeg = {};
    model = workload_picture(&jpeg, network, error);
    ok = model && measure_picture(trial, model, &jpeg, network, error);
    cleave_model_free(model);
    buffer_free(&jpeg);
    return ok;
}

bool profiler_measure(Samples *samples, const Profile *profile, SystemState calm, Error *error) {
    /* The periods share no factor with each other or with the number of folds. */
    enum { STRESS_PERIOD = 3, STATE_PERIOD = 7 };
    static const StressKind STATES[STATE_PERIOD] = {
        STRESS_HALF_LOAD, STRESS_MEMORY_PRESSURE, STRESS_FULL_LOAD,   STRESS_HALF_LOAD,
        STRESS_SHARE,     STRESS_HALF_LOAD,       STRESS_MEMORY_LIMIT};
    size_t network = samples->next_network, cores = profile->cores;
    StressKind kind =
        network % STRESS_PERIOD == STRESS_PERIOD - 1 ? STATES[network % STATE_PERIOD] : STRESS_NONE;
    size_t threads = network % 2 == 0 || kind == STRESS_SHARE ? 1
                     : network % 4 == 1                       ? cores
                                                              : MAX(cores / 2, MIN(cores, 2));
    Trial trial = {samples, profile, .workers = workers_create((int)threads, error)};
    if (!trial.workers)
        return false;
    double start = clock_seconds();
    bool ok = stress_start(&trial.stress, kind, calm, error) && measure(&trial, network, error);
    stress_stop(&trial.stress);
    workers_free(trial.workers);
    pool_free(&trial.pool);
    samples->elapsed += clock_seconds() - start;
    samples->next_network = network + 1;
    /* A network that the memory cannot hold is one that no user will run here either. */
    return (ok || (error->status == CLEAVE_ERROR_MEMORY && samples->count > 0)) &&
           samples_flush(samples, error);
}
