#include "engine/model.h"

#include <malloc.h>
#include <stdlib.h>

#include "base/file.h"
#include "engine/support.h"
#include "graph/onnx_read.h"

enum { BYTES_WORTH_RETURNING = 1 << 20 };

static Model *model_create(Error *error) {
    const Kernels *kernels = kernels_select(error);
    Model *model = kernels ? memory_aligned(sizeof *model, error) : nullptr;
    if (model)
        *model = (Model){.kernels = kernels,
                         .image_file = NONE,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .holders = 1,
                         .weight_holders = 1};
    return model;
}

static bool find_fixed_values(Model *model, Error *error) {
    Graph *graph = &model->graph;
    if (!(model->is_fixed = POOL_NEW(&graph->pool, bool, graph->value_count, error)))
        return false;
    for (size_t v = 0; v < graph->value_count; v++)
        model->is_fixed[v] = graph->values[v].is_weight;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        bool is_fixed = operator_can_fold(operator_find(node));
        for (size_t i = 0; i < node->inputs.count; i++)
            is_fixed &= node->inputs.ids[i] == NONE || model->is_fixed[node->inputs.ids[i]];
        if (is_fixed)
            id_list_mark(node->outputs, model->is_fixed);
    }
    return true;
}

static Model *model_finish(Model *model, bool ok, Error *error) {
    Graph *graph = &model->graph;
    model->packed.node_count = graph->node_count;
    if (ok && find_fixed_values(model, error) &&
        (model->censuses = POOL_NEW(&graph->pool, Census, graph->node_count, error)) &&
        (model->is_read_in_place = POOL_NEW(&graph->pool, bool, graph->value_count, error)))
        return model;
    model_release(model);
    return nullptr;
}

static bool read_recipe(Model *model, const char *overrides, Error *error) {
    const char *stored = graph_property(&model->graph, RECIPE_KEY);
    if (!stored && !overrides)
        return FAIL(error, CLEAVE_ERROR_USAGE,
                    "the model does not say how to turn an image into its input: give --recipe "
                    "imagenet, or --resize, --crop, --mean, --std and --bgr");
    if (stored && !recipe_read(&model->recipe, stored, error))
        return FAIL_IN(error, "the model's image recipe");
    if ((!overrides || recipe_read(&model->recipe, overrides, error)) &&
        recipe_fit(&model->recipe, &model->graph, error))
        return true;
    error->status = overrides ? CLEAVE_ERROR_USAGE : error->status;
    return FAIL_IN(error, "the image recipe");
}

/* A recipe that nobody asked for matters only once an image comes. */
static bool add_image_layers(Model *model, const char *overrides, Error *error) {
    if (read_recipe(model, overrides, overrides ? error : &model->recipe_problem))
        return recipe_add_layers(&model->recipe, &model->graph, &model->image_file, error);
    return !overrides;
}

bool model_set_labels(Model *model, const char *text, Error *error) {
    size_t lines = 1;
    for (const char *at = text; (at = strchr(at, '\n')); at++)
        lines++;
    char *rest = pool_text(&model->graph.pool, text, error);
    const char **labels = POOL_NEW(&model->graph.pool, const char *, lines, error);
    if (!rest || !labels)
        return false;
    model->labels = labels;
    model->label_count = 0;
    for (size_t i = 0; i < lines; i++) {
        char *label = strsep(&rest, "\n");
        label[strcspn(label, "\r")] = 0;
        text_make_printable(label);
        labels[i] = label;
        model->label_count = *label ? i + 1 : model->label_count;
    }
    return true;
}

static bool read_metadata(Model *model, const char *recipe, Error *error) {
    const char *labels = graph_property(&model->graph, LABELS_KEY);
    return add_image_layers(model, recipe, error) &&
           (!labels || model_set_labels(model, labels, error));
}

