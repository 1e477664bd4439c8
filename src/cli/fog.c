#include "cli/fog.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "fog/document.h"

bool with_topology(FogCommand *command, Hosts usual_hosts, Options *options, Error *error) {
    static const char *const HOSTS[] = {"written", "names", "local"};
    Topology topology = {};
    size_t hosts, mode;
    bool ok = option_choice(&hosts, options, FLAG_HOSTS, HOSTS, COUNT_OF(HOSTS), error) &&
              option_choice(&mode, options, FLAG_MODE, MODE_NAMES, COUNT_OF(MODE_NAMES), error) &&
              topology_read(&topology, options->operands.items[0],
                            option_text(options, FLAG_HOSTS) ? (Hosts)hosts : usual_hosts, error);
    if (ok && option_text(options, FLAG_MODE))
        topology.is_centralised = mode == 1;
    ok = ok && command(&topology, options, error);
    topology_free(&topology);
    return ok;
}

static void print_line(void *name, const char *line) {
    print_note("%s%s%s", name ? (const char *)name : "", name ? ": " : "", line);
}

Notes notes_from(const char *name) { return (Notes){print_line, (void *)name}; }

bool read_job(Job *job, const Options *options, Error *error) {
    const char *text = option_text(options, FLAG_SEED);
    long seed = text && text_equal(text, "0") ? 0 : 1, steps = 0;
    bool ok = (seed == 0 || option_number(&seed, options, FLAG_SEED, INT32_MAX, error)) &&
              option_number(&steps, options, FLAG_STEPS, INT32_MAX, error);
    *job = (Job){(uint64_t)seed, (size_t)steps};
    return ok;
}

int watch_for_stop(Error *error) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGQUIT);
    struct sigaction hang_up; /* nohup ignores it, and blocking would undo that */
    if (sigaction(SIGHUP, nullptr, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
        sigaddset(&stops, SIGHUP);
    sigprocmask(SIG_BLOCK, &stops, nullptr);
    signal(SIGPIPE, SIG_IGN); /* whoever reads the output may go away */
    signal(SIGTTIN, SIG_IGN); /* in the background, a terminal's input just ends */
    int descriptor = signalfd(-1, &stops, SFD_CLOEXEC);
    if (descriptor < 0)
        error_set_errno(error, "cannot watch for signals");
    return descriptor;
}

bool cloud_run_poll(CloudRun *run, Console *console, Error *error) {
    if (!run->token) {
        run->heard_at = clock_seconds();
        if (!tag_random(&run->token, error))
            return false;
    }
    const json_t *reply = console_ask_cloud(
        console,
        json_pack("{s:s, s:I, s:I, s:I}", "type", "train", "token", (json_int_t)run->token, "seed",
                  (json_int_t)run->job.seed, "step_limit", (json_int_t)run->job.step_limit),
        error);
    if (!reply)
        return clock_seconds() < run->heard_at + CLOUD_PATIENCE_SECONDS;
    run->heard_at = clock_seconds();
    run->epoch = json_whole(reply, "training_epoch");
    json_t *facts = json_object_get(reply, "run");
    const char *state = json_word(facts, "state");
    uint64_t version = json_whole(facts, "version");
    if (text_equal(state, "failed"))
        return INVALID(error, "%s", json_word(facts, "problem"));
    if (text_equal(state, "cancelled") || (version && version != json_whole(reply, "version")))
        return INVALID(error, "a later request to the cloud has replaced this one");
    if (!version || !json_flag(reply, "switched"))
        return true;
    run->result = json_copy(json_array_get(json_object_get(reply, "versions"), version - 1));
    json_object_update_new(run->result,
                           json_pack("{s:O, s:O}", "rows", json_object_get(facts, "rows"),
                                     "rows_left_out", json_object_get(facts, "rows_left_out")));
    return run->result || OUT_OF_MEMORY(error);
}

bool print_training(json_t *result, const Options *options, Error *error) {
    if (option_text(options, FLAG_JSON))
        return print_json(result, error);
    printf("trained on %zu rows", (size_t)json_whole(result, "rows"));
    if (json_whole(result, "rows_left_out"))
        printf(" (and left out %zu with gaps)", (size_t)json_whole(result, "rows_left_out"));
    printf(" in %zu epochs; kept epoch %zu, with a validation loss of %.4g\n",
           (size_t)json_whole(result, "epoch"), (size_t)json_whole(result, "kept_epoch"),
           json_amount(result, "kept_loss", INFINITY));
    if (json_whole(result, "version"))
        printf("all nodes have switched to version %zu\n", (size_t)json_whole(result, "version"));
    json_decref(result);
    return true;
}
