/* Credentials. Each two holders that talk share a key of their own, so that a stolen node cannot
 * speak for another. keys/NAME.json has NAME's side of its pairs. */
#pragma once

#include "fog/topology.h"

/* For each node, the cloud and the operator. It replaces any earlier ones. */
bool keys_create(const Topology *topology, Error *error);

/* An object with a key under each peer's name. */
json_t *keys_read(const Topology *topology, const char *holder, Error *error);
