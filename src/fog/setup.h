/* Makes a network's folder from a CSV file: the topology, the keys and a Compose file. */
#pragma once

#include "fog/shelf.h"

typedef enum { PREDICT_AS_FITS, PREDICT_CLASSES, PREDICT_VALUES } Prediction;

typedef struct {
    const char *table, *folder;
    Names targets, inputs; /* no inputs takes every column that is fit to be one */
    Prediction prediction;
    size_t hidden[MAX_HIDDEN_LAYERS], hidden_count;
    size_t fog_nodes; /* in each layer; 0 for the default */
    Squash squash;
    json_t *missing;
    bool is_centralised;
    const char *broker; /* or null, for standard input and printing */
    size_t batch;       /* 0 for the default */
    long port;          /* the first; 0 finds free ones */
} Setup;

/* Gives the new topology, and a note for each column that it passed over. It never replaces a
 * network. */
bool setup_network(Topology *topology, const Setup *setup, Notes notes, Error *error);

/* compose.yaml, with a container for each node that sees only its own keys and state. */
bool compose_write(const Topology *topology, Error *error);
