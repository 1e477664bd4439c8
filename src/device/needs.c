#include "device/needs.h"

static const double FOREVER_SECONDS = 1e4;

bool needs_create(Needs *needs, const Graph *graph, Pool *pool, Error *error) {
    needs->parcels = POOL_NEW(pool, Parcel, 2 * graph->value_count + 1, error);
    needs->sides_of = POOL_NEW(pool, uint8_t, graph->value_count, error);
    return needs->parcels && needs->sides_of;
}

static uint8_t sides_in(const Needs *needs, IdList values) {
    uint8_t sides = 0;
    for (size_t i = 0; i < values.count; i++)
        sides |= values.ids[i] == NONE ? 0 : needs->sides_of[values.ids[i]];
    return sides;
}

static void add_parcel(Needs *needs, const Stock *stock, Parcel parcel) {
    size_t bytes = stock_lacks(stock, parcel);
    needs->bytes[parcel.side] += (double)bytes;
    if (bytes > 0)
        needs->parcels[needs->count++] = parcel;
}

static void need_inputs(Needs *needs, const Graph *graph, const Node *node, Side side,
                        const Stock *stock) {
    for (size_t i = 0; i < node->inputs.count; i++) {
        int id = node->inputs.ids[i];
        if (id == NONE || needs->sides_of[id] & 1 << side)
            continue;
        needs->sides_of[id] |= 1 << side;
        if (!graph->values[id].is_weight)
            continue;
        add_parcel(needs, stock, (Parcel){id, side});
        needs->edge_bytes +=
            side == SIDE_EDGE ? (double)tensor_bytes(&graph->values[id].tensor) : 0;
    }
}

void needs_reverse(Needs *needs) {
    for (size_t i = 0; i < needs->count / 2; i++) {
        Parcel first = needs->parcels[i];
        needs->parcels[i] = needs->parcels[needs->count - 1 - i];
        needs->parcels[needs->count - 1 - i] = first;
    }
}

/* A node that is no layer only transforms weights, wherever its results are needed. */
bool needs_list(Needs *needs, const Course *course, const Plan *plan, const Stock *stock) {
    const Graph *graph = &course->terms->model->graph;
    *needs = (Needs){needs->parcels, .sides_of = memset(needs->sides_of, 0, graph->value_count)};
    bool uses_server = false;
    for (size_t i = course->whole.nodes.count, layers = course->problem.layer_count; i-- > 0;) {
        int n = course->whole.nodes.ids[i];
        bool is_layer = layers > 0 && course->node_of[layers - 1] == n;
        unsigned sides = is_layer ? 1U << plan->piece_of[--layers] % 2
                                  : sides_in(needs, graph->nodes[n].outputs);
        uses_server |= sides >> SIDE_EDGE;
        for (Side side = SIDE_DEVICE; side <= SIDE_EDGE; side++)
            if (sides & 1U << side)
                need_inputs(needs, graph, &graph->nodes[n], side, stock);
    }
    needs_reverse(needs);
    if (uses_server)
        add_parcel(needs, stock, graph_parcel(stock));
    return needs->count > 0;
}

static void shun(Course *course, size_t layer, Side side) {
    ((PlanLayer *)course->problem.layers)[layer].seconds[side] += FOREVER_SECONDS;
}

void needs_avoid(Needs *needs, Course *course, const Stock *stock) {
    const Graph *graph = &course->terms->model->graph;
    for (int v = 0; v < (int)graph->value_count; v++)
        needs->sides_of[v] = (stock_lacks(stock, (Parcel){v, SIDE_DEVICE}) > 0) << SIDE_DEVICE |
                             (stock_lacks(stock, (Parcel){v, SIDE_EDGE}) > 0) << SIDE_EDGE;
    unsigned always = (stock_lacks(stock, graph_parcel(stock)) > 0) << SIDE_EDGE;
    for (size_t i = 0, layer = 0; i < course->whole.nodes.count; i++) {
        int n = course->whole.nodes.ids[i];
        IdList outputs = graph->nodes[n].outputs;
        uint8_t sides = sides_in(needs, graph->nodes[n].inputs) | always;
        bool is_layer = layer < course->problem.layer_count && course->node_of[layer] == n;
        for (size_t k = 0; !is_layer && k < outputs.count; k++)
            if (outputs.ids[k] != NONE)
                needs->sides_of[outputs.ids[k]] = sides;
        for (Side side = SIDE_DEVICE; is_layer && side <= SIDE_EDGE; side++)
            if (sides & 1U << side)
                shun(course, layer, side);
        layer += is_layer;
    }
}

static double score_with_half(Course *course, const Plan *plan, Plan *scratch, bool is_last_half) {
    const Problem *problem = &course->problem;
    double total = 0, sum = 0;
    for (size_t i = 0; i < problem->layer_count; i++)
        total += (double)(plan->piece_of[i] % 2 * problem->layers[i].weight_bytes);
    for (size_t k = 0; k < problem->layer_count; k++) {
        size_t i = is_last_half ? problem->layer_count - 1 - k : k;
        if ((sum += (double)(plan->piece_of[i] % 2 * problem->layers[i].weight_bytes)) > total / 2)
            shun(course, i, SIDE_EDGE);
    }
    Error ignored;
    return plan_choose(scratch, problem, &ignored) ? scratch->estimate.score : INFINITY;
}

bool needs_start_at_end(Course *course, const Plan *plan, Plan *scratch,
                        const Conditions *conditions) {
    double scores[2];
    for (int is_last_half = 0; is_last_half < 2; is_last_half++) {
        course_set_conditions(course, conditions);
        scores[is_last_half] = score_with_half(course, plan, scratch, is_last_half);
    }
    return scores[true] < scores[false];
}
