/* Maximum flow by highest-label push-relabel, which moves flow down a deep network in one wave
 * where augmenting paths would take quadratic time. The first side is the source's. */
#include "base/min_cut.h"

#include <math.h>

#include "base/sizes.h"

enum { SOURCE, SINK, TERMINALS, NONE = -1 };

/* Arcs come in pairs: the reverse of arc i is arc i ^ 1. */
typedef struct {
    int to, next;
    double room;
} Arc;

typedef struct {
    double excess;
    int first_arc, untried_arc;
    int height;         /* at most the distance to the sink; vertex_count once cut off from it */
    int next_active;    /* at the same height */
    int previous, next; /* of all the vertices at that height */
} Vertex;

typedef struct {
    int first, first_active;
} Level;

typedef struct {
    Arc *arcs;
    Vertex *vertices;
    Level *levels;
    int *queue;
    int vertex_count, highest, highest_active, lifts;
} Flow;

MinCut min_cut_start(int item_count) { return (MinCut){.vertex_count = TERMINALS + item_count}; }

static void add_arcs(MinCut *cut, int from, int to, double forwards, double backwards) {
    if (!(forwards > 0 || backwards > 0))
        return;
    Error ignored;
    size_t size = cut->arcs.size;
    if (!buffer_resize(&cut->arcs, size + 2 * sizeof(Arc), &ignored)) {
        cut->out_of_memory = true;
        return;
    }
    Arc *pair = (Arc *)(cut->arcs.data + size);
    pair[0] = (Arc){.to = TERMINALS + to, .room = forwards};
    pair[1] = (Arc){.to = TERMINALS + from, .room = backwards};
}

void min_cut_pair_cost(MinCut *cut, int first, int second, double cost) {
    add_arcs(cut, first, second, cost, 0);
}

void min_cut_item_costs(MinCut *cut, int item, double on_first, double on_second) {
    double either_way = fmin(on_first, on_second);
    min_cut_pair_cost(cut, item, MIN_CUT_SECOND_SIDE, on_first - either_way);
    min_cut_pair_cost(cut, MIN_CUT_FIRST_SIDE, item, on_second - either_way);
}

void min_cut_transfer(MinCut *cut, int writer, const int *readers, size_t reader_count,
                      double to_second, double to_first) {
    if (reader_count == 1) {
        add_arcs(cut, writer, readers[0], to_second, to_first);
        return;
    }
    /* Each direction has a helper item, which any one reader pulls across. */
    int outward = cut->vertex_count++ - TERMINALS, inward = cut->vertex_count++ - TERMINALS;
    min_cut_pair_cost(cut, writer, outward, to_second);
    min_cut_pair_cost(cut, inward, writer, to_first);
    for (size_t i = 0; i < reader_count; i++) {
        min_cut_pair_cost(cut, outward, readers[i], INFINITY);
        min_cut_pair_cost(cut, readers[i], inward, INFINITY);
    }
}

static void activate(Flow *flow, int v) {
    int height = flow->vertices[v].height;
    flow->vertices[v].next_active = flow->levels[height].first_active;
    flow->levels[height].first_active = v;
    flow->highest_active = MAX(flow->highest_active, height);
}

static void join_level(Flow *flow, int v, int height) {
    Vertex *vertex = &flow->vertices[v];
    vertex->height = height;
    vertex->untried_arc = vertex->first_arc;
    vertex->previous = NONE;
    vertex->next = flow->levels[height].first;
    if (vertex->next != NONE)
        flow->vertices[vertex->next].previous = v;
    flow->levels[height].first = v;
    flow->highest = MAX(flow->highest, height);
}

static void leave_level(Flow *flow, int v) {
    Vertex *vertex = &flow->vertices[v];
    if (vertex->next != NONE)
        flow->vertices[vertex->next].previous = vertex->previous;
    if (vertex->previous != NONE)
        flow->vertices[vertex->previous].next = vertex->next;
    else
        flow->levels[vertex->height].first = vertex->next;
    vertex->height = flow->vertex_count;
}

/* Sets each height to the true distance to the sink. */
static void measure_heights(Flow *flow) {
    for (int v = 0; v < flow->vertex_count; v++) {
        flow->vertices[v].height = flow->vertex_count;
        flow->levels[v] = (Level){NONE, NONE};
    }
    flow->highest = flow->highest_active = flow->lifts = 0;
    int queued = 0;
    join_level(flow, SINK, 0);
    flow->queue[queued++] = SINK;
    for (int head = 0; head < queued; head++) {
        const Vertex *vertex = &flow->vertices[flow->queue[head]];
        for (int a = vertex->first_arc; a != NONE; a = flow->arcs[a].next) {
            int from = flow->arcs[a].to;
            if (flow->arcs[a ^ 1].room > 0 && flow->vertices[from].height == flow->vertex_count) {
                join_level(flow, from, vertex->height + 1);
                if (flow->vertices[from].excess > 0)
                    activate(flow, from);
                flow->queue[queued++] = from;
            }
        }
    }
}

