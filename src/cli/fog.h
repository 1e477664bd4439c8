/* What the fog commands share. */
#pragma once

#include "cli/commands.h"
#include "fog/console.h"
#include "fog/team.h"

extern const Command command_fog_arm, command_fog_disarm, command_fog_eval, command_fog_export,
    command_fog_import, command_fog_init, command_fog_keys, command_fog_node, command_fog_retrain,
    command_fog_rollback, command_fog_status, command_fog_train;

#define LISTED(...) ((const Flag[]){__VA_ARGS__, FLAG_HELP})

typedef bool FogCommand(const Topology *topology, Options *options, Error *error);

/* Runs a command on the network in the first operand's folder, with --mode and --hosts applied. */
bool with_topology(FogCommand *command, Hosts usual_hosts, Options *options, Error *error);

/* Prints on stderr, after the name if there is one. */
Notes notes_from(const char *name);

bool read_job(Job *job, const Options *options, Error *error);

/* Gives a descriptor that becomes readable on a signal to stop; -1 is a failure. */
int watch_for_stop(Error *error);

static inline bool json_flag(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

/* Long enough for the cloud or its database to restart. */
enum { CLOUD_PATIENCE_SECONDS = 30 };

/* Follows a run in the cloud. Zeroed but for the job, it starts a new one. */
typedef struct {
    Job job;
    uint64_t token;
    double heard_at;
    size_t epoch;
    json_t *result; /* once all nodes have switched to its weights */
} CloudRun;

bool cloud_run_poll(CloudRun *run, Console *console, Error *error);

/* Takes over the result, which has the members of a Progress and the counts of rows. */
bool print_training(json_t *result, const Options *options, Error *error);
