/* cleave fog train and cleave fog eval, which run every node on this machine */
#include <errno.h>

#include "base/clock.h"
#include "cli/fog_crew.h"
#include "fog/document.h"
#include "fog/reading.h"

static const double POLL_SECONDS_PER_NODE = 0.003, ASK_SECONDS = 1, PROGRESS_SECONDS = 5,
                    TIMEOUTS_TO_GIVE_UP = 6;

/* Until the cloud has trained, the nodes rightly say that they have no weights. */
static bool poll_nodes(Console *console, const Crew *crew, bool *are_done, Error *error) {
    const Topology *topology = crew->topology;
    if (!console_ask(console, (Range){0, topology->node_count},
                     json_pack("{s:s}", "type", "status"), ASK_SECONDS, error))
        return false;
    *are_done = true;
    for (size_t n = 0; n < topology->node_count; n++) {
        const json_t *reply = console->replies[n];
        if (json_flag(reply, "will_retry"))
            return INVALID(error, "%s: %s", topology->nodes[n].name, json_word(reply, "problem"));
        if (json_object_get(reply, "problem") && !crew->has_cloud)
            return INVALID(error, "%s", json_word(reply, "problem"));
        *are_done &=
            text_equal(json_word(reply, "phase"), "idle") && json_object_get(reply, "result");
    }
    return true;
}

/* Describes the first link that is down. A process that does not listen yet may be loading a long
 * table, and `is_starting` says so. */
static bool find_broken_link(const Console *console, bool *is_starting, Error *fault) {
    const Topology *topology = console->links.topology;
    for (size_t n = 0; n < topology->node_count; n++)
        if (!console->replies[n]) {
            *is_starting = strstr(console_fault(console, n), strerror(ECONNREFUSED)) != nullptr;
            error_set(fault, CLEAVE_ERROR_NETWORK, "no link to %s: %s", topology->nodes[n].name,
                      console_fault(console, n));
            return true;
        }
    for (size_t n = 0; n < topology->node_count; n++) {
        void *lost = json_object_iter(json_object_get(console->replies[n], "lost"));
        const char *why = lost ? json_string_value(json_object_iter_value(lost))
                               : json_word(console->replies[n], "cloud_fault");
        if (!why || !*why)
            continue;
        *is_starting = !lost && strstr(why, strerror(ECONNREFUSED));
        error_set(fault, CLEAVE_ERROR_NETWORK, "no link from %s to %s: %s", topology->nodes[n].name,
                  lost ? json_object_iter_key(lost) : CLOUD_NAME, why);
        return true;
    }
    return false;
}

typedef struct {
    double broken_at, note_at; /* 0 while all is well */
} LinkWatch;

static bool watch_links(LinkWatch *watch, const Console *console, Error *error) {
    double now = clock_seconds();
    bool is_starting;
    Error fault;
    if (!find_broken_link(console, &is_starting, &fault)) {
        *watch = (LinkWatch){};
        return true;
    }
    if (watch->note_at == 0)
        watch->note_at = now + PROGRESS_SECONDS;
    if (watch->broken_at == 0 || is_starting)
        watch->broken_at = now;
    if (now > watch->broken_at + TIMEOUTS_TO_GIVE_UP * console->links.topology->timeout) {
        *error = fault;
        return false;
    }
    if (now >= watch->note_at) {
        print_note("waiting: %s", fault.message);
        watch->note_at = now + PROGRESS_SECONDS;
    }
    return true;
}

/* Leaves each node's last status in the console, and the cloud's result in `run`. */
static bool supervise(Crew *crew, Console *console, CloudRun *run, const char *table,
                      Error *error) {
    const Topology *topology = crew->topology;
    bool ok = readings_check(table, topology, error) && crew_check(crew, error) &&
              console_open(console, topology, error);
    double note_at = clock_seconds() + PROGRESS_SECONDS;
    LinkWatch watch = {};
    for (bool is_done = false; ok && !is_done;) {
        ok = crew_tend(crew, error);
        sleep_seconds(POLL_SECONDS_PER_NODE * (double)topology->node_count);
        ok = ok && poll_nodes(console, crew, &is_done, error) &&
             watch_links(&watch, console, error) &&
             (!crew->has_cloud || cloud_run_poll(run, console, error));
        is_done = crew->has_cloud ? run->result != nullptr : is_done;
        size_t epoch = crew->has_cloud
                           ? run->epoch
                           : json_whole(json_object_get(*console->replies, "progress"), "epoch");
        if (clock_seconds() >= note_at && epoch > 0) {
            print_note("epoch %zu", epoch);
            note_at = clock_seconds() + PROGRESS_SECONDS;
        }
    }
    crew_stop(crew);
    return ok;
}

