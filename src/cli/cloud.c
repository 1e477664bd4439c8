/* cleave cloud, and what the operator asks of it: cleave fog retrain and cleave fog rollback */
#include "cloud/cloud.h"

#include <unistd.h>

#include "base/clock.h"
#include "cli/fog.h"
#include "fog/document.h"

static const double POLL_SECONDS = 0.05;

static bool serve(const Topology *topology, Options *options, Error *error) {
    CloudSettings settings = {topology, option_text(options, FLAG_DATABASE), watch_for_stop(error),
                              notes_from(CLOUD_NAME)};
    if (settings.stop < 0)
        return false;
    bool ok = cloud_run(&settings, error);
    close(settings.stop);
    return ok;
}

static bool run_cloud(Options *options, Error *error) {
    return with_topology(serve, HOSTS_AS_WRITTEN, options, error);
}

const Command command_cloud = {
    "cloud",
    "DIR ",
    "store a fog network's readings, and train it",
    "Serves the nodes of a centralised network until it is interrupted. `fog retrain` makes it\n"
    "train and hand out new weights, and `fog rollback` hands out earlier ones.",
    1,
    1,
    0,
    run_cloud,
    LISTED(FLAG_DATABASE, FLAG_HOSTS)};

static void note_absent(const json_t *reply) {
    const json_t *absent = json_object_get(reply, "absent");
    for (size_t i = 0; i < json_array_size(absent); i++)
        print_note("waiting for %s", json_string_value(json_array_get(absent, i)));
}

static const json_t *ask_status(Console *console, Error *error) {
    return console_ask_cloud(console, json_pack("{s:s}", "type", "status"), error);
}

static bool retrain(const Topology *topology, Options *options, Error *error) {
    Console console = {};
    CloudRun run = {};
    const json_t *reply =
        read_job(&run.job, options, error) && console_open(&console, topology, error)
            ? ask_status(&console, error)
            : nullptr;
    note_absent(reply);
    bool ok = reply != nullptr;
    while (ok && (ok = cloud_run_poll(&run, &console, error)) && !run.result)
        sleep_seconds(POLL_SECONDS);
    console_close(&console);
    return ok && print_training(run.result, options, error);
}

static bool run_retrain(Options *options, Error *error) {
    return with_topology(retrain, HOSTS_AS_WRITTEN, options, error);
}

const Command command_fog_retrain = {
    "fog retrain",
    "DIR ",
    "have the running cloud train",
    "The cloud trains on the readings that it has stored, or on the files that the nodes were\n"
    "given with --train. This waits until all nodes have switched to the new version.",
    1,
    1,
    TAKES(FLAG_JSON),
    run_retrain,
    LISTED(FLAG_SEED, FLAG_STEPS, FLAG_HOSTS)};

/* The order is stored by now, and outlives the cloud. Whoever took a failure here for a refusal
 * would repeat the command, and go back twice. */
static bool await_switch(Console *console, uint64_t version, Error *error) {
    for (double heard_at = clock_seconds();; sleep_seconds(POLL_SECONDS)) {
        const json_t *reply = ask_status(console, error);
        if (!reply && clock_seconds() > heard_at + CLOUD_PATIENCE_SECONDS)
            return FAIL_IN(error, "the nodes will switch to version %zu once the cloud is back",
                           (size_t)version);
        if (!reply)
            continue;
        heard_at = clock_seconds();
        if (json_whole(reply, "version") != version)
            return INVALID(error, "a later request to the cloud has replaced this one");
        if (json_flag(reply, "switched"))
            return true;
    }
}

static bool roll_back(const Topology *topology, Options *options, Error *error) {
    Console console = {};
    long version = 0;
    const json_t *reply = nullptr;
    if (option_number(&version, options, FLAG_VERSION, INT32_MAX, error) &&
        console_open(&console, topology, error))
        reply = console_ask_cloud(
            &console, json_pack("{s:s, s:I}", "type", "rollback", "version", (json_int_t)version),
            error);
    note_absent(reply);
    uint64_t ordered = json_whole(reply, "version");
    bool ok = reply && await_switch(&console, ordered, error);
    if (ok)
        printf("all nodes have switched to version %zu\n", (size_t)ordered);
    console_close(&console);
    return ok;
}

static bool run_rollback(Options *options, Error *error) {
    return with_topology(roll_back, HOSTS_AS_WRITTEN, options, error);
}

const Command command_fog_rollback = {
    "fog rollback",
    "DIR ",
    "have the running cloud hand out another version",
    "Waits until all nodes have switched. `fog status` lists the versions.",
    1,
    1,
    0,
    run_rollback,
    LISTED(FLAG_VERSION, FLAG_HOSTS)};
