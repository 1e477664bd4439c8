#include "plan/partition.h"

#include <math.h>

#include "base/min_cut.h"

/* A gain smaller than this share of the local time is within the noise of measuring it. */
static const double LEAST_GAIN = 0.05;

typedef struct {
    const Part *part;
    const Graph *graph;
    const Costs *costs;
    const bool *is_variable;
    bool *is_result;
    IdList *readers;
} Problem;

static int writer_of(const Problem *problem, int value) {
    bool is_input = id_list_index(problem->part->inputs, value) != NONE;
    return is_input ? MIN_CUT_FIRST_SIDE : problem->graph->values[value].producer;
}

static bool is_on_edge(const bool *on_edge, int node) { return node >= 0 && on_edge[node]; }

static double seconds_up(const Problem *problem, size_t value) {
    return (double)problem->costs->value_bytes[value] / problem->costs->link.up_rate;
}

static double seconds_down(const Problem *problem, size_t value) {
    size_t bytes = problem->is_result[value] ? problem->costs->value_bytes[value] : 0;
    return (double)bytes / problem->costs->link.down_rate;
}

static bool solve(bool *on_edge, const Problem *problem, Error *error) {
    const Graph *graph = problem->graph;
    MinCut cut = min_cut_start((int)graph->node_count);
    for (size_t i = 0; i < problem->part->nodes.count; i++) {
        int n = problem->part->nodes.ids[i];
        min_cut_item_costs(&cut, n, problem->costs->device_seconds[n],
                           problem->costs->edge_seconds[n]);
    }
    for (size_t v = 0; v < graph->value_count; v++) {
        if (!problem->is_variable[v])
            continue;
        int writer = writer_of(problem, (int)v);
        IdList readers = problem->readers[v];
        min_cut_transfer(&cut, writer, readers.ids, readers.count, seconds_up(problem, v),
                         INFINITY);
        min_cut_pair_cost(&cut, MIN_CUT_FIRST_SIDE, writer, seconds_down(problem, v));
    }
    return min_cut_solve(&cut, on_edge, (int)graph->node_count, error);
}

/* The round trip is paid once by every division but the local one, so the minimum cut omits it. */
static bool beats_local(const bool *on_edge, const Problem *problem) {
    const Costs *costs = problem->costs;
    double local = 0, divided = costs->link.round_trip_seconds;
    for (size_t i = 0; i < problem->part->nodes.count; i++) {
        int n = problem->part->nodes.ids[i];
        local += costs->device_seconds[n];
        divided += on_edge[n] ? costs->edge_seconds[n] : costs->device_seconds[n];
    }
    for (size_t v = 0; v < problem->graph->value_count; v++) {
        if (problem->is_variable[v] && is_on_edge(on_edge, writer_of(problem, (int)v)))
            divided += seconds_down(problem, v);
        else if (problem->is_variable[v] && id_list_any(problem->readers[v], on_edge))
            divided += seconds_up(problem, v);
    }
    return divided < (1 - LEAST_GAIN) * local;
}

bool partition_choose(size_t *side_of, const Part *part, const Graph *graph, const Costs *costs,
                      Error *error) {
    Pool pool = {0};
    Problem problem = {part,
                       graph,
                       costs,
                       part_find_variables(part, graph, &pool, error),
                       POOL_NEW(&pool, bool, graph->value_count, error),
                       part_find_readers(part, graph, &pool, error)};
    bool *on_edge = POOL_NEW(&pool, bool, graph->node_count, error);
    bool ok = problem.is_variable && problem.is_result && problem.readers && on_edge;
    if (ok)
        id_list_mark(part->outputs, problem.is_result);
    ok = ok && solve(on_edge, &problem, error);
    bool offloads = ok && beats_local(on_edge, &problem);
    for (size_t n = 0; n < graph->node_count; n++)
        side_of[n] = offloads && on_edge[n];
    pool_free(&pool);
    return ok;
}
