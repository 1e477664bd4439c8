/* The server's requests (docs/protocol.md). */
#include "cleave/edge.h"

#include "base/clock.h"
#include "edge/catalog.h"
#include "net/http_server.h"
#include "net/message.h"
#include "net/protocol.h"
#include "predict/profile.h"

struct cleave_server {
    HttpServer *http;
    pthread_mutex_t lock; /* for the catalog: one request computes at a time, on all the threads */
    Catalog catalog;
    Message reply;
    Unpacker unpacker;

    Profile machine;
    pthread_mutex_t status_lock; /* for what follows, which probes read without queueing */
    Monitor monitor;
    size_t waiting;
    double usual_seconds; /* of one request */
};

/* A request about one part of one model. */
typedef struct {
    cleave_server *server;
    Catalog *catalog;
    HttpExchange *exchange;
    Digest digest;
    json_t *header;
    Hosted *hosted;
    Runner *runner;
    double queue_seconds, compute_seconds;
} PartRequest;

static int status_of(bool ok, const Error *error) {
    if (ok)
        return HTTP_OK;
    bool is_ours = error->status == CLEAVE_ERROR_SYSTEM || error->status == CLEAVE_ERROR_MEMORY;
    return is_ours ? HTTP_SERVER_ERROR : HTTP_BAD_REQUEST;
}

static bool open_part(PartRequest *request, Error *error) {
    return (request->hosted = catalog_model(request->catalog, &request->digest, error)) &&
           (request->runner =
                catalog_runner(request->catalog, request->hosted, request->header, error));
}

/* NULL if the request failed for another reason than a missing upload. */
static json_t *find_missing(const PartRequest *request) {
    if (request->runner)
        return catalog_missing(request->catalog, request->hosted, runner_part(request->runner));
    bool lacks_model = !request->hosted && !store_has(&request->catalog->store, &request->digest);
    return lacks_model ? json_pack("[s]", request->digest.text) : NULL;
}

static int answer_missing(PartRequest *request, Error *error) {
    (void)open_part(request, error);
    json_t *missing = find_missing(request);
    return status_of(missing && message_write(&request->exchange->reply,
                                              json_pack("{so}", "missing", missing), error),
                     error);
}

static bool choose_codecs(const PartRequest *request, IdList outputs, Pool *pool, Error *error) {
    const json_t *names = json_object_get(request->header, "compress");
    IdList compressed = {0};
    if (names && !names_read(&compressed, &request->hosted->model->graph, names, pool, error))
        return false;
    for (size_t i = 0; i < outputs.count; i++)
        request->hosted->codecs[outputs.ids[i]] = CODEC_RAW;
    for (size_t i = 0; i < compressed.count; i++)
        request->hosted->codecs[compressed.ids[i]] = CODEC_ZSTD;
    return true;
}

static bool run_part(PartRequest *request, double start, Pool *pool, Error *error) {
    cleave_server *server = request->server;
    const Hosted *hosted = request->hosted;
    const Graph *graph = &hosted->model->graph;
    const Part *part = runner_part(request->runner);
    Meter meter = {0};
    double opened = clock_seconds();
    if (!choose_codecs(request, part->outputs, pool, error) ||
        !message_read_cargo(&request->exchange->body, request->header,
                            (Cargo){graph, part->inputs, hosted->values}, &server->unpacker,
                            error) ||
        !runner_run(request->runner, hosted->values, &meter, error))
        return false;
    /* Opening takes time only when it loads, and then compiling follows. */
    meter.setup_seconds += meter.setup_seconds > 0 ? opened - start : 0;
    request->compute_seconds = clock_seconds() - start - meter.setup_seconds;
    json_t *header =
        json_pack("{sf, sf, sf, sf, sf}", "compute_seconds", request->compute_seconds,
                  "image_seconds", meter.eager_seconds, "network_seconds", meter.program_seconds,
                  "setup_seconds", meter.setup_seconds, "queue_seconds", request->queue_seconds);
    return message_gather(&server->reply, header,
                          (Cargo){graph, part->outputs, hosted->values, hosted->codecs}, error) &&
           message_flatten(&request->exchange->reply, &server->reply, error);
}

static int answer_run(PartRequest *request, Error *error) {
    Pool pool = {0};
    double start = clock_seconds();
    bool ok = open_part(request, error) && run_part(request, start, &pool, error);
    pool_free(&pool);
    json_t *missing = ok ? NULL : find_missing(request);
    bool lacks_uploads = json_array_size(missing) > 0;
    json_decref(missing);
    if (!lacks_uploads)
        return status_of(ok, error);
    error_set(error, CLEAVE_ERROR_USAGE, "the model or some of its weights are not uploaded");
    return HTTP_NOT_DEPLOYED;
}

