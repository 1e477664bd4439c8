#include "graph/part.h"

#include "base/sizes.h"

static bool list_flags(IdList *list, const bool *flags, size_t count, Pool *pool, Error *error) {
    size_t set = 0;
    for (size_t i = 0; i < count; i++)
        set += flags[i];
    if (!id_list_create(list, set, pool, error))
        return false;
    for (size_t i = 0; i < count; i++)
        if (flags[i])
            list->ids[list->count++] = (int)i;
    return true;
}

static bool trace(Part *part, const Graph *graph, Pool *scratch, Pool *pool, Error *error) {
    bool *given = POOL_NEW(scratch, bool, graph->value_count, error);
    bool *needed = POOL_NEW(scratch, bool, graph->value_count, error);
    bool *runs = POOL_NEW(scratch, bool, graph->node_count, error);
    if (!given || !needed || !runs)
        return false;
    for (size_t i = 0; i < part->inputs.count; i++) {
        const Value *input = &graph->values[part->inputs.ids[i]];
        if (input->is_weight || given[part->inputs.ids[i]])
            return INVALID(error, "'%s' is a weight, or is given twice", input->name);
        given[part->inputs.ids[i]] = true;
    }
    id_list_mark(part->outputs, needed);
    for (size_t n = graph->node_count; n-- > 0;) {
        IdList outputs = graph->nodes[n].outputs;
        for (size_t i = 0; i < outputs.count; i++)
            runs[n] |= outputs.ids[i] != NONE && needed[outputs.ids[i]] && !given[outputs.ids[i]];
        if (runs[n] && id_list_any(outputs, given))
            return INVALID(error, "%s has outputs on both sides of the cut",
                           node_text(graph, &graph->nodes[n]).text);
        if (runs[n])
            id_list_mark(graph->nodes[n].inputs, needed);
    }
    for (size_t v = 0; v < graph->value_count; v++) {
        const Value *value = &graph->values[v];
        if (needed[v] && !given[v] && !value->is_weight && value->producer == NONE)
            return INVALID(error, "the input '%s' is missing", value->name);
        needed[v] &= value->is_weight;
    }
    return list_flags(&part->nodes, runs, graph->node_count, pool, error) &&
           list_flags(&part->weights, needed, graph->value_count, pool, error);
}

bool part_trace(Part *part, const Graph *graph, IdList inputs, IdList outputs, Pool *pool,
                Error *error) {
    Pool scratch = {};
    bool ok = id_list_copy(&part->inputs, inputs, pool, error) &&
              id_list_copy(&part->outputs, outputs, pool, error) &&
              trace(part, graph, &scratch, pool, error);
    pool_free(&scratch);
    return ok;
}

bool *part_find_variables(const Part *part, const Graph *graph, Pool *pool, Error *error) {
    bool *variable = POOL_NEW(pool, bool, graph->value_count, error);
    if (!variable)
        return nullptr;
    id_list_mark(part->inputs, variable);
    for (size_t i = 0; i < part->nodes.count; i++) {
        const Node *node = &graph->nodes[part->nodes.ids[i]];
        if (id_list_any(node->inputs, variable))
            id_list_mark(node->outputs, variable);
    }
    return variable;
}

static void list_readers(IdList *readers, const Part *part, const Graph *graph) {
    for (size_t n = 0; n < part->nodes.count; n++) {
        IdList inputs = graph->nodes[part->nodes.ids[n]].inputs;
        for (size_t i = 0; i < inputs.count; i++)
            if (inputs.ids[i] != NONE)
                id_list_tally(&readers[inputs.ids[i]], part->nodes.ids[n]);
    }
}

IdList *part_find_readers(const Part *part, const Graph *graph, Pool *pool, Error *error) {
    IdList *readers = POOL_NEW(pool, IdList, graph->value_count, error);
    if (!readers)
        return nullptr;
    list_readers(readers, part, graph);
    for (size_t v = 0; v < graph->value_count; v++)
        if (!id_list_create(&readers[v], readers[v].count, pool, error))
            return nullptr;
    list_readers(readers, part, graph);
    return readers;
}

size_t *part_count_uses(const Part *part, const Graph *graph, Pool *pool, Error *error) {
    size_t *counts = POOL_NEW(pool, size_t, graph->value_count, error);
    for (size_t n = 0; counts && n <= part->nodes.count; n++) {
        IdList used =
            n < part->nodes.count ? graph->nodes[part->nodes.ids[n]].inputs : part->outputs;
        for (size_t i = 0; i < used.count; i++)
            if (used.ids[i] != NONE)
                counts[used.ids[i]]++;
    }
    return counts;
}

static bool cut_parse(IdList *frontier, const Graph *graph, const char *names, Pool *pool,
                      Error *error) {
    char *rest = pool_text(pool, names, error);
    if (!rest || !id_list_create(frontier, strlen(names) + 1, pool, error))
        return false;
    /* A tensor's own name may hold a comma. */
    const char *separator = graph_find(graph, names) == NONE ? "," : "";
    for (const char *name; (name = strsep(&rest, separator));) {
        int id = graph_find(graph, name);
        if (id == NONE)
            return FAIL(error, CLEAVE_ERROR_USAGE,
                        "the model has no tensor '%s' to cut at; `cleave inspect` lists them",
                        name);
        if (graph->values[id].is_weight)
            return FAIL(error, CLEAVE_ERROR_USAGE,
                        "'%s' is a weight; a cut names tensors that the model computes", name);
        frontier->ids[frontier->count++] = id;
    }
    return true;
}

