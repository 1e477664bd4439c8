/* Dinic's maximum flow. The first side is the source's. */
#include "base/min_cut.h"

#include <math.h>
#include <string.h>

enum { SOURCE, SINK, TERMINALS, NONE = -1 };

/* Arcs come in pairs: the reverse of arc i is arc i ^ 1. */
typedef struct {
    int to, next;
    double room;
} Arc;

typedef struct {
    Arc *arcs;
    int vertex_count;
    int *first_arc, *untried_arc, *distance_to_sink;
    int *trail; /* the search's queue, then the arcs of the path being grown */
} Flow;

MinCut min_cut_start(int item_count) { return (MinCut){.vertex_count = TERMINALS + item_count}; }

void min_cut_pair_cost(MinCut *cut, int first, int second, double cost) {
    Error ignored;
    Arc pair[2] = {{.to = TERMINALS + second, .room = cost}, {.to = TERMINALS + first}};
    if (cost > 0 && !buffer_append(&cut->arcs, pair, sizeof pair, &ignored))
        cut->out_of_memory = true;
}

void min_cut_item_costs(MinCut *cut, int item, double on_first, double on_second) {
    double either_way = fmin(on_first, on_second);
    min_cut_pair_cost(cut, item, MIN_CUT_SECOND_SIDE, on_first - either_way);
    min_cut_pair_cost(cut, MIN_CUT_FIRST_SIDE, item, on_second - either_way);
}

void min_cut_transfer(MinCut *cut, int writer, const int *readers, size_t reader_count,
                      double to_second, double to_first) {
    /* Each direction has a helper item, which any one reader pulls across. */
    int outward = cut->vertex_count++ - TERMINALS, inward = cut->vertex_count++ - TERMINALS;
    min_cut_pair_cost(cut, writer, outward, to_second);
    min_cut_pair_cost(cut, inward, writer, to_first);
    for (size_t i = 0; i < reader_count; i++) {
        min_cut_pair_cost(cut, outward, readers[i], INFINITY);
        min_cut_pair_cost(cut, readers[i], inward, INFINITY);
    }
}

/* Returns whether the source can still reach the sink. */
static bool measure_distances(Flow *flow) {
    for (int v = 0; v < flow->vertex_count; v++)
        flow->distance_to_sink[v] = NONE;
    int queued = 0;
    flow->distance_to_sink[SINK] = 0;
    flow->trail[queued++] = SINK;
    for (int head = 0; head < queued; head++) {
        int v = flow->trail[head];
        for (int a = flow->first_arc[v]; a != NONE; a = flow->arcs[a].next) {
            int from = flow->arcs[a].to;
            if (flow->arcs[a ^ 1].room > 0 && flow->distance_to_sink[from] == NONE) {
                flow->distance_to_sink[from] = flow->distance_to_sink[v] + 1;
                flow->trail[queued++] = from;
            }
        }
    }
    return flow->distance_to_sink[SOURCE] != NONE;
}

/* Returns the amount pushed along one shortest path, or 0 if none is left. */
static double push_along_a_path(Flow *flow) {
    int length = 0;
    for (int v = SOURCE; v != SINK;) {
        int a = flow->untried_arc[v];
        if (a == NONE) {
            if (length == 0)
                return 0;
            a = flow->trail[--length];
            v = flow->arcs[a ^ 1].to;
        } else if (flow->arcs[a].room > 0 &&
                   flow->distance_to_sink[flow->arcs[a].to] == flow->distance_to_sink[v] - 1) {
            flow->trail[length++] = a;
            v = flow->arcs[a].to;
            continue;
        }
        flow->untried_arc[v] = flow->arcs[a].next;
    }
    double amount = INFINITY;
    for (int i = 0; i < length; i++)
        amount = fmin(amount, flow->arcs[flow->trail[i]].room);
    for (int i = 0; i < length; i++) {
        flow->arcs[flow->trail[i]].room -= amount;
        flow->arcs[flow->trail[i] ^ 1].room += amount;
    }
    return amount;
}

static bool saturate(Flow *flow, int arc_count, Error *error) {
    for (int v = 0; v < flow->vertex_count; v++)
        flow->first_arc[v] = NONE;
    for (int a = 0; a < arc_count; a++) {
        int from = flow->arcs[a ^ 1].to;
        flow->arcs[a].next = flow->first_arc[from];
        flow->first_arc[from] = a;
    }
    while (measure_distances(flow)) {
        memcpy(flow->untried_arc, flow->first_arc, (size_t)flow->vertex_count * sizeof(int));
        for (double amount; (amount = push_along_a_path(flow)) > 0;)
            if (isinf(amount))
                return INVALID(error, "every choice of sides is forbidden");
    }
    return true;
}

bool min_cut_solve(MinCut *cut, bool *on_second, int item_count, Error *error) {
    Pool pool = {0};
    size_t count = (size_t)cut->vertex_count;
    int *arrays = POOL_NEW(&pool, int, 4 * count, error);
    bool ok = arrays && (!cut->out_of_memory || OUT_OF_MEMORY(error));
    if (ok) {
        Flow flow = {(Arc *)cut->arcs.data, cut->vertex_count,  arrays,
                     arrays + count,        arrays + 2 * count, arrays + 3 * count};
        ok = saturate(&flow, (int)(cut->arcs.size / sizeof(Arc)), error);
        for (int i = 0; i < item_count; i++)
            on_second[i] = flow.distance_to_sink[TERMINALS + i] != NONE;
    }
    pool_free(&pool);
    buffer_free(&cut->arcs);
    return ok;
}
