/* What the cloud keeps in SQL: devices, readings, runs, versions with their placements, and
 * releases. */
#pragma once

#include "cloud/sql.h"
#include "fog/network.h"
#include "fog/team.h"

/* Creates the tables, or checks that they are this network's. */
bool archive_prepare(Database *database, const Topology *topology, Error *error);

bool archive_register(Database *database, const FogNode *node, Error *error);

/* `readings` is an array of [time, value]. One that is there already is passed over. */
bool archive_add_readings(Database *database, const FogNode *node, uint64_t series, uint64_t first,
                          const json_t *readings, Error *error);

/* Appends Records: a table's in the order of its rows, or the live ones for a series of 0. */
bool archive_load_readings(Database *database, const FogNode *node, uint64_t series,
                           Buffer *records, Error *error);

typedef struct {
    uint64_t id; /* 0 if there is none */
    Job job;
    ShortText state; /* waiting, trained, failed or cancelled */
    ShortText problem;
    uint64_t version, rows, rows_left_out;
} TrainingRun;

/* Gives the run that has the token. A new token starts one, and cancels any that waits. */
bool archive_request_run(Database *database, uint64_t token, Job job, TrainingRun *run,
                         Error *error);
bool archive_waiting_run(Database *database, TrainingRun *run, Error *error);
bool archive_fail_run(Database *database, const TrainingRun *run, const char *problem,
                      Error *error);

/* Stores the weights as the next version and releases it, all or nothing. */
bool archive_finish_run(Database *database, const TrainingRun *run, const Network *network,
                        Error *error);

/* An order to all nodes to switch to a version. Each has a tag of its own, so that an old version
 * is again the newest that the nodes hold. */
typedef struct {
    uint64_t id, version, tag; /* all 0 if there is none */
    bool has_switched;
} Release;

bool archive_release(Database *database, uint64_t version, Error *error);
bool archive_latest_release(Database *database, Release *release, Error *error);

/* The version that was in force when this one was trained, or 0. */
bool archive_replaced_version(Database *database, uint64_t version, uint64_t *replaced,
                              Error *error);

bool archive_mark_switched(Database *database, const Release *release, Error *error);

/* The node's state as JSON, with the release's tag. */
json_t *archive_load_state(Database *database, const Release *release, const FogNode *node,
                           Error *error);

/* An object for each version, oldest first. */
json_t *archive_list_versions(Database *database, Error *error);
