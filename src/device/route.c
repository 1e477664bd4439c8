#include "device/route.h"

#include "base/clock.h"

void route_free(Route *route) {
    for (size_t i = 0; i < route->leg_count; i++) {
        runner_free(route->legs[i].local);
        remote_part_free(&route->legs[i].remote);
    }
    pool_free(&route->pool);
    free(route);
}

static bool name_cut(Route *route, const Graph *graph, Division division, Error *error) {
    Buffer names = {};
    bool ok = true;
    for (size_t piece = 0; piece < division.count; piece++) {
        IdList sent = division.pieces[piece].inputs;
        for (size_t i = 0; ok && leg_is_remote(piece) && i < sent.count; i++) {
            const char *name = graph->values[sent.ids[i]].name;
            ok = buffer_append(&names, ",", names.size > 0, error) &&
                 buffer_append(&names, name, strlen(name), error);
        }
    }
    ok = ok && (route->cut = pool_copy(&route->pool, names.data, names.size, error));
    buffer_free(&names);
    return ok;
}

Route *route_create(const Graph *graph, IdList inputs, const size_t *piece_of, size_t piece_count,
                    Error *error) {
    Route *route = memory_aligned(sizeof *route, error);
    if (!route)
        return nullptr;
    *route = (Route){.node_count = graph->node_count};
    Pool *pool = &route->pool;
    Division division;
    if (!part_trace(&route->whole, graph, inputs, graph->outputs, pool, error) ||
        !(route->piece_of =
              pool_copy(pool, piece_of, graph->node_count * sizeof *piece_of, error)) ||
        !part_divide(&division, &route->whole, graph, piece_of, piece_count, pool, error) ||
        !name_cut(route, graph, division, error) ||
        !(route->legs = POOL_NEW(pool, Leg, piece_count, error))) {
        route_free(route);
        return nullptr;
    }
    for (; route->leg_count < piece_count; route->leg_count++)
        route->legs[route->leg_count].remote.part = &division.pieces[route->leg_count];
    return route;
}

bool route_is(const Route *route, IdList inputs, const size_t *piece_of) {
    return id_list_equal(route->whole.inputs, inputs) &&
           memcmp(route->piece_of, piece_of, route->node_count * sizeof *piece_of) == 0;
}

bool route_run_locally(Route *route, size_t index, Session *session, Meter *meter, Error *error) {
    Leg *leg = &route->legs[index];
    const Part *part = leg->remote.part;
    if (part->nodes.count == route->whole.nodes.count)
        return session_run_locally(session, route->whole.inputs, meter, error);
    if (!leg->local) {
        double start = clock_seconds();
        leg->local =
            runner_create(session->model, session->workers, part->inputs, part->outputs, error);
        meter->setup_seconds += clock_seconds() - start;
    }
    return leg->local && runner_run(leg->local, session->values, meter, error);
}
