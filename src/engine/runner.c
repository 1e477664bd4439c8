#include "engine/runner.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/recent.h"

struct Runner {
    Model *model;
    Workers *workers;
    Machine machine;
    Pool pool;
    Part whole, planned;
    IdList eager_nodes;
    Buffer *eager_outputs;
    Recent programs;
};

static void free_program(void *program) { program_free(program); }
static bool fits(const void *program, const void *values) { return program_fits(program, values); }

void runner_free(Runner *runner) {
    if (!runner)
        return;
    recent_free(&runner->programs, free_program);
    for (size_t i = 0; runner->eager_outputs && i < runner->eager_nodes.count; i++)
        buffer_free(&runner->eager_outputs[i]);
    pool_free(&runner->pool);
    free(runner);
}

/* The planned part starts from the eager layers' outputs, and from the inputs that it reads. */
static bool separate_eager_nodes(Runner *runner, Error *error) {
    const Graph *graph = &runner->model->graph;
    const Part *whole = &runner->whole;
    Pool *pool = &runner->pool;
    bool *is_early = POOL_NEW(pool, bool, graph->value_count, error);
    bool *is_read = POOL_NEW(pool, bool, graph->value_count, error);
    IdList inputs, outputs;
    if (!is_early || !is_read || !id_list_create(&inputs, graph->value_count, pool, error) ||
        !id_list_create(&outputs, whole->outputs.count, pool, error) ||
        !id_list_create(&runner->eager_nodes, whole->nodes.count, pool, error))
        return false;
    id_list_mark(whole->inputs, is_early);
    for (size_t i = 0; i < whole->nodes.count; i++) {
        const Node *node = &graph->nodes[whole->nodes.ids[i]];
        if (!operator_find(node)->is_eager) {
            id_list_mark(node->inputs, is_read);
            continue;
        }
        if (node->inputs.count != 1 || node->outputs.count != 1 ||
            !id_list_any(node->inputs, is_early))
            return UNSUPPORTED(error, "%s must come before all other kinds of layers",
                               node_text(graph, node).text);
        runner->eager_nodes.ids[runner->eager_nodes.count++] = whole->nodes.ids[i];
        id_list_mark(node->outputs, is_early);
    }
    for (size_t i = 0; i < whole->outputs.count; i++) {
        int id = whole->outputs.ids[i];
        if (!is_early[id] || id_list_index(whole->inputs, id) != NONE)
            outputs.ids[outputs.count++] = id;
    }
    id_list_mark(outputs, is_read);
    for (size_t v = 0; v < graph->value_count; v++)
        if (is_early[v] && is_read[v])
            inputs.ids[inputs.count++] = (int)v;
    runner->eager_outputs = POOL_NEW(pool, Buffer, runner->eager_nodes.count, error);
    return runner->eager_outputs &&
           part_trace(&runner->planned, graph, inputs, outputs, pool, error);
}

Runner *runner_create(Model *model, Workers *workers, IdList inputs, IdList outputs, Error *error) {
    Runner *runner = memory_aligned(sizeof *runner, error);
    if (!runner)
        return NULL;
    *runner = (Runner){model, workers, machine_describe(model->kernels, workers)};
    if (part_trace(&runner->whole, &model->graph, inputs, outputs, &runner->pool, error) &&
        separate_eager_nodes(runner, error))
        return runner;
    runner_free(runner);
    return NULL;
}

const Part *runner_part(const Runner *runner) { return &runner->whole; }

bool runner_has_program(const Runner *runner) { return runner->programs.items[0] != NULL; }

size_t runner_bytes(const Runner *runner) {
    size_t bytes = runner->pool.bytes;
    for (size_t i = 0; i < runner->eager_nodes.count; i++)
        bytes += runner->eager_outputs[i].capacity;
    for (size_t i = 0; i < RECENT_CAPACITY && runner->programs.items[i]; i++)
        bytes += ((const Program *)runner->programs.items[i])->pool.bytes;
    return bytes;
}

/* Programs for other shapes give way before a limited model outgrows its limit. */
static bool make_room(Runner *runner, size_t bytes, Error *error) {
    size_t limit = runner->model->limits.bytes;
    if (limit > 0 && add_sizes(runner_bytes(runner), bytes) > limit)
        recent_free(&runner->programs, free_program);
    return memory_fits(runner_bytes(runner), bytes, limit, error);
}

bool runner_is_final(const Runner *runner) {
    const Program *program = runner->programs.items[0];
    for (size_t i = 0; program && i < runner->planned.inputs.count; i++) {
        int id = runner->planned.inputs.ids[i];
        if (!shape_is_known(&runner->model->graph.values[id].tensor.shape) ||
            program->analysis.tensors[id].data)
            return false;
    }
    return program != NULL;
}

static double meter_clock(const Meter *meter) {
    return seconds_on(meter->times_cpu ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC);
}

static bool run_eager(Runner *runner, size_t index, Tensor *values, Meter *meter, Error *error) {
    const Graph *graph = &runner->model->graph;
    int n = runner->eager_nodes.ids[index], output = graph->nodes[n].outputs.ids[0];
    Buffer *buffer = &runner->eager_outputs[index];
    double start = meter_clock(meter);
    Pool pool = {0};
    Layer layer = {0};
    buffer->size = 0;
    bool ok = layer_infer(&layer, graph, &graph->nodes[n], values, NULL, &runner->machine, &pool,
                          error) &&
              (!runner->model->limits.bytes ||
               memory_fits(0, layer.working_bytes, runner->model->limits.bytes, error)) &&
              (tensor_bytes(layer.outputs) <= buffer->capacity ||
               make_room(runner, tensor_bytes(layer.outputs), error)) &&
              buffer_resize(buffer, tensor_bytes(layer.outputs), error);
    if (ok) {
        values[output].data = layer.outputs->data = buffer->data;
        ok = layer_run_alone(&layer, runner->workers, error);
    }
    pool_free(&pool);
    meter->eager_seconds += meter_clock(meter) - start;
    return ok;
}

static Program *find_program(Runner *runner, const Tensor *values, Meter *meter, Error *error) {
    Program *program = recent_find(&runner->programs, fits, values);
    if (program)
        return program;
    double start = clock_seconds();
    program = make_room(runner, 0, error)
                  ? program_compile(runner->model, &runner->planned, values, runner->workers, error)
                  : NULL;
    if (program)
        recent_add(&runner->programs, program, free_program);
    double spent = clock_seconds() - start;
    meter->setup_seconds += spent;
    meter->deadline += meter->deadline > 0 ? spent : 0;
    return program;
}

bool runner_run(Runner *runner, Tensor *values, Meter *meter, Error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < runner->eager_nodes.count; i++)
        ok = meter_goes_on(meter, error) && run_eager(runner, i, values, meter, error);
    if (ok && runner->planned.outputs.count > 0) {
        Program *program = find_program(runner, values, meter, error);
        double start = meter_clock(meter);
        ok = program && program_run(program, values, meter, error);
        meter->program_seconds += meter_clock(meter) - start;
    }

    return ok;
}
