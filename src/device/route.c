#include "device/route.h"

#include "base/clock.h"

bool route_start(Route *route, const Graph *graph, IdList inputs, Error *error) {
    route_free(route);
    return part_trace(&route->whole, graph, inputs, graph->outputs, &route->pool, error);
}

void route_free(Route *route) {
    for (size_t i = 0; i < route->leg_count; i++) {
        runner_free(route->legs[i].local);
        buffer_free(&route->legs[i].remote.reply);
    }
    pool_free(&route->pool);
    *route = (Route){0};
}

static bool name_cut(Route *route, const Graph *graph, Division division, Error *error) {
    Buffer names = {0};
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

static bool make_legs(Route *route, const Graph *graph, Division division, Error *error) {
    if (!name_cut(route, graph, division, error) ||
        !(route->legs = POOL_NEW(&route->pool, Leg, division.count, error)))
        return false;
    for (; route->leg_count < division.count; route->leg_count++)
        route->legs[route->leg_count].remote.part = &division.pieces[route->leg_count];
    return true;
}

bool route_divide_at(Route *route, const Graph *graph, const IdList *frontiers, size_t count,
                     Error *error) {
    Division division;
    return part_cut(&division, &route->whole, graph, frontiers, count, &route->pool, error) &&
           make_legs(route, graph, division, error);
}

bool route_divide_by_side(Route *route, const Graph *graph, const size_t *side_of, Error *error) {
    Division division;
    return part_divide(&division, &route->whole, graph, side_of, 2, &route->pool, error) &&
           make_legs(route, graph, division, error);
}

bool leg_run_locally(Leg *leg, const Session *session, Meter *meter, Error *error) {
    const Part *part = leg->remote.part;
    if (!leg->local) {
        double start = clock_seconds();
        leg->local =
            runner_create(session->model, session->workers, part->inputs, part->outputs, error);
        meter->setup_seconds += clock_seconds() - start;
    }
    return leg->local && runner_run(leg->local, session->values, meter, error);
}