IdList *cuts_parse(const Graph *graph, const char *const *cuts, size_t count, Pool *pool,
                   Error *error) {
    IdList *frontiers = POOL_NEW(pool, IdList, count, error);
    for (size_t i = 0; frontiers && i < count; i++)
        if (!cut_parse(&frontiers[i], graph, cuts[i], pool, error))
            return nullptr;
    return frontiers;
}

/* Moves what the frontier needs into `piece`, unless it is in an earlier one. */
static bool claim_ancestors(size_t *piece_of, size_t piece, IdList frontier, const Part *whole,
                            const Graph *graph, const bool *variable, Pool *pool, Error *error) {
    for (size_t i = 0; i < frontier.count; i++)
        if (!variable[frontier.ids[i]])
            return FAIL(error, CLEAVE_ERROR_USAGE,
                        "cannot cut at '%s': it is not on the way from the inputs to the outputs",
                        graph->values[frontier.ids[i]].name);
    Part before;
    if (!part_trace(&before, graph, whole->inputs, frontier, pool, error))
        return false;
    bool advances = piece == 0;
    for (size_t i = 0; i < before.nodes.count; i++) {
        size_t *current = &piece_of[before.nodes.ids[i]];
        advances |= *current > piece;
        *current = MIN(*current, piece);
    }
    return advances ||
           FAIL(error, CLEAVE_ERROR_USAGE, "the cut at '%s' does not come after the cut before it",
                graph->values[frontier.ids[0]].name);
}

size_t *part_assign(const Part *whole, const Graph *graph, const IdList *frontiers,
                    size_t frontier_count, Pool *pool, Error *error) {
    size_t *piece_of = POOL_NEW(pool, size_t, graph->node_count, error);
    const bool *variable = part_find_variables(whole, graph, pool, error);
    if (!piece_of || !variable)
        return nullptr;
    for (size_t n = 0; n < graph->node_count; n++)
        piece_of[n] = frontier_count;
    for (size_t i = 0; i < frontier_count; i++)
        if (!claim_ancestors(piece_of, i, frontiers[i], whole, graph, variable, pool, error))
            return nullptr;
    return piece_of;
}

bool part_cut(Division *division, const Part *whole, const Graph *graph, const IdList *frontiers,
              size_t frontier_count, Pool *pool, Error *error) {
    const size_t *piece_of = part_assign(whole, graph, frontiers, frontier_count, pool, error);
    return piece_of &&
           part_divide(division, whole, graph, piece_of, frontier_count + 1, pool, error);
}

typedef struct {
    const Part *whole;
    const Graph *graph;
    const size_t *piece_of;
    const bool *variable;
    bool *reads, *delivers; /* for the piece at hand */
} Divider;

static bool is_made_in(const Divider *divider, int id, size_t piece) {
    return divider->variable[id] && id_list_index(divider->whole->inputs, id) == NONE &&
           divider->piece_of[divider->graph->values[id].producer] == piece;
}

static void find_boundary(const Divider *divider, size_t piece, bool is_last) {
    const Part *whole = divider->whole;
    memset(divider->reads, 0, divider->graph->value_count);
    memset(divider->delivers, 0, divider->graph->value_count);
    for (size_t n = 0; n < whole->nodes.count; n++) {
        IdList inputs = divider->graph->nodes[whole->nodes.ids[n]].inputs;
        bool reader_is_inside = divider->piece_of[whole->nodes.ids[n]] == piece;
        for (size_t i = 0; i < inputs.count; i++) {
            int id = inputs.ids[i];
            if (id != NONE && divider->variable[id] &&
                reader_is_inside != is_made_in(divider, id, piece))
                (reader_is_inside ? divider->reads : divider->delivers)[id] = true;
        }
    }
    for (size_t i = 0; i < whole->outputs.count; i++) {
        int id = whole->outputs.ids[i];
        divider->delivers[id] |= divider->variable[id] ? is_made_in(divider, id, piece) : is_last;
    }
}

bool part_divide(Division *division, const Part *whole, const Graph *graph, const size_t *piece_of,
                 size_t piece_count, Pool *pool, Error *error) {
    size_t values = graph->value_count;
    Divider divider = {whole,
                       graph,
                       piece_of,
                       part_find_variables(whole, graph, pool, error),
                       POOL_NEW(pool, bool, values, error),
                       POOL_NEW(pool, bool, values, error)};
    *division = (Division){POOL_NEW(pool, Part, piece_count, error), piece_count};
    if (!divider.variable || !divider.reads || !divider.delivers || !division->pieces)
        return false;
    for (size_t piece = 0; piece < piece_count; piece++) {
        find_boundary(&divider, piece, piece + 1 == piece_count);
        IdList inputs, outputs;
        if (!list_flags(&inputs, divider.reads, values, pool, error) ||
            !list_flags(&outputs, divider.delivers, values, pool, error) ||
            !part_trace(&division->pieces[piece], graph, inputs, outputs, pool, error))
            return false;
    }
    return true;
}

bool body_inputs(IdList *inputs, const Node *node, const Body *body, const bool *is_fixed,
                 Pool *pool, Error *error) {
    IdList captures = node_captures(node);
    if (!id_list_create(inputs, body->inputs.count + captures.count, pool, error))
        return false;
    for (size_t i = 0; i < body->inputs.count; i++)
        id_list_tally(inputs, body->inputs.ids[i]);
    for (size_t i = 0; i < captures.count; i++)
        if (!is_fixed[captures.ids[i]])
            id_list_tally(inputs, captures.ids[i]);
    return true;
}
