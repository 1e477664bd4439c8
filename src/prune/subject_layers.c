/* Finds the layers that can be pruned, and takes those that the user names. */
#include <fnmatch.h>

#include "prune/subject.h"

static bool is_type(const Node *node, const char *type) {
    return text_equal(node->type, type) && text_equal(node->domain, "");
}

static bool multiplies_by_weights(const Model *model, const Node *node) {
    int id = id_list_at(node->inputs, 1);
    return (is_type(node, "Conv") || is_type(node, "Gemm") || is_type(node, "MatMul")) &&
           id != NONE && model->is_fixed[id] && id_list_at(node->outputs, 0) != NONE;
}

/* A weight of the file as a layer gets it: exporters often leave a cast or a view between. */
typedef struct {
    int weight; /* NONE if there is more between, or it is not in floating point */
    Shape shape;
    bool is_transposed, is_shared;
} Origin;

static bool view_as_matrix(Shape *shape, const Value *sizes) {
    if (!sizes->is_weight || sizes->tensor.type != CLEAVE_INT64 ||
        shape_count(&sizes->tensor.shape) != 2)
        return false;
    const int64_t *dims = sizes->tensor.data;
    int64_t count = (int64_t)shape_count(shape), known = MAX(dims[0], dims[1]);
    if (known <= 0 || count % known || dims[0] == 0 || dims[1] == 0)
        return false;
    *shape =
        dims[0] == known ? (Shape){2, {known, count / known}} : (Shape){2, {count / known, known}};
    return true;
}

static bool follow(Origin *origin, const Graph *graph, const Node *node) {
    if (is_type(node, "Reshape"))
        return !origin->is_transposed && id_list_at(node->inputs, 1) != NONE &&
               view_as_matrix(&origin->shape, &graph->values[node->inputs.ids[1]]);
    if (!is_type(node, "Transpose"))
        return is_type(node, "Identity") || is_type(node, "Cast");
    const Attribute *order = node_attribute(node, "perm", ATTRIBUTE_INTS);
    if (!order || (order->count > 0 && order->ints[0] == 1)) {
        origin->is_transposed = !origin->is_transposed;
        origin->shape = (Shape){origin->shape.rank, {origin->shape.dims[1], origin->shape.dims[0]}};
    }
    return origin->shape.rank == 2;
}

static Origin find_origin(const Graph *graph, int id, const size_t *uses, int depth) {
    enum { MOST_VIEWS = 8 };
    if (id == NONE || depth > MOST_VIEWS)
        return (Origin){NONE};
    const Value *value = &graph->values[id];
    Origin origin = {NONE};
    if (value->is_weight) {
        if (type_is_real(value->tensor.type) && shape_count(&value->tensor.shape) > 0)
            origin = (Origin){id, value->tensor.shape};
    } else if (value->producer != NONE) {
        const Node *node = &graph->nodes[value->producer];
        origin = find_origin(graph, id_list_at(node->inputs, 0), uses, depth + 1);
        if (origin.weight != NONE && !follow(&origin, graph, node))
            origin.weight = NONE;
    }
    origin.is_shared |= uses[id] != 1;
    return origin;
}

/* Its weight is NONE if it cannot be pruned. */
static Prunable describe(const Graph *graph, int n, const size_t *uses) {
    const Node *node = &graph->nodes[n];
    Origin weights = find_origin(graph, node->inputs.ids[1], uses, 0);
    Origin bias = find_origin(graph, id_list_at(node->inputs, 2), uses, 0);
    const Shape *shape = &weights.shape;
    bool is_conv = is_type(node, "Conv");
    if (weights.weight == NONE || (is_conv ? shape->rank <= 2 : shape->rank != 2))
        return (Prunable){n, NONE};
    Prunable layer = {n, weights.weight, bias.weight};
    layer.reads_columns = !is_conv && !node_int(node, "transB", 0);
    layer.is_transposed = layer.reads_columns != weights.is_transposed;
    layer.shape = (WeightMatrix){nullptr, (size_t)shape->dims[layer.reads_columns],
                                 (size_t)shape->dims[!layer.reads_columns],
                                 shape_span(shape, 2, shape->rank)};
    layer.groups = (size_t)MAX(node_int(node, "group", 1), 1);
    bool has_plain_bias =
        id_list_at(node->inputs, 2) == NONE ||
        (bias.weight != NONE && shape_count(&bias.shape) == layer.shape.rows &&
         bias.shape.dims[MAX(bias.shape.rank, 1) - 1] == (int64_t)layer.shape.rows &&
         node_float(node, "beta", 1) == 1);
    layer.owns_bias = bias.weight != NONE && has_plain_bias && !bias.is_shared;
    layer.can_refit = has_plain_bias && !weights.is_shared && node_float(node, "alpha", 1) == 1 &&
                      !node_int(node, "transA", 0) && layer.shape.rows % layer.groups == 0;
    return layer;
}

