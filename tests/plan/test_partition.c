#include <math.h>
#include <stdio.h>

#include "plan/partition.h"
#include "unit.h"

/* Value 0 is the input, and node n makes value n + 1 from two earlier ones. */
enum { NODES = 9 };

typedef struct {
    int ids[NODES + 1], reads[NODES][2];
    double device[NODES], edge[NODES];
    size_t bytes[NODES + 1];
    Link link;
} Case;

static double latency(const Case *c, unsigned on_edge) {
    double total = on_edge ? c->link.round_trip_seconds : 0;
    bool is_sent[NODES + 1] = {0};
    for (int n = 0; n < NODES; n++) {
        bool is_remote = on_edge >> n & 1;
        total += is_remote ? c->edge[n] : c->device[n];
        for (int i = 0; i < 2; i++) {
            bool is_made_remotely = (on_edge << 1) >> c->reads[n][i] & 1;
            if (is_made_remotely && !is_remote)
                return INFINITY;
            is_sent[c->reads[n][i]] |= is_remote && !is_made_remotely;
        }
    }
    for (int v = 0; v <= NODES; v++)
        total += is_sent[v] ? (double)c->bytes[v] / c->link.up_rate : 0;
    return total + (on_edge >> (NODES - 1) ? (double)c->bytes[NODES] / c->link.down_rate : 0);
}

static void make_case(Case *c, Graph *graph) {
    Error error;
    c->link = (Link){drand48(), 100 + 2000 * drand48(), 2000};
    for (int v = 0; v <= NODES; v++) {
        char name[] = {(char)('a' + v), 0};
        c->ids[v] = graph_value(graph, name, &error);
        c->bytes[v] = (size_t)(lrand48() % (v ? 2000 : 8000));
    }
    for (int n = 0; n < NODES; n++) {
        c->reads[n][0] = n;
        c->reads[n][1] = (int)(lrand48() % (n + 1));
        c->device[n] = drand48();
        c->edge[n] = drand48() / 3;
        assert_true(graph_add_node(
            graph, &(Node){"", "Add", "", {c->reads[n], 2}, {&c->ids[n + 1], 1}}, &error));
    }
}

static void the_choice_matches_brute_force(void **state) {
    (void)state;
    srand48(1);
    int split_count = 0, local_count = 0;
    for (int round = 0; round < 500; round++) {
        Graph graph = {0};
        Case c;
        Part part;
        Error error;
        size_t side_of[NODES];
        make_case(&c, &graph);
        assert_true(part_trace(&part, &graph, (IdList){c.ids, 1}, (IdList){c.ids + NODES, 1},
                               &graph.pool, &error));
        assert_true(partition_choose(side_of, &part, &graph,
                                     &(Costs){c.device, c.edge, c.bytes, c.link}, &error));
        unsigned chosen = 0;
        for (int n = 0; n < NODES; n++)
            chosen |= (unsigned)side_of[n] << n;
        /* It stays local unless it gains 5%. */
        for (unsigned other = 0; other < 1U << NODES; other++)
            assert_true((chosen ? 1 : 0.95) * latency(&c, chosen) <= latency(&c, other) + 1e-9);
        split_count += chosen && !(chosen & 1);
        local_count += !chosen;
        graph_free(&graph);
    }
    assert_true(split_count > 20 && local_count > 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_choice_matches_brute_force)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
