/* cleave fog node */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/fog.h"
#include "fog/station.h"

/* A reader that has gone away must not stop the device from being controlled. */
static void print_decision(void *, json_t *decision) {
    print_json(decision, &(Error){});
    clearerr(stdout);
}

/* Opens a pipe or terminal anew, because O_NONBLOCK on the inherited one would reach every process
 * that shares it. Where that is not allowed, has_room alone keeps a write from waiting. */
static void stop_blocking(int descriptor) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0 || !(S_ISFIFO(facts.st_mode) || isatty(descriptor)))
        return;
    ShortText path = {""};
    text_append(path.text, sizeof path, "/proc/self/fd/%d", descriptor);
    int own = open(path.text, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (own < 0)
        return;
    dup2(own, descriptor);
    close(own);
}

static bool has_room(int descriptor) {
    struct pollfd output = {descriptor, POLLOUT};
    return poll(&output, 1, 0) > 0 && (output.revents & POLLOUT);
}

static void offer_decision(void *context, json_t *decision) {
    if (has_room(STDOUT_FILENO))
        print_decision(context, decision);
    else
        json_decref(decision);
}

static void offer_note(void *name, const char *line) {
    if (has_room(STDERR_FILENO))
        print_note("%s: %s", (const char *)name, line);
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
                                : on_records ? nullptr
                                             : training,
                                .stays_idle = scoring || option_text(options, FLAG_IDLE),
                                .notes = notes_from(name),
                                .announce = print_decision};
    if (!settings.node || !read_job(&settings.job, options, error) ||
        (settings.stop = watch_for_stop(error)) < 0)
        return false;
    /* Where the output is only a log, a stalled reader must not freeze the device. */
    if (settings.node->action.kind != ACTION_PRINT) {
        stop_blocking(STDOUT_FILENO);
        stop_blocking(STDERR_FILENO);
        settings.announce = offer_decision;
        settings.notes.print = offer_note;
    }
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
