/* Fusion. A chain is followed only through values that nothing else reads, so a cut inside one
 * undoes it by making the value an output. */
#include "engine/schedule.h"

/* Only the first two are kept: no fusion takes more. */
typedef struct {
    size_t count;
    int nodes[2]; /* NONE for the part's outputs */
} Readers;

typedef struct {
    const Analysis *analysis;
    Pool *pool;
    Error *error;
    int *source_of; /* for each value: itself, or the one that it merely renames */
    Readers *readers;
    int *host_of;
} Fuser;

/* A step as it grows. */
typedef struct {
    Step step;
    int result, residual, last_node;
} Chain;

static int source_of(const Fuser *fuser, const Node *node, size_t input) {
    int id = id_list_at(node->inputs, input);
    return id == NONE ? NONE : fuser->source_of[id];
}

static void add_reader(Fuser *fuser, int value, int node) {
    if (value == NONE)
        return;
    Readers *readers = &fuser->readers[value];
    if (readers->count < COUNT_OF(readers->nodes))
        readers->nodes[readers->count] = node;
    readers->count++;
}

static bool does_work(const Analysis *analysis, int node) {
    const Layer *layer = &analysis->layers[node];
    return !layer_renames(layer) && !layer->merged_into && !analysis_is_folded(analysis, node);
}

static void find_readers(Fuser *fuser) {
    const Analysis *analysis = fuser->analysis;
    const Part *part = analysis->part;
    for (size_t v = 0; v < analysis->graph->value_count; v++)
        fuser->source_of[v] = (int)v;
    for (size_t i = 0; i < part->nodes.count; i++) {
        int n = part->nodes.ids[i];
        const Layer *layer = &analysis->layers[n];
        const Node *node = layer->node;
        for (size_t input = 0; does_work(analysis, n) && input < node->inputs.count; input++)
            add_reader(fuser, source_of(fuser, node, input), n);
        if (layer_renames(layer) && !analysis_is_folded(analysis, n))
            fuser->source_of[node->outputs.ids[0]] = source_of(fuser, node, 0);
    }
    for (size_t i = 0; i < part->outputs.count; i++)
        add_reader(fuser, fuser->source_of[part->outputs.ids[i]], NONE);
}

/* Reader `index` of a value that has exactly `count`, unless another step has taken it. */
static const Layer *free_reader(const Fuser *fuser, int value, size_t count, size_t index) {
    const Readers *readers = &fuser->readers[value];
    int node = readers->count == count ? readers->nodes[index] : NONE;
    return node == NONE || fuser->host_of[node] != NONE ? nullptr : &fuser->analysis->layers[node];
}

static void absorb(Fuser *fuser, Chain *chain, const Layer *layer) {
    chain->last_node = (int)(layer - fuser->analysis->layers);
    chain->result = layer->node->outputs.ids[0];
    fuser->host_of[chain->last_node] = chain->step.node;
}

/* The one input that is not constant, or NONE if there are several. */
static int variable_input(const Fuser *fuser, const Layer *layer) {
    int found = NONE;
    for (size_t i = 0; i < layer->input_count; i++) {
        if (!layer->inputs[i] || fuser->analysis->is_constant[layer->node->inputs.ids[i]])
            continue;
        if (found != NONE)
            return NONE;
        found = (int)i;
    }
    return found;
}

static bool fuse_affine(Fuser *fuser, Chain *chain) {
    Layer *layer = chain->step.layer;
    size_t channels = (size_t)layer->outputs->shape.dims[layer->channel_axis];
    float *scale = nullptr;
    for (const Layer *next; (next = free_reader(fuser, chain->result, 1, 0)) && next->op->fold;) {
        int input = variable_input(fuser, next);
        if (input == NONE)
            break;
        if (!scale) {
            if (!(scale = POOL_NEW(fuser->pool, float, 2 * channels, fuser->error)))
                return false;
            for (size_t c = 0; c < channels; c++)
                scale[c] = 1;
        }
        if (!next->op->fold(next, (size_t)input, layer->channel_axis, scale, scale + channels))
            break;
        layer->epilogue.scale = scale;
        layer->epilogue.shift = scale + channels;
        absorb(fuser, chain, next);
        chain->step.last_folded = chain->last_node;
    }
    return true;
}

static void fuse_residual(Fuser *fuser, Chain *chain) {
    const Layer *add = free_reader(fuser, chain->result, 1, 0);
    if (!add || add->op->role != ROLE_ADD || add->input_count != 2 ||
        !shape_equal(&add->inputs[0]->shape, &add->inputs[1]->shape))
        return;
    chain->residual = source_of(fuser, add->node, source_of(fuser, add->node, 0) == chain->result);
    chain->step.layer->epilogue.has_residual = true;
    absorb(fuser, chain, add);
}

