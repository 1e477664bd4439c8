/* Runs a layer whose shapes are found anew for each request. */
#include "engine/runner_state.h"

static bool check_limits(const Layer *layer, ModelLimits limits, Error *error) {
    double operations = 0;
    return (!limits.bytes || memory_fits(0, layer->working_bytes, limits.bytes, error)) &&
           layer_count_operations(layer, &operations, limits.operations, error);
}

static bool run_alone(Runner *runner, EagerNode *eager, Tensor *values, Pool *pool, Error *error) {
    const Model *model = runner->model;
    IdList outputs = eager->node->outputs;
    Layer layer = {};
    if (!layer_infer(&layer, &model->graph, eager->node, values, nullptr, &runner->machine, pool,
                     error) ||
        !check_limits(&layer, model->limits, error))
        return false;
    for (size_t i = 0; i < outputs.count; i++) {
        Buffer *buffer = &eager->buffers[i * BUFFERS_PER_OUTPUT];
        buffer->size = 0;
        if (!runner_resize(runner, buffer, tensor_bytes(&layer.outputs[i]), error))
            return false;
        layer.outputs[i].data = buffer->data;
    }
    if (!layer_run_alone(&layer, runner->workers, model->limits.bytes, error))
        return eager->op->is_dynamic &&
               FAIL_IN(error, "%s", node_text(&model->graph, eager->node).text);
    for (size_t i = 0; i < outputs.count; i++)
        if (outputs.ids[i] != NONE)
            values[outputs.ids[i]] = layer.outputs[i];
    return true;
}

bool eager_run(Runner *runner, EagerNode *eager, Tensor *values, Meter *meter, Error *error) {
    const Graph *graph = &runner->model->graph;
    IdList inputs = node_own_inputs(eager->node);
    for (size_t i = 0; i < inputs.count; i++)
        if (inputs.ids[i] != NONE && graph->values[inputs.ids[i]].is_weight)
            values[inputs.ids[i]] = graph->values[inputs.ids[i]].tensor;
    if (!eager->op->infer)
        return control_run(runner, eager, values, meter, error) ||
               FAIL_IN(error, "%s", node_text(graph, eager->node).text);
    double start = meter_clock(meter);
    Pool pool = {};
    bool ok = run_alone(runner, eager, values, &pool, error);
    pool_free(&pool);
    *(eager->op->is_eager ? &meter->eager_seconds : &meter->program_seconds) +=
        meter_clock(meter) - start;
    return ok;
}
