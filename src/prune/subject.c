#include "prune/subject.h"

#include <fnmatch.h>

#include "graph/number.h"

static bool is_type(const Node *node, const char *type) {
    return text_equal(node->type, type) && text_equal(node->domain, "");
}

static bool has_weights(const Graph *graph, const Node *node) {
    int id = id_list_at(node->inputs, 1);
    if (id == NONE || !graph->values[id].is_weight)
        return false;
    const Tensor *weight = &graph->values[id].tensor;
    if (!type_is_real(weight->type) || shape_count(&weight->shape) == 0)
        return false;
    return is_type(node, "Conv")
               ? weight->shape.rank > 2
               : (is_type(node, "Gemm") || is_type(node, "MatMul")) && weight->shape.rank == 2;
}

static Prunable describe(const Graph *graph, int n, const size_t *uses) {
    const Node *node = &graph->nodes[n];
    Prunable layer = {n, node->inputs.ids[1], id_list_at(node->inputs, 2)};
    const Shape *shape = &graph->values[layer.weight].tensor.shape;
    layer.is_transposed = !is_type(node, "Conv") && !node_int(node, "transB", 0);
    layer.shape = (WeightMatrix){nullptr, (size_t)shape->dims[layer.is_transposed],
                                 (size_t)shape->dims[!layer.is_transposed],
                                 shape_span(shape, 2, shape->rank)};
    layer.groups = (size_t)MAX(node_int(node, "group", 1), 1);
    const Value *bias = layer.bias == NONE ? nullptr : &graph->values[layer.bias];
    bool has_plain_bias =
        !bias || (bias->is_weight && shape_count(&bias->tensor.shape) == layer.shape.rows &&
                  node_float(node, "beta", 1) == 1);
    layer.owns_bias = bias && has_plain_bias && uses[layer.bias] == 1;
    layer.can_refit = has_plain_bias && uses[layer.weight] == 1 &&
                      node_float(node, "alpha", 1) == 1 && !node_int(node, "transA", 0) &&
                      layer.shape.rows % layer.groups == 0;
    return layer;
}

static bool is_named(const Graph *graph, const Prunable *layer, const char *pattern) {
    const Node *node = &graph->nodes[layer->node];
    const char *names[] = {node->name, graph->values[layer->weight].name,
                           graph->values[node->outputs.ids[0]].name};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i] && (text_equal(pattern, names[i]) || fnmatch(pattern, names[i], 0) == 0))
            return true;
    return false;
}

/* A pattern that names nothing is most likely a slip. */
static bool mark_named(const Subject *subject, NamePatterns patterns, bool *is_chosen, bool mark,
                       Error *error) {
    for (size_t p = 0; p < patterns.count; p++) {
        bool names_any = false;
        for (size_t l = 0; l < subject->layer_count; l++)
            if (is_named(&subject->dense->graph, &subject->layers[l], patterns.items[p]))
                names_any = true, is_chosen[l] = mark;
        if (!names_any)
            return FAIL(error, CLEAVE_ERROR_USAGE,
                        "'%s' names no layer that can be pruned; `cleave inspect` lists the layers",
                        patterns.items[p]);
    }
    return true;
}

static bool find_layers(Subject *subject, Error *error) {
    const Graph *graph = &subject->dense->graph;
    Pool *pool = &subject->pool;
    const size_t *uses = part_count_uses(&subject->network, graph, pool, error);
    bool *follows_weights = POOL_NEW(pool, bool, graph->value_count, error);
    bool *is_taken = POOL_NEW(pool, bool, graph->value_count, error);
    bool *runs = POOL_NEW(pool, bool, graph->node_count, error);
    subject->layers = POOL_NEW(pool, Prunable, graph->node_count, error);
    if (!uses || !follows_weights || !is_taken || !runs || !subject->layers)
        return false;
    id_list_mark(subject->network.nodes, runs);
    for (size_t n = 0; n < graph->node_count; n++) {
        const Node *node = &graph->nodes[n];
        bool is_first = !id_list_any(node->inputs, follows_weights);
        if (!is_first || has_weights(graph, node))
            id_list_mark(node->outputs, follows_weights);
        if (!has_weights(graph, node) || id_list_at(node->outputs, 0) == NONE)
            continue;
        Prunable layer = describe(graph, (int)n, uses);
        layer.can_refit &= runs[n] && !subject->dense->is_fixed[node->inputs.ids[0]];
        bool is_depthwise = layer.groups > 1 && layer.shape.channels == 1;
        if ((is_first && is_type(node, "Conv")) || is_depthwise || is_taken[layer.weight])
            continue;
        is_taken[layer.weight] = true;
        subject->layers[subject->layer_count++] = layer;
    }
    return true;
}