cleave_model *cleave_model_load(const char *path, const char *recipe, cleave_error *error) {
    Model *model = model_create(error);
    if (!model)
        return nullptr;
    text_append(model->name.text, sizeof model->name, "%s", path_name(path));
    bool ok = onnx_read(&model->graph, path, error) &&
              (support_check(&model->graph, error) || FAIL_IN(error, "%s", path)) &&
              read_metadata(model, recipe, error);
    return model_finish(model, ok, error);
}

Model *model_parse(Span bytes, const char *recipe, WeightSource source, ModelLimits limits,
                   Error *error) {
    Model *model = model_create(error);
    if (!model) {
        if (source.free)
            source.free(source.state);
        return nullptr;
    }
    model->source = source;
    model->limits = limits;
    model->graph.pool.limit = model->packed.pool.limit = limits.bytes;
    bool ok = onnx_parse(&model->graph, bytes.data, bytes.size, error) &&
              support_check(&model->graph, error) && read_metadata(model, recipe, error);
    return model_finish(model, ok, error);
}

Model *model_adopt(Graph *graph, Error *error) {
    Model *model = model_create(error);
    if (!model) {
        graph_free(graph);
        return nullptr;
    }
    model->graph = *graph;
    return model_finish(model, true, error);
}

IdList model_first_inputs(const Model *model) {
    return model->image_file == NONE ? model->graph.inputs : (IdList){(int *)&model->image_file, 1};
}

void model_hold(Model *model) {
    pthread_mutex_lock(&model->lock);
    model->holders++;
    model->weight_holders++;
    pthread_mutex_unlock(&model->lock);
}

static size_t loaded_bytes(const Graph *graph) {
    size_t bytes = 0;
    for (const Value *value = graph->values; value < graph->values + graph->value_count; value++)
        bytes = add_sizes(bytes, value->tensor.data ? tensor_bytes(&value->tensor) : 0);
    return bytes;
}

size_t model_weight_bytes(Model *model) {
    pthread_mutex_lock(&model->lock);
    size_t bytes = loaded_bytes(&model->graph) + model->packed.pool.bytes + model->stash.pool.bytes;
    pthread_mutex_unlock(&model->lock);
    return bytes;
}

bool model_lock_weights(Model *model, const Part *part, Error *error) {
    pthread_mutex_lock(&model->lock);
    if (!stash_restore(&model->stash, &model->graph, error))
        return false;
    if (!model->source.fetch)
        return true;
    const Value *values = model->graph.values;
    size_t bytes = loaded_bytes(&model->graph);
    for (size_t i = 0; i < part->weights.count; i++) {
        const Tensor *weight = &values[part->weights.ids[i]].tensor;
        bytes = add_sizes(bytes, weight->data ? 0 : tensor_bytes(weight));
    }
    bool ok = memory_fits(0, bytes, model->limits.bytes, error);
    for (size_t i = 0; ok && i < part->weights.count; i++) {
        Value *weight = &model->graph.values[part->weights.ids[i]];
        ok = weight->tensor.data || model->source.fetch(model->source.state, weight, error);
    }
    return ok;
}

/* Drops each weight that can be fetched again, or that nobody will pack again. */
void model_unlock_weights(Model *model) {
    for (size_t v = 0; v < model->graph.value_count; v++) {
        Value *value = &model->graph.values[v];
        if (!model->is_read_in_place[v] &&
            ((model->weight_holders == 0 && !model->may_compile_again) ||
             (model->source.fetch && value->location))) {
            free(value->tensor.data);
            value->tensor.data = nullptr;
        }
    }
    pthread_mutex_unlock(&model->lock);
}