/* Every layer with weights, and whether its kind counts toward the sparsity. */
typedef struct {
    Prunable *layers;
    bool *counts;
    size_t count;
} Candidates;

static bool find_candidates(Subject *subject, Candidates *found, Error *error) {
    const Model *model = subject->dense;
    const Graph *graph = &model->graph;
    Pool *pool = &subject->pool;
    const size_t *uses = part_count_uses(&subject->network, graph, pool, error);
    bool *follows_weights = POOL_NEW(pool, bool, graph->value_count, error);
    bool *runs = POOL_NEW(pool, bool, graph->node_count, error);
    *found = (Candidates){POOL_NEW(pool, Prunable, graph->node_count, error),
                          POOL_NEW(pool, bool, graph->node_count, error)};
    if (!uses || !follows_weights || !runs || !found->layers || !found->counts)
        return false;
    id_list_mark(subject->network.nodes, runs);
    for (size_t n = 0; n < graph->node_count; n++) {
        const Node *node = &graph->nodes[n];
        bool is_first = !id_list_any(node->inputs, follows_weights);
        bool has_weights = multiplies_by_weights(model, node);
        if (!is_first || has_weights)
            id_list_mark(node->outputs, follows_weights);
        if (!has_weights)
            continue;
        Prunable layer = describe(graph, (int)n, uses);
        if (layer.weight == NONE) {
            subject->unprunable_count++;
            continue;
        }
        layer.can_refit &= runs[n] && !model->is_fixed[node->inputs.ids[0]];
        bool is_depthwise = layer.groups > 1 && layer.shape.channels == 1;
        found->counts[found->count] = !(is_first && is_type(node, "Conv")) && !is_depthwise;
        found->layers[found->count++] = layer;
    }
    return true;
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

/* Sets the layers' weights in `is_chosen`. A pattern that names nothing is most likely a slip, but
 * one may leave out what is left out anyway. */
static bool mark_named(const Graph *graph, Candidates found, NamePatterns patterns, bool *is_chosen,
                       bool mark, Error *error) {
    for (size_t p = 0; p < patterns.count; p++) {
        bool names_any = false;
        for (size_t l = 0; l < found.count; l++)
            if ((found.counts[l] || !mark) &&
                is_named(graph, &found.layers[l], patterns.items[p])) {
                is_chosen[found.layers[l].weight] = mark;
                names_any = true;
            }
        if (!names_any)
            return FAIL(error, CLEAVE_ERROR_USAGE,
                        "'%s' names no layer that can be pruned; `cleave inspect` lists the layers",
                        patterns.items[p]);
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
    Candidates found;
    bool *is_chosen = POOL_NEW(pool, bool, graph->value_count, error);
    if (!is_chosen ||
        !part_trace(&subject->network, graph, graph->inputs, graph->outputs, pool, error) ||
        !find_candidates(subject, &found, error))
        return false;
    memset(is_chosen, included.count == 0, graph->value_count);
    if (!mark_named(graph, found, included, is_chosen, true, error) ||
        !mark_named(graph, found, excluded, is_chosen, false, error))
        return false;
    subject->layers = found.layers;
    for (size_t l = 0; l < found.count; l++) {
        Prunable layer = found.layers[l];
        if (!found.counts[l] || !is_chosen[layer.weight])
            continue;
        /* A weight that layers share is pruned once. */
        is_chosen[layer.weight] = false;
        if (!check_finite(subject, &layer, error))
            return false;
        layer.first_sparsity = subject_layer_sparsity(subject->dense, &layer);
        subject->layers[subject->layer_count++] = layer;
        subject->weight_count += matrix_count(layer.shape);
    }
    return subject->layer_count > 0 ||
           UNSUPPORTED(error,
                       "there is nothing to prune: no Conv, Gemm or MatMul has weights in "
                       "floating point, but for the stem, depthwise and excluded layers%s",
                       subject->unprunable_count ? "; prune a model before it is quantised" : "");
}