static bool check_finite(Subject *subject, const Prunable *layer, Error *error) {
    WeightMatrix matrix;
    if (!subject_read(subject, subject->dense, layer, &matrix, error))
        return false;
    for (size_t i = 0; i < matrix_count(matrix); i++)
        if (!isfinite(matrix.data[i]))
            return INVALID(error, "the weight '%s' has numbers that are not finite",
                           subject->dense->graph.values[layer->weight].name);
    return true;
}

bool subject_start(Subject *subject, NamePatterns included, NamePatterns excluded, Error *error) {
    const Graph *graph = &subject->dense->graph;
    Pool *pool = &subject->pool;
    if (!part_trace(&subject->network, graph, graph->inputs, graph->outputs, pool, error) ||
        !find_layers(subject, error))
        return false;
    size_t found = subject->layer_count;
    bool *is_chosen = POOL_NEW(pool, bool, found, error);
    if (!is_chosen)
        return false;
    memset(is_chosen, included.count == 0, found);
    if (!mark_named(subject, included, is_chosen, true, error) ||
        !mark_named(subject, excluded, is_chosen, false, error))
        return false;
    subject->layer_count = 0;
    for (size_t l = 0; l < found; l++) {
        Prunable layer = subject->layers[l];
        if (!is_chosen[l])
            continue;
        if (!check_finite(subject, &layer, error))
            return false;

        layer.first_sparsity = subject_layer_sparsity(subject->dense, &layer);
        subject->layers[subject->layer_count++] = layer;
        subject->weight_count += matrix_count(layer.shape);
    }
    return subject->layer_count > 0 ||
           UNSUPPORTED(error, "there is nothing to prune: no Conv, Gemm or MatMul has weights in "
                              "floating point, but for the stem, depthwise and excluded layers");
}

void subject_free(Subject *subject) {
    buffer_free(&subject->matrix);
    buffer_free(&subject->scores);
    pool_free(&subject->pool);
}

static WeightMatrix read_into(float *data, const Model *model, const Prunable *layer) {
    const Tensor *weight = &model->graph.values[layer->weight].tensor;
    WeightMatrix matrix = layer->shape;
    matrix.data = data;
    for (size_t row = 0; row < matrix.rows; row++)
        for (size_t k = 0; k < matrix_depth(matrix); k++) {
            size_t index = prunable_index(layer, row, k);
            *data++ = weight->type == CLEAVE_FLOAT32 ? ((const float *)weight->data)[index]
                                                     : (float)tensor_real(weight, index);
        }
    return matrix;
}

bool subject_read(Subject *subject, const Model *model, const Prunable *layer, WeightMatrix *matrix,
                  Error *error) {
    if (!buffer_resize(&subject->matrix, matrix_count(layer->shape) * sizeof(float), error))
        return false;
    *matrix = read_into((float *)subject->matrix.data, model, layer);
    return true;
}

void subject_write(const Subject *subject, const Prunable *layer, WeightMatrix matrix) {
    const Tensor *weight = &subject->sparse->graph.values[layer->weight].tensor;
    const float *from = matrix.data;
    for (size_t row = 0; row < matrix.rows; row++)
        for (size_t k = 0; k < matrix_depth(matrix); k++, from++)
            if (weight->type == CLEAVE_FLOAT32)
                ((float *)weight->data)[prunable_index(layer, row, k)] = *from;
            else
                tensor_set_real(weight, prunable_index(layer, row, k), *from);
    model_forget_packs(subject->sparse);
}

