#include "engine/layer.h"

#include <unistd.h>

enum { LINE_FLOATS = CACHE_LINE / sizeof(float) };

/* Arm systems report no cache sizes, so the least is that of a small Cortex core. */
Machine machine_describe(const Kernels *kernels, const Workers *workers) {
    long l1 = sysconf(_SC_LEVEL1_DCACHE_SIZE), l2 = sysconf(_SC_LEVEL2_CACHE_SIZE);
    return (Machine){kernels, workers_count(workers), (size_t)CLAMP(l1, 32 << 10, 128 << 10),
                     (size_t)CLAMP(l2, 256 << 10, 2 << 20)};
}

static bool bind_inputs(Layer *layer, const Graph *graph, const Tensor *tensors, Error *error) {
    const Operator *op = layer->op;
    IdList inputs = layer->node->inputs;
    for (size_t i = 0; i < MAX(inputs.count, op->required_inputs); i++) {
        int id = id_list_at(inputs, i);
        if (id == NONE && (i < op->required_inputs || op->optional_inputs == SIZE_MAX))
            return INVALID(error, "its input %zu is missing", i);
        if (id == NONE)
            continue;
        const char *name = graph->values[id].name;
        if (tensors[id].type == CLEAVE_UNDEFINED)
            return UNSUPPORTED(error, "reads '%s', an output that Cleave does not compute", name);
        if (input_is_in(op->shape_inputs, i) && !tensors[id].data)
            return UNSUPPORTED(error, "needs '%s' before the model runs", name);
        layer->inputs[i] = &tensors[id];
    }
    return operator_check_type(layer->node, layer->inputs[0]->type, error);
}

static void choose_operator(Layer *layer, const bool *is_constant) {
    const Operator *op = layer->op;
    if (op->general && !(op->fits ? op->fits(layer) : layer->inputs[0]->type == CLEAVE_FLOAT32))
        layer->op = op->general;
    for (size_t i = 0; i < layer->input_count; i++)
        if (layer->inputs[i] && input_is_in(layer->op->packed_inputs, i) &&
            !(is_constant && is_constant[layer->node->inputs.ids[i]]))
            layer->has_constant_weights = false;
}

bool layer_infer_as(Layer *layer, const Operator *op, const Graph *graph, const Node *node,
                    Tensor *tensors, const bool *is_constant, const Machine *machine, Pool *pool,
                    Error *error) {
    *layer =
        (Layer){.op = op,
                .node = node,
                .variant = op->variant,
                .machine = machine,
                .opset = graph->opset,
                .inputs = POOL_NEW(pool, const Tensor *, node->inputs.count, error),
                .input_count = node->inputs.count,
                .has_constant_weights = true,
                .census = layer->census,
                .outputs = POOL_NEW(pool, Tensor, MAX(node->outputs.count, FEWEST_OUTPUTS), error)};
    bool ok = layer->inputs && layer->outputs && bind_inputs(layer, graph, tensors, error);
    if (ok)
        choose_operator(layer, is_constant);
    ok = ok && (layer->state = pool_array(pool, 1, layer->op->state_size, error)) &&
         layer->op->infer(layer, error);
    for (size_t i = 0; ok && i < node->outputs.count; i++) {
        ok = shape_check(&layer->outputs[i].shape, error);
        if (node->outputs.ids[i] != NONE)
            tensors[node->outputs.ids[i]] = layer->outputs[i];
    }
    return ok || FAIL_IN(error, "%s", node_text(graph, node).text);
}

bool layer_infer(Layer *layer, const Graph *graph, const Node *node, Tensor *tensors,
                 const bool *is_constant, const Machine *machine, Pool *pool, Error *error) {
    return layer_infer_as(layer, operator_find(node), graph, node, tensors, is_constant, machine,
                          pool, error);
}

bool layer_count_operations(const Layer *layer, double *total, double most, Error *error) {
    enum { MACS_PER_OPERATION = 16 };
    *total += layer->macs / MACS_PER_OPERATION + layer->window_reads +
              (double)shape_count(&layer->outputs->shape);
    return most == 0 || *total <= most ||
           FAIL(error, CLEAVE_ERROR_LIMIT,
                "it takes more than the %.3g operations that fit the time limit", most);
}

bool layer_is_empty(const Layer *layer) {
    for (size_t i = 0; i < (layer->node ? layer->node->outputs.count : 1); i++)
        if (tensor_bytes(&layer->outputs[i]) > 0)
            return false;
    return true;
}

static size_t whole_lines(size_t floats) {
    return round_up(MIN(floats, MEMORY_LIMIT), LINE_FLOATS);
}

static bool packs_late(const Layer *layer) {
    return layer->packing.pack && !layer->has_constant_weights;
}

size_t layer_thread_floats(const Layer *layer) { return whole_lines(layer->thread_floats); }

size_t layer_shared_floats(const Layer *layer) {
    size_t packed = packs_late(layer) ? layer->packing.bytes / sizeof(float) + 1 : 0;
    return whole_lines(layer->shared_floats) + whole_lines(packed);
}

void run_set_scratch(Run *run, float *shared, float *first_thread, size_t thread_stride) {
    run->shared_scratch = shared;
    run->thread_scratch = first_thread;
    run->thread_stride = thread_stride;
    if (packs_late(run->layer))
        run->packed = shared + whole_lines(run->layer->shared_floats);
}

bool run_layer(const Run *run, Error *error) {
    const Layer *layer = run->layer;
    if (packs_late(layer))
        layer->packing.pack(layer, run->inputs, (void *)run->packed);
    return layer->op->run(run, error);
}

bool run_prepare_alone(Run *run, Layer *layer, Workers *workers, Pool *pool, Error *error) {
    layer->has_constant_weights = false;
    if (layer->op->prepare)
        layer->op->prepare(layer);
    const void **inputs = POOL_NEW(pool, const void *, layer->input_count, error);
    void **outputs = POOL_NEW(pool, void *, layer->node->outputs.count, error);
    size_t stride = layer_thread_floats(layer);
    float *shared = pool_aligned(pool, layer_shared_floats(layer), sizeof(float), error);
    float *each = pool_aligned(pool, stride, workers_count(workers) * sizeof(float), error);
    if (!inputs || !outputs || !shared || !each)
        return false;
    for (size_t i = 0; i < layer->input_count; i++)
        inputs[i] = layer->inputs[i] ? layer->inputs[i]->data : nullptr;
    for (size_t i = 0; i < layer->node->outputs.count; i++)
        outputs[i] = layer->outputs[i].data;
    *run = (Run){layer, inputs, outputs, .workers = workers};
    run_set_scratch(run, shared, each, stride);
    return true;
}

bool layer_run_alone(Layer *layer, Workers *workers, size_t memory_limit, Error *error) {
    if (layer_is_empty(layer))
        return true;
    if (layer->is_view) {
        memcpy(layer->outputs->data, layer->inputs[0]->data, tensor_bytes(layer->outputs));
        return true;
    }
    Pool pool = {.limit = memory_limit};
    Run run;
    bool ok = run_prepare_alone(&run, layer, workers, &pool, error) && run_layer(&run, error);
    pool_free(&pool);
    return ok;
}
