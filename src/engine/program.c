#include "engine/program.h"

#include <stdlib.h>

#include "base/clock.h"

void program_free(Program *program) {
    if (!program)
        return;
    pool_free(&program->known);
    pool_free(&program->pool);
    free(program);
}

Program *program_plan(const Model *model, const Part *part, const Tensor *values,
                      const Workers *workers, Error *error) {
    Program *program = memory_aligned(sizeof *program, error);
    if (!program)
        return NULL;
    *program = (Program){.machine = machine_describe(model->kernels, workers),
                         .analysis = {&model->graph, part, &program->machine}};
    Analysis *analysis = &program->analysis;
    Schedule *schedule = &program->schedule;
    Pool *pool = &program->pool;
    if (!analysis_run(analysis, values, pool, &program->known, error) ||
        !schedule_fuse(schedule, analysis, pool, error) ||
        !schedule_choose_layouts(schedule, analysis, error) ||
        !schedule_lower(schedule, analysis, pool, error) || !schedule_plan_arena(schedule, error)) {
        program_free(program);
        return NULL;
    }
    for (size_t s = 0; s < schedule->step_count; s++)
        program->scratch_floats =
            MAX(program->scratch_floats, layer_scratch_floats(schedule->steps[s].layer));
    return program;
}

static bool bind_slots(Program *program, Model *model, char *arena, Error *error) {
    const Schedule *schedule = &program->schedule;
    for (Slot *slot = schedule->slots; slot < schedule->slots + schedule->slot_count; slot++) {
        void *known = program->analysis.tensors[slot->value].data;
        if (slot->kind == SLOT_ARENA) {
            slot->data = arena + slot->offset;
        } else if (model->graph.values[slot->value].is_weight) {
            slot->data = known;
            model->is_read_in_place[slot->value] = true;
        } else if (slot->kind == SLOT_KNOWN &&
                   !(slot->data = pool_copy(&program->pool, known, slot->bytes, error))) {
            return false;
        }
    }
    return true;
}

static bool bind_step(Program *program, Step *step, float *scratch, Workers *workers,
                      Error *error) {
    void **pointers =
        POOL_NEW(&program->pool, void *, step->inputs.count + step->outputs.count, error);
    if (!pointers)
        return false;
    for (size_t i = 0; i < step->outputs.count; i++)
        if (step->outputs.ids[i] != NONE)
            pointers[i] = program->schedule.slots[step->outputs.ids[i]].data;
    step->run = (Run){step->layer, (const void **)pointers + step->outputs.count, pointers,
                      .workers = workers};
    run_set_scratch(&step->run, scratch);
    return true;
}

static bool load(Program *program, Model *model, Workers *workers, Error *error) {
    Schedule *schedule = &program->schedule;
    size_t margin = PLANE_MARGIN * sizeof(float);
    size_t bytes = add_sizes(add_sizes(schedule->arena_bytes, 2 * margin),
                             multiply_sizes(program->scratch_floats, sizeof(float)));
    char *memory = pool_aligned(&program->pool, bytes, 1, error);
    if (!memory || !bind_slots(program, model, memory + margin, error))
        return false;
    /* So that the first request meets no page faults, and padding holds no slow denormals. */
    memset(memory, 0, bytes);
    float *scratch = (float *)(memory + 2 * margin + schedule->arena_bytes);
    for (size_t s = 0; s < schedule->step_count; s++)
        if (!bind_step(program, &schedule->steps[s], scratch, workers, error))
            return false;
    return pack_cache_fill(&model->packed, schedule->steps, schedule->step_count, workers, error);
}

Program *program_compile(Model *model, const Part *part, const Tensor *values, Workers *workers,
                         Error *error) {
    Program *program = model_lock_weights(model, part, error)
                           ? program_plan(model, part, values, workers, error)
                           : NULL;
    bool ok = program && load(program, model, workers, error);
    model_unlock_weights(model);
    if (!ok) {
        program_free(program);
        return NULL;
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

static bool run_step(const Program *program, Step *step, Error *error) {
    const void **inputs = (const void **)step->run.inputs;
    for (size_t i = 0; i < step->inputs.count; i++)
        if (step->inputs.ids[i] != NONE)
            inputs[i] = program->schedule.slots[step->inputs.ids[i]].data;
    if (step->layer->epilogue.has_residual)
        step->run.residual = inputs[step->layer->input_count];
    return run_layer(&step->run, error) ||
           FAIL_IN(error, "%s", node_text(program->analysis.graph, step->layer->node).text);
}

bool program_run(Program *program, Tensor *values, Meter *meter, Error *error) {
    const Analysis *analysis = &program->analysis;
    const Part *part = analysis->part;
    const Schedule *schedule = &program->schedule;
    for (size_t i = 0; i < part->inputs.count; i++)
        schedule->slots[i].data = values[part->inputs.ids[i]].data;
    for (Step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++) {
        double start = meter->node_seconds ? clock_seconds() : 0;
        if (!run_step(program, step, error))
            return false;
        if (meter->node_seconds && step->node != NONE)
            meter->node_seconds[step->node] += clock_seconds() - start;
    }
    for (size_t i = 0; i < part->outputs.count; i++) {
        int id = part->outputs.ids[i];
        values[id] = analysis->tensors[id];
        values[id].data = schedule->slots[schedule->outputs.ids[i]].data;
    }
    for (size_t v = 0; meter->value_bytes && v < analysis->graph->value_count; v++)
        if (analysis->tensors[v].type != CLEAVE_UNDEFINED)
            meter->value_bytes[v] = tensor_bytes(&analysis->tensors[v]);
    return true;
}
