/* One node of a fog network, as a running process. */
#pragma once

#include "fog/actuator.h"
#include "fog/team.h"

/* What a node does before it runs on live readings. A fog node follows the others. */
typedef enum { TASK_NONE, TASK_TRAIN, TASK_TRAIN_ON_RECORDS, TASK_SCORE } Task;

typedef struct {
    const Topology *topology;
    const FogNode *node;
    Task task;
    const char *table; /* a CSV file with the node's column, to train or score on */
    Job job;
    bool stays_idle; /* after the task; it then touches no device */
    int stop;        /* a descriptor that becomes readable when it should stop */
    Notes notes;
    Announce *announce;
    void *context;
} StationSettings;

/* Returns when it is told to stop. It fails at the start, or at the end if the safe command is not
 * delivered. Other troubles become notes and part of its status, and it carries on when it can. */
bool station_run(const StationSettings *settings, Error *error);
