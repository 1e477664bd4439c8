/* The server's requests (docs/protocol.md). */
#include "cleave/edge.h"

#include "base/clock.h"
#include "edge/catalog.h"
#include "net/http_server.h"
#include "net/message.h"
#include "net/protocol.h"

struct cleave_server {
    HttpServer *http;
    pthread_mutex_t lock; /* for the catalog: one request computes at a time, on all the threads */
    Catalog catalog;
};

/* A request about one part of one model. */
typedef struct {
    Catalog *catalog;
    HttpExchange *exchange;
    Digest digest;
    json_t *header;
    Hosted *hosted;
    Runner *runner;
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
    return status_of(missing &&
                         message_write(&request->exchange->reply,
                                       json_pack("{so}", "missing", missing), (Cargo){0}, error),
                     error);
}

/* Layers are named by their first output, which is unique where their own names need not be. */
static json_t *layer_times(const Graph *graph, const Part *part, const double *node_seconds) {
    json_t *times = json_object();
    for (size_t i = 0; i < part->nodes.count; i++) {
        int n = part->nodes.ids[i];
        json_object_set_new(times, graph->values[graph->nodes[n].outputs.ids[0]].name,
                            json_real(node_seconds[n]));
    }
    return times;
}

static bool run_part(const PartRequest *request, Pool *pool, Error *error) {
    const Graph *graph = &request->hosted->model->graph;
    const Part *part = runner_part(request->runner);
    Tensor *values = request->hosted->values;
    Meter meter = {0};
    if (json_is_true(json_object_get(request->header, "measure")) &&
        !(meter.node_seconds = POOL_NEW(pool, double, graph->node_count, error)))
        return false;
    double start = clock_seconds();
    if (!message_read_cargo(&request->exchange->body, request->header,
                            (Cargo){graph, part->inputs, values}, error) ||
        !runner_run(request->runner, values, &meter, error))
        return false;
    json_t *header =
        json_pack("{sf, sf, so*}", "compute_seconds", clock_seconds() - start - meter.setup_seconds,
                  "setup_seconds", meter.setup_seconds, "layer_seconds",
                  meter.node_seconds ? layer_times(graph, part, meter.node_seconds) : NULL);
    return message_write(&request->exchange->reply, header, (Cargo){graph, part->outputs, values},
                         error);
}

static int answer_run(PartRequest *request, Error *error) {
    Pool pool = {0};
    bool ok = open_part(request, error) && run_part(request, &pool, error);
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
    PartRequest request = {&server->catalog, exchange, *digest,
                           message_read_header(&exchange->body, error)};
    if (!request.header)
        return HTTP_BAD_REQUEST;
    pthread_mutex_lock(&server->lock);
    int status = answer(&request, error);
    pthread_mutex_unlock(&server->lock);
    json_decref(request.header);
    return status;
}

static bool answer_probe(HttpExchange *exchange, Error *error) {
    json_t *header = message_read_header(&exchange->body, error);
    if (!header)
        return false;
    json_int_t wanted = json_integer_value(json_object_get(header, "reply_bytes"));
    json_decref(header);
    if (!buffer_resize(&exchange->reply, (size_t)CLAMP(wanted, 0, MAX_PROBE_BYTES), error))
        return false;
    memset(exchange->reply.data, 0, exchange->reply.size);
    return true;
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
        return status_of(answer_probe(exchange, error), error);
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
    *server = (cleave_server){.lock = PTHREAD_MUTEX_INITIALIZER};
    if (kernels_select(error) && store_open(&server->catalog.store, store, error) &&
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
    pthread_mutex_destroy(&server->lock);
    free(server);
}
