#include "engine/program.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"

void program_free(Program *program) {
    if (!program)
        return;
    pool_free(&program->known);
    pool_free(&program->pool);
    free(program);
}

static Program *plan(const Model *model, const Part *part, const Tensor *values, Machine machine,
                     Census *censuses, Error *error) {
    Program *program = memory_aligned(sizeof *program, error);
    if (!program)
        return nullptr;
    *program = (Program){.pool.limit = model->limits.bytes,
                         .known.limit = model->limits.bytes,
                         .machine = machine,
                         .analysis = {&model->graph, part, &program->machine,
                                      machine_describe(model->kernels, nullptr), censuses,
                                      model->is_fixed, model->limits.operations}};
    Analysis *analysis = &program->analysis;
    Schedule *schedule = &program->schedule;
    Pool *pool = &program->pool;
    if (!analysis_run(analysis, values, pool, &program->known, error) ||
        !analysis_merge_patterns(analysis, pool, error) ||
        !schedule_fuse(schedule, analysis, pool, error) ||
        !schedule_use_codes(schedule, analysis, pool, error) ||
        !schedule_choose_layouts(schedule, analysis, error) ||
        !schedule_divide(schedule, analysis, pool, error) ||
        !schedule_lower(schedule, analysis, pool, error) ||
        !schedule_plan_arena(schedule, program->machine.threads, error)) {
        program_free(program);
        return nullptr;
    }

    return program;
}

/* Zeros stand in for the weights that are not here. Their pages are only read, and so take no
 * memory. */
