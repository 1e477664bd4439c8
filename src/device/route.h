/* A model divided into pieces that run in turn on the device and on the server, device first. */
#pragma once

#include "device/remote.h"
#include "engine/session.h"

typedef struct {
    RemotePart remote;
    Runner *local; /* made when the piece first runs here */
} Leg;

typedef struct {
    Pool pool;
    Part whole;
    Leg *legs; /* NULL until the route is divided */
    size_t leg_count;
    const char *cut; /* the names of the tensors that go to the server */
} Route;

static inline bool leg_is_remote(size_t index) { return index % 2 == 1; }

/* Each of the divisions expects a route that is started. Free it even if they fail. */
bool route_start(Route *route, const Graph *graph, IdList inputs, Error *error);
void route_free(Route *route);

bool route_divide_at(Route *route, const Graph *graph, const IdList *frontiers, size_t count,
                     Error *error);

/* `side_of` has 0 (the device) or 1 (the server) for each node. */
bool route_divide_by_side(Route *route, const Graph *graph, const size_t *side_of, Error *error);

bool leg_run_locally(Leg *leg, const Session *session, Meter *meter, Error *error);