static bool train(const Topology *topology, Options *options, Error *error) {
    const char *table = options->operands.items[1], *steps = option_text(options, FLAG_STEPS),
               *seed = option_text(options, FLAG_SEED);
    Path path;
    Crew crew = {
        topology,
        {"--train", path.text, "--seed", seed ? seed : "1", steps ? "--steps" : nullptr, steps},
        option_text(options, FLAG_DATABASE),
        topology->is_centralised};
    if (crew.database && !crew.has_cloud)
        return USAGE(error, "--database needs --mode centralised");
    Console console = {};
    CloudRun run = {};
    /* The file may be called "recorded". */
    bool ok = path_format(&path, error, "%s%s", strchr(table, '/') ? "" : "./", table) &&
              read_job(&run.job, options, error) && supervise(&crew, &console, &run, table, error);
    if (ok && !run.result) {
        const json_t *last = console.replies[topology->node_count - 1];
        run.result = json_copy(json_object_get(last, "progress"));
        json_object_update(run.result, json_object_get(last, "result"));
    }
    console_close(&console);
    return ok && print_training(run.result, options, error);
}

static bool run_train(Options *options, Error *error) {
    return with_topology(train, HOSTS_LOCAL, options, error);
}

const Command command_fog_train = {
    "fog train",
    "DIR DATA.csv ",
    "train, with every node on this machine",
    "Starts each node as a process, and the cloud in centralised mode, and stops them when the\n"
    "validation loss no longer falls. An interrupted training goes on from its last checkpoint.",
    2,
    2,
    TAKES(FLAG_JSON),
    run_train,
    LISTED(FLAG_MODE, FLAG_SEED, FLAG_STEPS, FLAG_DATABASE)};

static void print_score(const char *name, const json_t *score) {
    static const char *const KEYS[] = {"accuracy", "average_precision", "r2", "rmse"};
    printf("%s:", name);
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        if (json_is_number(json_object_get(score, KEYS[i])))
            printf(" %s %.4f,", KEYS[i], json_number_value(json_object_get(score, KEYS[i])));
    printf(" on %zu rows", (size_t)json_whole(score, "rows"));
    if (json_whole(score, "rows_left_out"))
        printf(" (and left out %zu with gaps)", (size_t)json_whole(score, "rows_left_out"));
    putchar('\n');
}

/* The first actuator's figures stand at the top, and each one's under "outputs". */
static bool print_scores(const Console *console, const Options *options, Error *error) {
    const Topology *topology = console->links.topology;
    Range actuators = topology_actuators(topology);
    json_t *all = json_copy(json_object_get(console->replies[actuators.begin], "result"));
    json_t *outputs = json_object();
    for (size_t n = actuators.begin; n < actuators.end; n++) {
        json_t *score = json_object_get(console->replies[n], "result");
        json_object_set(outputs, topology->nodes[n].name, score);
        if (!option_text(options, FLAG_JSON))
            print_score(topology->nodes[n].name, score);
    }
    json_object_set_new(all, "outputs", outputs);
    if (option_text(options, FLAG_JSON))
        return print_json(all, error);
    json_decref(all);
    return true;
}

static bool evaluate(const Topology *topology, Options *options, Error *error) {
    const char *table = options->operands.items[1];
    Crew crew = {topology, {"--score", table}};
    Console console = {};
    bool ok = supervise(&crew, &console, &(CloudRun){}, table, error) &&
              print_scores(&console, options, error);
    console_close(&console);
    return ok;
}

static bool run_eval(Options *options, Error *error) {
    return with_topology(evaluate, HOSTS_LOCAL, options, error);
}

const Command command_fog_eval = {
    "fog eval",
    "DIR DATA.csv ",
    "score, with every node on this machine",
    "Starts each node as a process, sends the table's rows through them, and compares the\n"
    "actuators' answers with its labels. No cloud runs, and no device is touched.",
    2,
    2,
    TAKES(FLAG_JSON),
    run_eval};
