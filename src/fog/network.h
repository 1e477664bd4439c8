/* A whole network's weights in one place, to and from ONNX. */
#pragma once

#include "fog/shelf.h"

/* Zeroed, it can be freed. */
typedef struct {
    const Topology *topology;
    NodeState states[MAX_FOG_NODES];
} Network;

/* The newest weights that all nodes hold. A node that is not running is looked up in the folder. */
bool network_collect(Network *network, const Topology *topology, Notes notes, Error *error);

/* Writes each node's state into the folder, beside the one that it has now. */
bool network_install(Network *network, Notes notes, Error *error);
void network_free(Network *network);

/* What each neuron of the first or last layer is: a column, or "column=class". A model's metadata
 * holds these lists. */
json_t *network_columns(const Topology *topology, size_t layer);
#define INPUTS_PROPERTY "cleave.inputs"
#define OUTPUTS_PROPERTY "cleave.outputs"

/* One input of raw readings, with the scaling as layers, and one output for each actuator. */
bool network_export(const Network *network, const char *path, Error *error);

/* From a multilayer perceptron with the topology's sizes and activation. */
bool network_import(Network *network, const Topology *topology, const char *path, Error *error);
