/* cleave serve */
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#include "cli/planning.h"

static void print_line(void *, const char *line) { fprintf(stderr, "%s\n", line); }

static bool read_allocation(cleave_allocation *allocation, const Options *options, Error *error) {
    static const char *const NAMES[] = {"mean", "worst", "energy", "none"};
    size_t index;
    bool ok = option_choice(&index, options, FLAG_ALLOCATE, NAMES, COUNT_OF(NAMES), error);
    *allocation = (cleave_allocation)index;
    return ok;
}

static bool read_server_options(cleave_server_options *server, cleave_edge_options *edge,
                                const Options *options, Error *error) {
    double quota = 0, time_limit = 0, drain = 0, link = 0;
    if (!read_edge_options(edge, options, error) ||
        !option_amount(&quota, options, FLAG_QUOTA, UNIT_BYTES, error) ||
        !option_amount(&time_limit, options, FLAG_TIME_LIMIT, UNIT_SECONDS, error) ||
        !option_amount(&drain, options, FLAG_DRAIN, UNIT_SECONDS, error) ||
        !option_amount(&link, options, FLAG_LINK, UNIT_BYTES_PER_SECOND, error))
        return false;
    *server = (cleave_server_options){.address = option_text(options, FLAG_LISTEN),
                                      .store = option_text(options, FLAG_STORE),
                                      .models = option_text(options, FLAG_MODELS),
                                      .state = option_text(options, FLAG_STATE),
                                      .certificate = option_text(options, FLAG_CERTIFICATE),
                                      .key = option_text(options, FLAG_KEY),
                                      .tls = option_text(options, FLAG_TLS),
                                      .makes_no_credential = option_text(options, FLAG_NO_JOIN),
                                      .quota = (uint64_t)fmin(ceil(quota), 1e18),
                                      .memory = edge->device_memory,
                                      .time_limit_ms = 1e3 * time_limit,
                                      .drain_ms = 1e3 * drain,
                                      .link_bits_per_second = 8 * link,
                                      .edges = options->flags[FLAG_EDGE].items,
                                      .edge_count = options->flags[FLAG_EDGE].count,
                                      .edge_options = edge,
                                      .log = print_line};
    edge->device_memory = 0;
    return read_threads(&server->threads, options, error) &&
           read_allocation(&server->allocation, options, error) &&
           (server->edge_count > 0 || edge->cut_count == 0 ||
            USAGE(error, "--cut needs another server: add --edge URL"));
}

/* The usual soft limit of 1,024 is below a fleet's connections. */
static void allow_many_files(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

static bool run(Options *options, Error *error) {
    /* Blocked before any thread starts, so that only sigwait sees them. */
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, nullptr);
    signal(SIGPIPE, SIG_IGN); /* whoever reads the log may go away */
    allow_many_files();
    mallopt(M_ARENA_MAX, 1); /* connections' threads take turns, and one heap stays in the cache */

    cleave_server_options settings;
    cleave_edge_options edge;
    cleave_server *server = read_server_options(&settings, &edge, options, error)
                                ? cleave_server_start(&settings, error)
                                : nullptr;
    if (!server)
        return false;
    const char *url = cleave_server_url(server), *join = cleave_server_join_string(server);
    printf("listening on %s\n", url);
    if (join)
        printf("join with %s\n", join);
    else if (strncmp(url, "https", strlen("https")) == 0)
        puts("`cleave token add NAME --address HOST:PORT` prints a join string for a device");
    fflush(stdout);
    sigwait(&stops, &(int){});
    pthread_sigmask(SIG_UNBLOCK, &stops, nullptr); /* a second one does not wait for requests */
    cleave_server_stop(server);
    return true;
}

const Command command_serve = {
    "serve",
    "",
    "run layers for devices",
    "Runs the layers that devices send it, and the models in --models, until it is interrupted.\n"
    "Any address but loopback means TLS and a credential; the first start makes both, and prints\n"
    "a join string for --edge. With --edge, it shares its own models' work with another server.",
    0,
    0,
    (SESSION_FLAGS & ~RECIPE_FLAGS) | SERVER_FLAGS,
    run};
