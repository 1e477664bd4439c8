/* Tracing each cut anew would take time in the square of the graph's size. Instead one set of nodes
 * before the cut is kept, and rolled back only as far as the last cut that the next one includes.
 * Cuts are taken branch by branch, since a file may list the layers of two branches in turn. */
#include "graph/cut_size.h"

#include "base/sizes.h"

typedef struct {
    const Graph *graph;
    const Tensor *tensors;
    const bool *is_variable;
    bool *is_input, *is_before;
    IdList *readers; /* only the counts are used: of the readers after the cut */
    IdList before;   /* in the order of joining */
    size_t
        *cut_ends; /* for each node: how many nodes were before its cut, while that still holds */
    size_t bytes;
} Sweep;

static int writer_of(const Sweep *sweep, int id) {
    bool is_computed = id != NONE && sweep->is_variable[id] && !sweep->is_input[id];
    return is_computed ? sweep->graph->values[id].producer : NONE;
}

static size_t crossing_bytes(const Sweep *sweep, int id) {
    bool exists = id != NONE && sweep->is_variable[id] &&
                  (sweep->is_input[id] || sweep->is_before[writer_of(sweep, id)]);
    return exists && sweep->readers[id].count > 0 ? tensor_bytes(&sweep->tensors[id]) : 0;
}

static size_t output_bytes(const Sweep *sweep, const Node *node) {
    size_t bytes = 0;
    for (size_t i = 0; i < node->outputs.count; i++)
        bytes += crossing_bytes(sweep, node->outputs.ids[i]);
    return bytes;
}

static void move_node(Sweep *sweep, int n, bool to_before) {
    const Node *node = &sweep->graph->nodes[n];
    sweep->bytes -= output_bytes(sweep, node);
    sweep->is_before[n] = to_before;
    sweep->bytes += output_bytes(sweep, node);
    sweep->cut_ends[n] = 0;
    for (size_t i = 0; i < node->inputs.count; i++) {
        int id = node->inputs.ids[i];
        if (id == NONE)
            continue;
        sweep->bytes -= crossing_bytes(sweep, id);
        sweep->readers[id].count += to_before ? (size_t)-1 : 1;
        sweep->bytes += crossing_bytes(sweep, id);
    }
    if (to_before)
        sweep->before.ids[sweep->before.count++] = n;
}

static void cut_after(Sweep *sweep, int n) {
    IdList inputs = sweep->graph->nodes[n].inputs;
    size_t kept = 0;
    for (size_t i = 0; i < inputs.count; i++)
        if (writer_of(sweep, inputs.ids[i]) != NONE)
            kept = MAX(kept, sweep->cut_ends[writer_of(sweep, inputs.ids[i])]);
    while (sweep->before.count > kept)
        move_node(sweep, sweep->before.ids[--sweep->before.count], false);
    move_node(sweep, n, true);
    for (size_t next = kept; next < sweep->before.count; next++) {
        inputs = sweep->graph->nodes[sweep->before.ids[next]].inputs;
        for (size_t i = 0; i < inputs.count; i++) {
            int writer = writer_of(sweep, inputs.ids[i]);
            if (writer != NONE && !sweep->is_before[writer])
                move_node(sweep, writer, true);
        }
    }
    sweep->cut_ends[n] = sweep->before.count;
}

/* A node's place in a forest, where its parent is the writer that lies deepest in the graph. */
typedef struct {
    int parent, first_child, next_sibling;
    size_t depth;
} Branch;

static void attach(const Sweep *sweep, Branch *forest, int n) {
    IdList inputs = sweep->graph->nodes[n].inputs;
    Branch *own = &forest[n];
    *own = (Branch){NONE, NONE, NONE, 0};
    for (size_t i = 0; i < inputs.count; i++) {
        int writer = writer_of(sweep, inputs.ids[i]);
        if (writer != NONE && forest[writer].depth >= own->depth)
            *own = (Branch){writer, NONE, forest[writer].first_child, forest[writer].depth + 1};
    }
    if (own->parent != NONE)
        forest[own->parent].first_child = n;
}

/* Depth first, or NONE after the last node of the tree. */
static int next_in_tree(const Branch *forest, int n) {
    if (forest[n].first_child != NONE)
        return forest[n].first_child;
    while (n != NONE && forest[n].next_sibling == NONE)
        n = forest[n].parent;
    return n == NONE ? NONE : forest[n].next_sibling;
}

size_t *cut_sizes(const Part *part, const Graph *graph, const Tensor *tensors, Pool *pool,
                  Error *error) {
    Sweep sweep = {graph,
                   tensors,
                   part_find_variables(part, graph, pool, error),
                   POOL_NEW(pool, bool, graph->value_count, error),
                   POOL_NEW(pool, bool, graph->node_count, error),
                   part_find_readers(part, graph, pool, error),
                   .cut_ends = POOL_NEW(pool, size_t, graph->node_count, error)};
    size_t *sizes = POOL_NEW(pool, size_t, graph->node_count, error);
    Branch *forest = POOL_NEW(pool, Branch, graph->node_count, error);
    if (!forest || !sweep.is_variable || !sweep.is_input || !sweep.is_before || !sweep.readers ||
        !sweep.cut_ends || !sizes || !id_list_create(&sweep.before, graph->node_count, pool, error))
        return nullptr;
    id_list_mark(part->inputs, sweep.is_input);
    for (size_t i = 0; i < part->inputs.count; i++)
        sweep.bytes += crossing_bytes(&sweep, part->inputs.ids[i]);
    for (size_t i = 0; i < part->nodes.count; i++)
        attach(&sweep, forest, part->nodes.ids[i]);
    for (size_t i = 0; i < part->nodes.count; i++) {
        int root = part->nodes.ids[i];
        if (forest[root].parent != NONE ||
            !id_list_any(graph->nodes[root].inputs, sweep.is_variable))
            continue;
        for (int n = root; n != NONE; n = next_in_tree(forest, n)) {
            cut_after(&sweep, n);
            sizes[n] = sweep.bytes;
        }
    }
    return sizes;
}
