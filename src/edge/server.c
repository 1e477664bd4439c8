/* The server's life. */
#include <unistd.h>

#include "base/clock.h"
#include "base/user_folder.h"
#include "edge/server_state.h"
#include "net/address.h"

enum { DEFAULT_TIME_LIMIT_MS = 10000, QUEUE_GRACE_SECONDS = 10 };

/* Values read or written a second on one thread, for refusing what could never end in time. */
static const double HOPEFUL_RATE = 10e9;

static bool fill_in_defaults(cleave_server_options *options, Error *error) {
    if (!options->certificate != !options->key)
        return FAIL(error, CLEAVE_ERROR_USAGE, "a certificate and its key go together");
    if (options->edge_count > 0 && !options->models)
        return FAIL(error, CLEAVE_ERROR_USAGE,
                    "only published models share their work with another server: add --models");
    if ((unsigned)options->allocation > CLEAVE_NO_ALLOCATION ||
        !(options->time_limit_ms >= 0 && options->drain_ms >= 0 &&
          options->link_bits_per_second >= 0))
        return FAIL(error, CLEAVE_ERROR_USAGE,
                    "the allocation is unknown, or an amount is negative");
    for (size_t i = 0; i < options->edge_count; i++)
        if (!endpoint_read(&(Endpoint){}, options->edges[i], error))
            return false;
    options->address = options->address ? options->address : "127.0.0.1:7480";
    options->tls |=
        options->certificate || options->state || !address_is_loopback(options->address);
    options->quota = options->quota ? options->quota : DEFAULT_QUOTA;
    options->memory =
        options->memory ? options->memory : (uint64_t)monitor_read(&(Monitor){}).memory_free;
    options->time_limit_ms =
        options->time_limit_ms ? options->time_limit_ms : DEFAULT_TIME_LIMIT_MS;
    return true;
}

/* Half of the memory keeps models loaded. The rest is for loading and running one. */
static bool open_models(Server *server, Error *error) {
    const cleave_server_options *options = &server->options;
    Path cache;
    Catalog *catalog = &server->catalog;
    *catalog =
        (Catalog){&server->store, &server->repository, workers_create(options->threads, error)};
    catalog->limits = (ModelLimits){(size_t)CLAMP(options->memory / 4, 1, MEMORY_LIMIT),
                                    options->time_limit_ms / 1e3 * HOPEFUL_RATE *
                                        (double)workers_count(catalog->workers)};
    catalog->kept_bytes = (size_t)MIN(options->memory / 2, SIZE_MAX);
    server->unpacker.limit = catalog->limits.bytes;
    server->repository.limits = catalog->limits;
    return catalog->workers && (options->store || user_cache_folder(&cache, "store", error)) &&
           store_open(&server->store, options->store ? options->store : cache.text, options->quota,
                      error) &&
           (!options->models || repository_scan(&server->repository, error));
}

/* The credential is made last, so that a start that fails does not use up the only join string. */
static bool secure(Server *server, const char *address, Error *error) {
    const cleave_server_options *options = &server->options;
    Path standard;
    if (!options->state && !user_state_folder(&standard, "server", error))
        return false;
    const char *folder = options->state ? options->state : standard.text;
    if (!(options->certificate
              ? identity_read(&server->identity, options->certificate, options->key, error)
              : identity_open(&server->identity, folder, error)) ||
        !gate_open(&server->gate, folder, error))
        return false;
    if (options->makes_no_credential || credentials_exist(folder))
        return true;
    Digest token;
    if (!credentials_add(folder, "first", DEFAULT_OWNER, 1, false, &token, error))
        return false;
    server->join = endpoint_join_string(address, &token, &server->identity.fingerprint);
    return true;
}

static double scan(void *server) {
    Error ignored; /* while the folder is away, what is loaded stays */
    repository_scan(&((Server *)server)->repository, &ignored);
    return 1;
}

static double sweep(void *argument) {
    Server *server = argument;
    double now = clock_seconds(), busy = scheduler_state(&server->scheduler).busy_seconds;
    server->busy_share = fmin((busy - server->busy_seconds) / (now - server->swept_at), 1);
    server->busy_seconds = busy;
    server->swept_at = now;
    http_server_sweep(server->http);
    return 1;
}

static bool start(Server *server, Error *error) {
    const cleave_server_options *options = &server->options;
    int listener;
    ShortText address;
    if (!fill_in_defaults(&server->options, error) ||
        !address_listen(&listener, &address, options->address, error))
        return false;
    text_append(server->url.text, sizeof server->url, "%s://%s", options->tls ? "https" : "http",
                address.text);
    if (!profile_this_machine(&server->machine, error) || !open_models(server, error) ||
        (options->tls && !secure(server, address.text, error))) {
        close(listener);
        return false;
    }
    return http_server_start(&server->http, listener, server_service(server), error) &&
           ticker_start(&server->sweeping, sweep, server, error) &&
           ticker_start(&server->allocating, roll_reallocate, &server->roll, error) &&
           (!options->models || ticker_start(&server->scanning, scan, server, error));
}

static void free_server(Server *server) {
    ticker_stop(&server->sweeping);
    ticker_stop(&server->scanning);
    http_server_stop(server->http, server->options.time_limit_ms / 1e3 + QUEUE_GRACE_SECONDS);
    ticker_stop(&server->allocating);
    roll_free(&server->roll);
    catalog_free(&server->catalog);
    repository_free(&server->repository);
    message_free(&server->reply);
    unpacker_free(&server->unpacker);
    gate_free(&server->gate);
    identity_free(&server->identity);
    free(server);
}

cleave_server *cleave_server_start(const cleave_server_options *options, cleave_error *error) {
    Server *server = memory_aligned(sizeof *server, error);
    if (!server)
        return nullptr;
    *server = (Server){
        *options,
        .repository = {&server->options, &server->log, PTHREAD_MUTEX_INITIALIZER},
        .roll = {options->allocation,
                 options->link_bits_per_second > 0 ? options->link_bits_per_second / 8 : INFINITY,
                 &server->log, PTHREAD_MUTEX_INITIALIZER},
        .scheduler = {PTHREAD_MUTEX_INITIALIZER},
        .log = {options->log, options->log_context, PTHREAD_MUTEX_INITIALIZER},
        .inflating = PTHREAD_MUTEX_INITIALIZER,
        .monitor_lock = PTHREAD_MUTEX_INITIALIZER};
    if (!start(server, error)) {
        free_server(server);
        return nullptr;
    }
    log_event(&server->log, "started",
              json_pack("{ss, si}", "url", server->url.text, "threads",
                        (int)workers_count(server->catalog.workers)));
    return server;
}

const char *cleave_server_url(const cleave_server *server) { return server->url.text; }

const char *cleave_server_join_string(const cleave_server *server) {
    return *server->join.text ? server->join.text : nullptr;
}

void cleave_server_stop(cleave_server *server) {
    if (!server)
        return;
    server->is_draining = true;
    log_event(&server->log, "stopping", nullptr);
    sleep_seconds(server->options.drain_ms / 1e3);
    free_server(server);
}