static int answer_about_part(cleave_server *server, HttpExchange *exchange, const Digest *digest,
                             int (*answer)(PartRequest *, Error *), Error *error) {
    PartRequest request = {server, &server->catalog, exchange, *digest,
                           message_read_header(&exchange->body, error)};
    if (!request.header)
        return HTTP_BAD_REQUEST;
    double arrived = clock_seconds();
    pthread_mutex_lock(&server->status_lock);
    server->waiting++;
    pthread_mutex_unlock(&server->status_lock);

    pthread_mutex_lock(&server->lock);
    request.queue_seconds = clock_seconds() - arrived;
    int status = answer(&request, error);
    pthread_mutex_unlock(&server->lock);

    pthread_mutex_lock(&server->status_lock);
    server->waiting--;
    if (request.compute_seconds > 0)
        server->usual_seconds += 0.3 * (request.compute_seconds - server->usual_seconds);
    pthread_mutex_unlock(&server->status_lock);
    json_decref(request.header);
    return status;
}

static bool answer_probe(cleave_server *server, HttpExchange *exchange, Error *error) {
    size_t threads = workers_count(server->catalog.workers);
    pthread_mutex_lock(&server->status_lock);
    SystemState state = monitor_read(&server->monitor);
    double queue_seconds = (double)server->waiting * server->usual_seconds;
    pthread_mutex_unlock(&server->status_lock);
    return message_write(&exchange->reply,
                         json_pack("{so, si, sf, sf}", "machine",
                                   profile_machine_json(&server->machine), "threads", (int)threads,
                                   "share", system_share(&state, threads), "queue_seconds",
                                   queue_seconds),
                         error);
}

/* Matches PREFIX DIGEST SUFFIX. */
static bool is_route(const HttpExchange *exchange, const char *method, const char *prefix,
                     Digest *digest, const char *suffix) {
    size_t length = strlen(prefix);
    if (!text_equal(exchange->method, method) || strncmp(exchange->path, prefix, length) != 0)
        return false;
    const char *rest =
        digest ? digest_read(digest, exchange->path + length) : exchange->path + length;
    return rest && text_equal(rest, suffix);
}

static int answer(void *context, HttpExchange *exchange, Error *error) {
    cleave_server *server = context;
    Digest digest;
    if (is_route(exchange, "POST", MODELS_PATH, &digest, "/run"))
        return answer_about_part(server, exchange, &digest, answer_run, error);
    if (is_route(exchange, "POST", MODELS_PATH, &digest, "/missing"))
        return answer_about_part(server, exchange, &digest, answer_missing, error);
    if (is_route(exchange, "PUT", BLOBS_PATH, &digest, ""))
        return status_of(store_put(&server->catalog.store, &digest, &exchange->body, error), error);
    if (is_route(exchange, "POST", PROBE_PATH, NULL, ""))
        return status_of(answer_probe(server, exchange, error), error);
    if (is_route(exchange, "GET", HEALTH_PATH, NULL, ""))
        return HTTP_OK;
    error_set(error, CLEAVE_ERROR_USAGE, "there is no %s %s here", exchange->method,
              exchange->path);
    return HTTP_NOT_FOUND;
}

cleave_server *cleave_server_start(const char *address, const char *store, int threads,
                                   cleave_error *error) {
    cleave_server *server = memory_aligned(sizeof *server, error);
    if (!server)
        return NULL;
    *server = (cleave_server){.lock = PTHREAD_MUTEX_INITIALIZER,
                              .status_lock = PTHREAD_MUTEX_INITIALIZER};
    if (profile_this_machine(&server->machine, error) &&
        store_open(&server->catalog.store, store, error) &&
        (server->catalog.workers = workers_create(threads, error)) &&
        (server->http = http_server_start(address, answer, server, error)))
        return server;
    cleave_server_stop(server);
    return NULL;
}

const char *cleave_server_url(const cleave_server *server) { return http_server_url(server->http); }

void cleave_server_stop(cleave_server *server) {
    if (!server)
        return;
    http_server_stop(server->http);
    catalog_free(&server->catalog);
    message_free(&server->reply);
    unpacker_free(&server->unpacker);
    pthread_mutex_destroy(&server->lock);
    free(server);
}