static Program *plan_without_weights(Model *model, const Part *part, const Tensor *values,
                                     Machine machine, Error *error) {
    Value *weights = model->graph.values;
    size_t largest = 1;
    for (size_t i = 0; i < part->weights.count; i++)
        largest = MAX(largest, tensor_bytes(&weights[part->weights.ids[i]].tensor));
    void *zeros = mmap(nullptr, largest, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (zeros == MAP_FAILED) {
        (void)OUT_OF_MEMORY(error);
        return nullptr;
    }
    pthread_mutex_lock(&model->lock);
    for (size_t i = 0; i < part->weights.count; i++)
        if (!weights[part->weights.ids[i]].tensor.data)
            weights[part->weights.ids[i]].tensor.data = zeros;
    Program *program = plan(model, part, values, machine, model->assumed_censuses, error);
    for (size_t i = 0; i < part->weights.count; i++)
        if (weights[part->weights.ids[i]].tensor.data == zeros)
            weights[part->weights.ids[i]].tensor.data = nullptr;
    pthread_mutex_unlock(&model->lock);
    munmap(zeros, largest);
    return program;
}

Program *program_plan(const Model *model, const Part *part, const Tensor *values, Machine machine,
                      Error *error) {
    Model *shared = (Model *)model; /* planning only fills its caches */
    if (model->assumed_censuses)
        return plan_without_weights(shared, part, values, machine, error);
    Program *program = model_lock_weights(shared, part, error)
                           ? plan(model, part, values, machine, model->censuses, error)
                           : nullptr;
    model_unlock_weights(shared);
    return program;
}

static bool bind_slots(Program *program, Model *model, char *arena, Error *error) {
    const Schedule *schedule = &program->schedule;
    for (Slot *slot = schedule->slots; slot < schedule->slots + schedule->slot_count; slot++) {
        void *known = schedule->tensors[slot->value].data;
        if (slot->kind == SLOT_ARENA) {
            slot->data = arena + slot->offset;
        } else if (model->graph.values[slot->value].is_weight &&
                   !schedule->tensors[slot->value].narrow_type) {
            slot->data = known;
            model->is_read_in_place[slot->value] = true;
        } else if (slot->kind == SLOT_KNOWN &&
                   !(slot->data = pool_copy(&program->pool, known, slot->bytes, error))) {
            return false;
        }
    }
    return true;
}

static bool bind_step(Program *program, Step *step, char *arena, Error *error) {
    const Schedule *schedule = &program->schedule;
    void **pointers =
        POOL_NEW(&program->pool, void *, step->inputs.count + step->outputs.count, error);
    if (!pointers)
        return false;
    for (size_t i = 0; i < step->outputs.count; i++)
        if (step->outputs.ids[i] != NONE)
            pointers[i] = schedule->slots[step->outputs.ids[i]].data;
    bool is_strip = step->thread != NONE;
    step->run = (Run){step->layer, (const void **)pointers + step->outputs.count, pointers,
                      .workers = is_strip ? nullptr : program->workers};
    float *own = (float *)(arena + schedule->thread_scratch +
                           (is_strip ? step->thread : 0) * schedule->scratch_stride);
    float *shared = is_strip ? own + layer_thread_floats(step->layer)
                             : (float *)(arena + schedule->shared_scratch);
    run_set_scratch(&step->run, shared, own, schedule->scratch_stride / sizeof(float));
    return true;
}

/* Inside the program 16-bit floats are float32, so those that come in or go out need a copy. */
static void **make_copies(Program *program, IdList ids, const Tensor *as, Error *error) {
    void **copies = POOL_NEW(&program->pool, void *, ids.count, error);
    for (size_t i = 0; copies && i < ids.count; i++)
        if (type_is_narrow(program->analysis.tensors[ids.ids[i]].type) &&
            !(copies[i] = pool_aligned(&program->pool, tensor_bytes(&as[ids.ids[i]]), 1, error)))
            return nullptr;
    return copies;
}

bool program_is_final(const Program *program) {
    const Analysis *analysis = &program->analysis;
    for (size_t i = 0; i < analysis->part->inputs.count; i++) {
        int id = analysis->part->inputs.ids[i];
        if (!shape_is_known(&analysis->graph->values[id].tensor.shape) ||
            analysis->tensors[id].data)
            return false;
    }
    return analysis->left_outputs.count == 0;
}

static bool load(Program *program, Model *model, bool may_spend, Error *error) {
    Schedule *schedule = &program->schedule;
    char *arena = pool_aligned(&program->pool, schedule->arena_bytes, 1, error);
    const Analysis *analysis = &program->analysis;
    if (!arena || !bind_slots(program, model, arena, error) ||
        !(program->widened = make_copies(program, analysis->part->inputs, analysis->held, error)) ||
        !(program->narrowed =
              make_copies(program, analysis->part->outputs, analysis->tensors, error)))
        return false;
    /* So that the first request meets no page faults, and padding holds no slow denormals. */
    memset(arena, 0, schedule->arena_bytes);
    for (size_t s = 0; s < schedule->step_count; s++)
        if (!bind_step(program, &schedule->steps[s], arena, error))
            return false;
    bool spends = may_spend && model->weight_holders == 1 && !model->may_compile_again &&
                  program_is_final(program);
    Spending spending = {spends ? &model->graph : nullptr, model->is_read_in_place};
    return pack_cache_fill(&model->packed, schedule->steps, schedule->step_count, spending,
                           program->workers, error);
}

Program *program_compile(Model *model, const Part *part, const Tensor *values, Workers *workers,
                         bool may_spend, Error *error) {
    Program *program = model_lock_weights(model, part, error)
                           ? plan(model, part, values, machine_describe(model->kernels, workers),
                                  model->censuses, error)
                           : nullptr;
    if (program)
        program->workers = workers;
    bool ok = program && load(program, model, may_spend, error);
    model_unlock_weights(model);
    if (!ok) {
        program_free(program);
        return nullptr;
    }
    pool_free(&program->known);
    return program;
}

bool program_fits(const Program *program, const Tensor *values) {
    IdList inputs = program->analysis.part->inputs;
    for (size_t i = 0; i < inputs.count; i++) {
        const Tensor *had = &program->analysis.tensors[inputs.ids[i]],
                     *has = &values[inputs.ids[i]];
        if (had->type != has->type || !shape_equal(&had->shape, &has->shape) ||
            (had->data && memcmp(had->data, has->data, tensor_bytes(had)) != 0))
            return false;
    }
    return true;
}

/* Writes only what changed, so that other cores keep their copies of these lines. */
static void bind_inputs(const Program *program, Step *step) {
    const void **inputs = (const void **)step->run.inputs;
    for (size_t i = 0; i < step->inputs.count; i++) {
        const void *data = step->inputs.ids[i] == NONE
                               ? nullptr
                               : program->schedule.slots[step->inputs.ids[i]].data;
        if (inputs[i] == data)
            continue;
        inputs[i] = data;
        if (i == step->layer->input_count)
            step->run.residual = data;
    }
}

bool meter_goes_on(const Meter *meter, Error *error) {
    if (meter->deadline > 0 && clock_seconds() > meter->deadline)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "the request ran past the time limit");
    return !meter->is_needless || !*meter->is_needless ||
           FAIL(error, CLEAVE_ERROR_USAGE, "the request was cancelled");
}