static void reset_value(const Subject *subject, int id) {
    const Value *from = &subject->dense->graph.values[id];
    if (from->is_weight && from->tensor.data)
        memcpy(subject->sparse->graph.values[id].tensor.data, from->tensor.data,
               tensor_bytes(&from->tensor));
}

void subject_reset(const Subject *subject) {
    for (size_t v = 0; v < subject->dense->graph.value_count; v++)
        reset_value(subject, (int)v);
    model_forget_packs(subject->sparse);
}

void subject_reset_layer(const Subject *subject, const Prunable *layer) {
    reset_value(subject, layer->weight);
    if (layer->bias != NONE)
        reset_value(subject, layer->bias);
    model_forget_packs(subject->sparse);
}

bool subject_mask_layer(Subject *subject, const Prunable *layer, Dose dose, Error *error) {
    WeightMatrix matrix;
    if (!subject_read(subject, subject->sparse, layer, &matrix, error) ||
        !mask_smallest(&matrix, 1, dose.pattern, dose.sparsity, &subject->scores, error))
        return false;
    subject_write(subject, layer, matrix);
    return true;
}

bool subject_mask(Subject *subject, const Dose *doses, double share, Error *error) {
    for (size_t l = 0; l < subject->layer_count; l++)
        if (!subject_mask_layer(subject, &subject->layers[l],
                                (Dose){share * doses[l].sparsity, doses[l].pattern}, error))
            return false;
    return true;
}

bool subject_mask_globally(Subject *subject, Dose dose, Error *error) {
    Pool pool = {};
    size_t count = subject->layer_count;
    WeightMatrix *matrices = POOL_NEW(&pool, WeightMatrix, count, error);
    float *data =
        matrices ? pool_aligned(&pool, subject->weight_count, sizeof(float), error) : nullptr;
    for (size_t l = 0, first = 0; data && l < count; first += matrix_count(matrices[l++]))
        matrices[l] = read_into(data + first, subject->sparse, &subject->layers[l]);
    bool ok = data &&
              mask_smallest(matrices, count, dose.pattern, dose.sparsity, &subject->scores, error);
    for (size_t l = 0; ok && l < count; l++)
        subject_write(subject, &subject->layers[l], matrices[l]);
    pool_free(&pool);
    return ok;
}

static size_t count_zeros(const Model *model, const Prunable *layer) {
    const Tensor *weight = &model->graph.values[layer->weight].tensor;
    WeightMatrix matrix = layer->shape;
    matrix.data = weight->data;
    if (weight->type == CLEAVE_FLOAT32)
        return matrix_zeros(matrix);
    size_t zeros = 0;
    for (size_t i = 0; i < matrix_count(matrix); i++)
        zeros += tensor_real(weight, i) == 0;
    return zeros;
}

double subject_layer_sparsity(const Model *model, const Prunable *layer) {
    return (double)count_zeros(model, layer) / (double)matrix_count(layer->shape);
}

double subject_sparsity(const Subject *subject, const Model *model) {
    size_t zeros = 0;
    for (size_t l = 0; l < subject->layer_count; l++)
        zeros += count_zeros(model, &subject->layers[l]);
    return (double)zeros / (double)subject->weight_count;
}

bool subject_keep(const Subject *subject, Buffer *kept, Error *error) {
    const Graph *graph = &subject->sparse->graph;
    kept->size = 0;
    for (const Value *value = graph->values; value < graph->values + graph->value_count; value++)
        if (value->is_weight && value->tensor.data &&
            !buffer_append(kept, value->tensor.data, tensor_bytes(&value->tensor), error))
            return false;
    return true;
}

void subject_restore(const Subject *subject, const Buffer *kept) {
    const Graph *graph = &subject->sparse->graph;
    const uint8_t *from = kept->data;
    for (const Value *value = graph->values; value < graph->values + graph->value_count; value++)
        if (value->is_weight && value->tensor.data) {
            memcpy(value->tensor.data, from, tensor_bytes(&value->tensor));
            from += tensor_bytes(&value->tensor);
        }
    model_forget_packs(subject->sparse);
}