/* Freed blocks that lie below one in use would otherwise stay with the process. */
static void return_free_memory(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static void end_weight_hold(Model *model, bool may_compile_again) {
    pthread_mutex_lock(&model->lock);
    model->may_compile_again |= may_compile_again;
    /* Some weights may have been freed already, as they were packed. */
    size_t bytes = 0;
    for (size_t v = 0; v < model->graph.value_count; v++)
        if (model->graph.values[v].is_weight)
            bytes = add_sizes(bytes, tensor_bytes(&model->graph.values[v].tensor));
    bool should_trim = --model->weight_holders == 0 && bytes >= BYTES_WORTH_RETURNING;
    if (model->weight_holders == 0 && model->may_compile_again && !model->has_stashed) {
        stash_fill(&model->stash, &model->graph, model->is_read_in_place);
        model->has_stashed = true;
    }
    model_unlock_weights(model);
    if (should_trim)
        return_free_memory();
}

void model_release_weights(Model *model) { end_weight_hold(model, false); }
void model_set_weights_aside(Model *model) { end_weight_hold(model, true); }

void model_release(Model *model) {
    pthread_mutex_lock(&model->lock);
    bool was_last = --model->holders == 0;
    pthread_mutex_unlock(&model->lock);
    if (!was_last)
        return;
    pthread_mutex_destroy(&model->lock);
    if (model->source.free)
        model->source.free(model->source.state);
    stash_free(&model->stash);
    pack_cache_clear(&model->packed);
    graph_free(&model->graph);
    free(model);
}

void model_forget_packs(Model *model) {
    pack_cache_clear(&model->packed);
    memset(model->censuses, 0, model->graph.node_count * sizeof *model->censuses);
}

bool model_is_shared(Model *model) {
    pthread_mutex_lock(&model->lock);
    bool is_shared = model->holders > 1;
    pthread_mutex_unlock(&model->lock);
    return is_shared;
}

bool cleave_model_set_precision(cleave_model *model, cleave_type precision, cleave_error *error) {
    if (precision != CLEAVE_FLOAT32 && precision != CLEAVE_BFLOAT16)
        return FAIL(error, CLEAVE_ERROR_USAGE, "the precision must be float32 or bfloat16");
    if (model_is_shared(model))
        return FAIL(error, CLEAVE_ERROR_USAGE, "set the precision before the model has a session");
    Kernels kernels = *model->kernels;
    kernels.bfloat = precision == CLEAVE_BFLOAT16 ? kernels_bfloat(&kernels) : nullptr;
    if (precision == CLEAVE_BFLOAT16 && !kernels.bfloat)
        return UNSUPPORTED(error,
                           "bf16 needs a CPU with AVX-512 BF16 or Arm's BF16, and the %s kernels "
                           "that run here have neither: use fp32, or `cleave quantize` for int8",
                           kernels.name);
    model->own_kernels = kernels;
    model->kernels = &model->own_kernels;
    return true;
}

void cleave_model_free(cleave_model *model) {
    if (!model)
        return;
    model_release_weights(model);
    model_release(model);
}

cleave_tensor tensor_view(const char *name, const Tensor *tensor) {
    return (cleave_tensor){name, tensor->type, tensor->shape.rank, tensor->shape.dims,
                           tensor->data};
}

static cleave_tensor declaration(const Model *model, IdList list, size_t index) {
    if (index >= list.count)
        return (cleave_tensor){};
    const Value *value = &model->graph.values[list.ids[index]];
    const Shape *shape = &value->tensor.shape;
    return (cleave_tensor){value->name, value->tensor.type, shape->rank, shape->dims, nullptr};
}

size_t cleave_model_input_count(const cleave_model *model) { return model->graph.inputs.count; }
size_t cleave_model_output_count(const cleave_model *model) { return model->graph.outputs.count; }

cleave_tensor cleave_model_input(const cleave_model *model, size_t index) {
    return declaration(model, model->graph.inputs, index);
}

cleave_tensor cleave_model_output(const cleave_model *model, size_t index) {
    return declaration(model, model->graph.outputs, index);
}

const char *cleave_model_label(const cleave_model *model, size_t class_index) {
    return class_index < model->label_count ? model->labels[class_index] : nullptr;
}
