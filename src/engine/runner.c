#include <stdlib.h>

#include "engine/runner_state.h"

enum { MAX_STAGES = 1000 };

static void free_program(void *program) { program_free(program); }
static bool fits(const void *program, const void *values) { return program_fits(program, values); }

void runner_free(Runner *runner) {
    while (runner) {
        Runner *next = runner->next;
        recent_free(&runner->programs, free_program);
        for (size_t e = 0; e < runner->eager_count; e++) {
            const EagerNode *eager = &runner->eager_nodes[e];
            for (size_t i = 0; i < eager->buffer_count; i++)
                buffer_free(&eager->buffers[i]);
            for (size_t i = 0; i < COUNT_OF(eager->bodies); i++)
                runner_free(eager->bodies[i]);
        }
        pool_free(&runner->pool);
        free(runner);
        runner = next;
    }
}

/* A subgraph computes for itself what follows from the weights alone. */
static bool can_run_early(const Model *model, const Node *node, const bool *is_early) {
    const Operator *op = operator_find(node);
    bool can = op->is_eager || op->is_dynamic;
    for (size_t i = 0; can && i < node->inputs.count; i++) {
        int id = node->inputs.ids[i];
        can = id == NONE || is_early[id] || model->graph.values[id].is_weight ||
              (i >= node_own_inputs(node).count && model->is_fixed[id]);
    }
    return can;
}

static bool add_eager_node(Runner *runner, const Node *node, Error *error) {
    size_t inputs = node_own_inputs(node).count;
    size_t count = BUFFERS_PER_OUTPUT * MAX(node->outputs.count, inputs) + inputs;
    Buffer *buffers = POOL_NEW(&runner->pool, Buffer, count, error);
    if (buffers)
        runner->eager_nodes[runner->eager_count++] =
            (EagerNode){node, operator_find(node), buffers, count};
    return buffers != nullptr;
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
        !id_list_create(&runner->early, graph->value_count, pool, error) ||
        !id_list_create(&outputs, whole->outputs.count, pool, error) ||
        !(runner->eager_nodes = POOL_NEW(pool, EagerNode, whole->nodes.count, error)))
        return false;
    id_list_mark(whole->inputs, is_early);
    for (size_t i = 0; i < whole->nodes.count; i++) {
        const Node *node = &graph->nodes[whole->nodes.ids[i]];
        if (!can_run_early(runner->model, node, is_early))
            id_list_mark(node->inputs, is_read);
        else if (add_eager_node(runner, node, error))
            id_list_mark(node->outputs, is_early);
        else
            return false;
    }
    for (size_t i = 0; i < whole->outputs.count; i++) {
        int id = whole->outputs.ids[i];
        if (!is_early[id] || id_list_index(whole->inputs, id) != NONE)
            outputs.ids[outputs.count++] = id;
    }
    id_list_mark(outputs, is_read);
    for (size_t v = 0; v < graph->value_count; v++) {
        if (is_early[v])
            id_list_tally(&runner->early, (int)v);
        if (is_early[v] && is_read[v])
            id_list_tally(&inputs, (int)v);
    }
    return part_trace(&runner->planned, graph, inputs, outputs, pool, error);
}

static Runner *create(Runner start, IdList inputs, IdList outputs, Error *error) {
    Runner *runner = memory_aligned(sizeof *runner, error);
    if (!runner)
        return nullptr;
    *runner = start;
    runner->root = start.root ? start.root : runner;
    if (part_trace(&runner->whole, &start.model->graph, inputs, outputs, &runner->pool, error) &&
        separate_eager_nodes(runner, error))
        return runner;
    runner_free(runner);
    return nullptr;
}

Runner *runner_create(Model *model, Workers *workers, IdList inputs, IdList outputs, Error *error) {
    return create((Runner){model, workers, machine_describe(model->kernels, workers)}, inputs,
                  outputs, error);
}

Runner *runner_create_within(const Runner *outer, IdList inputs, IdList outputs, Error *error) {
    Runner start = {outer->model, outer->workers, outer->machine, outer->root};
    return memory_fits(runner_bytes(outer->root), 0, outer->model->limits.bytes, error)
               ? create(start, inputs, outputs, error)
               : nullptr;
}

void runner_allow_spending(Runner *runner) { runner->may_spend_weights = runner->eager_count == 0; }

const Part *runner_part(const Runner *runner) { return &runner->whole; }

bool runner_has_program(const Runner *runner) { return runner->programs.items[0] != nullptr; }

size_t runner_bytes(const Runner *runner) {
    size_t bytes = 0;
    for (; runner; runner = runner->next) {
        bytes += runner->pool.bytes;
        for (size_t e = 0; e < runner->eager_count; e++) {
            const EagerNode *eager = &runner->eager_nodes[e];
            for (size_t i = 0; i < eager->buffer_count; i++)
                bytes += eager->buffers[i].capacity;
            for (size_t i = 0; i < COUNT_OF(eager->bodies); i++)
                bytes += runner_bytes(eager->bodies[i]);
        }
        for (size_t i = 0; i < RECENT_CAPACITY && runner->programs.items[i]; i++)
            bytes += ((const Program *)runner->programs.items[i])->pool.bytes;
    }
    return bytes;
}

