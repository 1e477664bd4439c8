/* cleave fog node */
#include <unistd.h>

#include "cli/fog.h"
#include "fog/station.h"

/* A reader that has gone away must not stop the device from being controlled. */
static void print_decision(void *context, json_t *decision) {
    (void)context;
    print_json(decision, &(Error){0});
    clearerr(stdout);
}

static bool serve(const Topology *topology, Options *options, Error *error) {
    const char *name = option_text(options, FLAG_NAME),
               *training = option_text(options, FLAG_TRAIN),
               *scoring = option_text(options, FLAG_SCORE);
    if (!name || (training && scoring))
        return USAGE(error, "give the node's --name, and no more than one of --train and --score");
    bool on_records = training && text_equal(training, "recorded");
    StationSettings settings = {topology,
                                topology_find(topology, name, error),
                                scoring      ? TASK_SCORE
                                : on_records ? TASK_TRAIN_ON_RECORDS
                                : training   ? TASK_TRAIN
                                             : TASK_NONE,
                                scoring      ? scoring
                                : on_records ? NULL
                                             : training,
                                .stays_idle = scoring || option_text(options, FLAG_IDLE),
                                .notes = notes_from(name),
                                .announce = print_decision};
    if (!settings.node || !read_job(&settings.job, options, error) ||
        (settings.stop = watch_for_stop(error)) < 0)
        return false;
    bool ok = station_run(&settings, error) || FAIL_IN(error, "%s", name);
    close(settings.stop);
    return ok;
}

static bool run(Options *options, Error *error) {
    return with_topology(serve, HOSTS_AS_WRITTEN, options, error);
}

const Command command_fog_node = {
    "fog node",
    "DIR --name NAME ",
    "run one node",
    "Runs a sensor, fog node or actuator until it is interrupted. Nodes may start in any order.\n"
    "An actuator prints each decision as a line of JSON, and acts once `fog arm` lets it.",
    1,
    1,
    0,
    run,
    LISTED(FLAG_NAME, FLAG_TRAIN, FLAG_SCORE, FLAG_IDLE, FLAG_SEED, FLAG_STEPS, FLAG_MODE,
           FLAG_HOSTS)};