/* Raises a vertex that has no way down. Returns whether it may still reach the sink. */
static bool lift(Flow *flow, int v) {
    int height = flow->vertices[v].height, lowest = flow->vertex_count;
    leave_level(flow, v);
    flow->lifts++;
    if (flow->levels[height].first == NONE) {
        /* No path crosses an empty level, so all above it is cut off. */
        for (; flow->highest > height; flow->highest--) {
            Level *level = &flow->levels[flow->highest];
            while (level->first != NONE)
                leave_level(flow, level->first);
            level->first_active = NONE;
        }
        return false;
    }
    for (int a = flow->vertices[v].first_arc; a != NONE; a = flow->arcs[a].next)
        if (flow->arcs[a].room > 0)
            lowest = MIN(lowest, flow->vertices[flow->arcs[a].to].height);
    if (lowest + 1 >= flow->vertex_count)
        return false;
    join_level(flow, v, lowest + 1);
    return true;
}

static void push(Flow *flow, int a, double amount) {
    flow->arcs[a].room -= amount;
    flow->arcs[a ^ 1].room += amount;
    flow->vertices[flow->arcs[a].to].excess += amount;
}

static void discharge(Flow *flow, int v) {
    Vertex *vertex = &flow->vertices[v];
    do {
        for (int a = vertex->untried_arc; a != NONE; a = flow->arcs[a].next) {
            int to = flow->arcs[a].to;
            if (!(flow->arcs[a].room > 0) || flow->vertices[to].height != vertex->height - 1)
                continue;
            double amount = MIN(vertex->excess, flow->arcs[a].room);
            if (flow->vertices[to].excess == 0)
                activate(flow, to);
            push(flow, a, amount);
            vertex->excess -= amount;
            vertex->untried_arc = a;
            if (vertex->excess == 0)
                return;
        }
    } while (lift(flow, v));
}

/* Returns the sum of the finite costs, which no allowed choice exceeds. */
static double link_arcs(Flow *flow, int arc_count) {
    double total = 0;
    for (int v = 0; v < flow->vertex_count; v++)
        flow->vertices[v].first_arc = NONE;
    for (int a = 0; a < arc_count; a++) {
        Vertex *from = &flow->vertices[flow->arcs[a ^ 1].to];
        flow->arcs[a].next = from->first_arc;
        from->first_arc = a;
        total += isinf(flow->arcs[a].room) ? 0 : flow->arcs[a].room;
    }
    return total;
}

static bool saturate(Flow *flow, int arc_count, Error *error) {
    double total = link_arcs(flow, arc_count), plenty = total > 0 ? 4 * total : 1;
    for (int a = flow->vertices[SOURCE].first_arc; a != NONE; a = flow->arcs[a].next) {
        if (isinf(flow->arcs[a].room))
            flow->arcs[a].room = plenty;
        push(flow, a, flow->arcs[a].room);
    }
    measure_heights(flow);
    while (flow->highest_active > 0) {
        Level *level = &flow->levels[flow->highest_active];
        int v = level->first_active;
        if (v == NONE) {
            flow->highest_active--;
            continue;
        }
        level->first_active = flow->vertices[v].next_active;
        discharge(flow, v);
        if (flow->lifts > flow->vertex_count / 2)
            measure_heights(flow);
    }
    measure_heights(flow);
    return flow->vertices[SINK].excess < plenty / 2 ||
           INVALID(error, "every choice of sides is forbidden");
}

bool min_cut_solve(MinCut *cut, bool *on_second, int item_count, Error *error) {
    Pool pool = {};
    size_t count = (size_t)cut->vertex_count;
    Flow flow = {.arcs = (Arc *)cut->arcs.data, .vertex_count = cut->vertex_count};
    bool ok = (!cut->out_of_memory || OUT_OF_MEMORY(error)) &&
              (flow.vertices = POOL_NEW(&pool, Vertex, count, error)) &&
              (flow.levels = POOL_NEW(&pool, Level, count, error)) &&
              (flow.queue = POOL_NEW(&pool, int, count, error)) &&
              saturate(&flow, (int)(cut->arcs.size / sizeof(Arc)), error);
    for (int i = 0; ok && i < item_count; i++)
        on_second[i] = flow.vertices[TERMINALS + i].height < flow.vertex_count;
    pool_free(&pool);
    buffer_free(&cut->arcs);
    return ok;
}