/* Exporters write SiLU and hard swish as x * sigmoid(x) and x * hard_sigmoid(x). */
static void fuse_gate(Fuser *fuser, Chain *chain) {
    const Layer *gate = free_reader(fuser, chain->result, 2, 0);
    const Layer *product = free_reader(fuser, chain->result, 2, 1);
    if (!gate || !product || gate->op->role != ROLE_ACTIVATION ||
        product->op->role != ROLE_MULTIPLY || product->input_count != 2 ||
        free_reader(fuser, gate->node->outputs.ids[0], 1, 0) != product)
        return;
    Activation activation = gate->epilogue.activation;
    if (activation.kind != ACTIVATION_SIGMOID && activation.kind != ACTIVATION_HARD_SIGMOID)
        return;
    activation.kind =
        activation.kind == ACTIVATION_SIGMOID ? ACTIVATION_SILU : ACTIVATION_HARD_SWISH;
    chain->step.layer->epilogue.activation = activation;
    absorb(fuser, chain, gate);
    absorb(fuser, chain, product);
}

static void fuse_activation(Fuser *fuser, Chain *chain) {
    const Layer *next = free_reader(fuser, chain->result, 1, 0);
    if (next && next->op->role == ROLE_ACTIVATION &&
        source_of(fuser, next->node, 0) == chain->result) {
        chain->step.layer->epilogue.activation = next->epilogue.activation;
        absorb(fuser, chain, next);
    } else {
        fuse_gate(fuser, chain);
    }
}

static bool reads_when_running(const Layer *layer, size_t input) {
    return !input_is_in(layer->op->shape_inputs, input) &&
           !(input_is_in(layer->op->packed_inputs, input) && layer->has_constant_weights);
}

static bool build_chain(Fuser *fuser, Chain *chain, int n) {
    Layer *layer = &fuser->analysis->layers[n];
    const Node *node = layer->node;
    *chain = (Chain){{layer, n, NONE, .thread = NONE}, node->outputs.ids[0], NONE, n};
    fuser->host_of[n] = n;
    if (layer->fuses & FUSES_AFFINE && !fuse_affine(fuser, chain))
        return false;
    if (layer->fuses & FUSES_RESIDUAL)
        fuse_residual(fuser, chain);
    if (layer->fuses & FUSES_ACTIVATION)
        fuse_activation(fuser, chain);

    Step *step = &chain->step;
    if (!id_list_create(&step->inputs, node->inputs.count + 1, fuser->pool, fuser->error) ||
        !id_list_copy(&step->outputs, node->outputs, fuser->pool, fuser->error))
        return false;
    for (size_t i = 0; i < node->inputs.count; i++)
        step->inputs.ids[step->inputs.count++] =
            reads_when_running(layer, i) ? source_of(fuser, node, i) : NONE;
    if (chain->residual != NONE)
        step->inputs.ids[step->inputs.count++] = chain->residual;
    step->outputs.ids[0] = chain->result;
    return true;
}

bool schedule_fuse(Schedule *schedule, const Analysis *analysis, Pool *pool, Error *error) {
    const Graph *graph = analysis->graph;
    const Part *part = analysis->part;
    Fuser fuser = {analysis,
                   pool,
                   error,
                   POOL_NEW(pool, int, graph->value_count, error),
                   POOL_NEW(pool, Readers, graph->value_count, error),
                   POOL_NEW(pool, int, graph->node_count, error)};
    /* A step waits at the place of its last node, where its residual is sure to be ready. */
    Step *at_node = POOL_NEW(pool, Step, graph->node_count, error);
    *schedule = (Schedule){.steps = at_node,
                           .tensors = analysis->held,
                           .value_count = graph->value_count,
                           .host_of = fuser.host_of};
    if (!fuser.source_of || !fuser.readers || !fuser.host_of || !at_node ||
        !id_list_copy(&schedule->outputs, part->outputs, pool, error))
        return false;
    for (size_t n = 0; n < graph->node_count; n++)
        fuser.host_of[n] = NONE;
    find_readers(&fuser);
    for (size_t i = 0; i < part->nodes.count; i++) {
        int n = part->nodes.ids[i];
        Chain chain;
        if (fuser.host_of[n] != NONE || !does_work(analysis, n))
            continue;
        if (!build_chain(&fuser, &chain, n))
            return false;
        at_node[chain.last_node] = chain.step;
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        if (analysis->layers[n].merged_into)
            fuser.host_of[n] = fuser.host_of[analysis->layers[n].merged_into - analysis->layers];
        if (at_node[n].layer)
            schedule->steps[schedule->step_count++] = at_node[n];
    }
    for (size_t i = 0; i < part->outputs.count; i++)
        schedule->outputs.ids[i] = fuser.source_of[part->outputs.ids[i]];
    return true;
}
