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
    size_t *piece_of, node_count;
    Leg *legs;
    size_t leg_count;
    const char *cut; /* the names of the tensors that go to the server */
} Route;

static inline bool leg_is_remote(size_t index) { return index % 2 == 1; }

Route *route_create(const Graph *graph, IdList inputs, const size_t *piece_of, size_t piece_count,
                    Error *error);
void route_free(Route *route);
bool route_is(const Route *route, IdList inputs, const size_t *piece_of);

bool route_run_locally(Route *route, size_t index, Session *session, Meter *meter, Error *error);