/* Programs for other shapes give way before a limited model outgrows its limit. Those of a stage
 * that has yet to run hold no results. */
static bool make_room(Runner *runner, size_t bytes, Error *error) {
    size_t limit = runner->model->limits.bytes;
    if (limit > 0 && add_sizes(runner_bytes(runner->root), bytes) > limit)
        for (Runner *stage = runner; stage; stage = stage->next)
            recent_free(&stage->programs, free_program);
    return memory_fits(runner_bytes(runner->root), bytes, limit, error);
}

bool runner_resize(Runner *runner, Buffer *buffer, size_t size, Error *error) {
    return (size <= buffer->capacity || make_room(runner, size, error)) &&
           buffer_resize(buffer, size, error);
}

bool runner_is_final(const Runner *runner) {
    const Program *program = runner->programs.items[0];
    for (size_t e = 0; e < runner->eager_count; e++)
        if (runner->eager_nodes[e].op->is_dynamic)
            return false;
    return program && program_is_final(program);
}

static bool hold_eager_weights(Runner *runner, Error *error) {
    Model *model = runner->model;
    bool ok = true;
    for (size_t e = 0; ok && e < runner->eager_count; e++) {
        IdList inputs = node_own_inputs(runner->eager_nodes[e].node);
        for (int *id = inputs.ids; ok && id < inputs.ids + inputs.count; id++) {
            if (*id == NONE || !model->graph.values[*id].is_weight)
                continue;
            ok = model_lock_weights(model, &(Part){.weights = {id, 1}}, error);
            model->is_read_in_place[*id] |= ok;
            model_unlock_weights(model);
        }
    }
    return runner->holds_eager_weights = ok;
}

static Program *find_program(Runner *runner, const Tensor *values, Meter *meter, Error *error) {
    Program *program = recent_find(&runner->programs, fits, values);
    if (program)
        return program;
    double start = clock_seconds();
    program = make_room(runner, 0, error)
                  ? program_compile(runner->model, &runner->planned, values, runner->workers,
                                    runner->may_spend_weights, error)
                  : nullptr;
    if (program)
        recent_add(&runner->programs, program, free_program);
    double spent = clock_seconds() - start;
    meter->setup_seconds += spent;
    /* Stages and subgraphs could ask for one program after another, and so for any time. */
    meter->deadline += meter->deadline > 0 && runner == runner->root ? spent : 0;
    return program;
}

/* Programs for other shapes nearly always leave the same work, so there is one next stage. */
static bool find_next_stage(Runner *runner, const Analysis *analysis, Error *error) {
    IdList left = analysis->left_outputs;
    size_t early = runner->early.count;
    const Part *had = runner->next ? &runner->next->whole : nullptr;
    if (had && id_list_equal(had->outputs, left) &&
        id_list_equal((IdList){had->inputs.ids + early, had->inputs.count - early},
                      analysis->passed_on))
        return true;
    runner_free(runner->next);
    runner->next = nullptr;
    if (runner->stage + 1 >= MAX_STAGES)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "shapes depend on data more than %d times in a row",
                    MAX_STAGES);
    /* The list has room for every value. */
    memcpy(runner->early.ids + early, analysis->passed_on.ids,
           analysis->passed_on.count * sizeof(int));
    runner->next = runner_create_within(
        runner, (IdList){runner->early.ids, early + analysis->passed_on.count}, left, error);
    if (runner->next)
        runner->next->stage = runner->stage + 1;
    return runner->next != nullptr;
}

static bool run_stage(Runner *runner, Runner **next, Tensor *values, Meter *meter, Error *error) {
    *next = nullptr;
    bool ok = runner->holds_eager_weights || hold_eager_weights(runner, error);
    for (size_t e = 0; ok && e < runner->eager_count; e++)
        ok = meter_goes_on(meter, error) &&
             eager_run(runner, &runner->eager_nodes[e], values, meter, error);
    if (!ok || runner->planned.outputs.count == 0)
        return ok;
    if (meter->previews && !meter->previews(meter, &runner->planned, values, error))
        return false;
    Program *program = find_program(runner, values, meter, error);
    double start = meter_clock(meter);
    ok = program && program_run(program, values, meter, error);
    meter->program_seconds += meter_clock(meter) - start;
    if (!ok || program->analysis.left_outputs.count == 0)
        return ok;
    ok = find_next_stage(runner, &program->analysis, error);
    *next = runner->next;
    return ok;
}

bool runner_run(Runner *runner, Tensor *values, Meter *meter, Error *error) {
    bool ok = true;
    while (ok && runner)
        ok = run_stage(runner, &runner, values, meter, error);
    return ok;
}
