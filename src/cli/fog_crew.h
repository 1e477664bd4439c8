/* All of a network's processes on this machine, as children of this one. */
#pragma once

#include <sys/types.h>

#include "cli/fog.h"

enum { MAX_CREW_ARGUMENTS = 8 };

/* Its children start out as zeros. */
typedef struct {
    const Topology *topology;
    const char *node_arguments[MAX_CREW_ARGUMENTS], *database;
    bool has_cloud;
    pid_t children[MAX_FOG_NODES + 1];
} Crew;

/* Fails if a node is running already. */
bool crew_check(const Crew *crew, Error *error);

/* Starts each process that is not running, so also one that was killed. It fails if one has. */
bool crew_tend(Crew *crew, Error *error);
void crew_stop(Crew *crew);