static bool run_step(const Program *program, Step *step, const Meter *meter, Error *error) {
    bind_inputs(program, step);
    return meter_goes_on(meter, error) &&
           (run_layer(&step->run, error) ||
            FAIL_IN(error, "%s", node_text(program->analysis.graph, step->layer->node).text));
}

typedef struct {
    const Program *program;
    Range steps;
    Meter meter;
} Batch;

/* Layers that run as strips cannot fail, and the caller sees a cancellation for itself. */
static void run_strips(const void *job, size_t task, size_t) {
    const Batch batch = *(const Batch *)job;
    double *seconds = task == 0 ? batch.meter.step_seconds : nullptr;
    Error unused;
    for (size_t s = batch.steps.begin; s < batch.steps.end; s++) {
        Step *step = &batch.program->schedule.steps[s];
        if (step->thread != (int)task)
            continue;
        double start = seconds ? clock_seconds() : 0;
        (void)run_step(batch.program, step, &batch.meter, &unused);
        if (seconds)
            seconds[s] = clock_seconds() - start;
    }
}

/* Makes the times of a batch's steps add up to the batch's. */
static void share_out_time(double *step_seconds, Range steps, double seconds) {
    double counted = 0;
    for (size_t s = steps.begin; s < steps.end; s++)
        counted += step_seconds[s];
    for (size_t s = steps.begin; s < steps.end; s++)
        step_seconds[s] = counted > 0 ? step_seconds[s] * seconds / counted : seconds;
}

bool program_run(Program *program, Tensor *values, Meter *meter, Error *error) {
    const Part *part = program->analysis.part;
    const Schedule *schedule = &program->schedule;
    const Kernels *kernels = program->machine.kernels;
    for (size_t i = 0; i < part->inputs.count; i++) {
        const Tensor *input = &values[part->inputs.ids[i]];
        schedule->slots[i].data = program->widened[i] ? program->widened[i] : input->data;
        if (program->widened[i])
            kernels->widen(input->data, input->type == CLEAVE_BFLOAT16, program->widened[i],
                           shape_count(&input->shape));
    }
    for (Range steps = {}; steps.end < schedule->step_count;) {
        steps = (Range){steps.end, schedule_batch_end(schedule, steps.end)};
        if (meter->may_pause)
            meter->may_pause(meter);
        double start = meter->step_seconds ? clock_seconds() : 0;
        if (schedule->steps[steps.begin].thread != NONE)
            workers_run(program->workers, run_strips, &(Batch){program, steps, *meter},
                        program->machine.threads);
        else if (!run_step(program, &schedule->steps[steps.begin], meter, error))
            return false;
        if (meter->step_seconds)
            share_out_time(meter->step_seconds, steps, clock_seconds() - start);
    }
    if (!meter_goes_on(meter, error))
        return false;
    for (size_t i = 0; i < part->outputs.count; i++) {
        int id = part->outputs.ids[i];
        values[id] = program->analysis.tensors[id];
        void *result = schedule->slots[schedule->outputs.ids[i]].data;
        values[id].data = program->narrowed[i] ? program->narrowed[i] : result;
        if (program->narrowed[i])
            kernels->narrow(result, values[id].type == CLEAVE_BFLOAT16, program->narrowed[i],
                            shape_count(&values[id].shape));
    }
    return true;
}
