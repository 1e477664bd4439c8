/* The cloud of centralised mode: it stores the nodes' readings, trains when the operator asks, and
 * hands out weights. All that it must remember is in its database. */
#pragma once

#include "fog/shelf.h"

typedef struct {
    const Topology *topology;
    const char *database; /* a file or a postgresql:// URL; null for a file in the folder */
    int stop;             /* a descriptor that becomes readable when it should stop */
    Notes notes;
} CloudSettings;

/* Returns when it is told to stop, and fails only at the start. */
bool cloud_run(const CloudSettings *settings, Error *error);
