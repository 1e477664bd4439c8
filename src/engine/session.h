/* A session's insides, for the code that shares its requests with a server. */
#pragma once

#include "engine/runner.h"

/* Takes over a session's requests. It finds the inputs in the session's values. */
typedef struct {
    bool (*run)(void *state, IdList inputs, Meter *meter, Error *error);
    void (*free)(void *state);
    void *state;
} Offload;

typedef struct cleave_session {
    Model *model;
    Workers *workers;
    Runner *image_layers, *network;
    Tensor *values;   /* one for each of the graph's */
    Buffer *fed_back; /* for each input: its copy, if it was an output of the last request */
    Offload offload;
    bool has_run, has_outputs, holds_weights;
    double latency_seconds;
} Session;

/* Computes the whole request here. */
bool session_run_locally(Session *session, IdList inputs, Meter *meter, Error *error);
