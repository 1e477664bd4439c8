/* A device's requests: running a part of a model, and probing. */
#include "base/clock.h"
#include "edge/server_state.h"

enum { LONGEST_PATIENCE_SECONDS = 60 };

typedef struct {
    const Call *call;
    Digest digest;
    json_t *header, *reply_header;
    Pool pool;
    Hosted *hosted;
    Runner *runner;
} PartRequest;

/* Starts the reply's header with the ruling, if the device has applied for one. */
static json_t *meet_sender(const Call *call, const json_t *header, Error *error) {
    Application application;
    Ruling ruling = {};
    bool applies = application_read(&application, header);
    if (!roll_meet(&call->server->roll, &call->caller->client, &call->caller->credential,
                   applies ? &application : nullptr, &ruling, error))
        return nullptr;
    json_t *reply = json_object();
    if (!reply)
        (void)OUT_OF_MEMORY(error);
    else if (applies)
        ruling_write(reply, ruling);
    return reply;
}

static bool read_names(IdList *ids, PartRequest *request, const char *key, Error *error) {
    return names_read(ids, &request->hosted->model->graph, json_object_get(request->header, key),
                      &request->pool, error);
}

static bool open_part(PartRequest *request, Error *error) {
    const Call *call = request->call;
    IdList inputs, outputs, compressed = {};
    if (!(request->hosted = catalog_upload(&call->server->catalog, call->caller->credential.owner,
                                           &request->digest, error)) ||
        !read_names(&inputs, request, "inputs", error) ||
        !read_names(&outputs, request, "outputs", error) ||
        (json_object_get(request->header, "compress") &&
         !read_names(&compressed, request, "compress", error)))
        return false;
    hosted_keep_stored(request->hosted);
    for (size_t i = 0; i < outputs.count; i++)
        request->hosted->codecs[outputs.ids[i]] = CODEC_RAW;
    for (size_t i = 0; i < compressed.count; i++)
        request->hosted->codecs[compressed.ids[i]] = CODEC_ZSTD;
    return (request->runner = hosted_runner(request->hosted, inputs, outputs, error)) != nullptr;
}

static bool run_part(PartRequest *request, Meter *meter, const Turn *turn, Error *error) {
    Server *server = request->call->server;
    HttpExchange *exchange = request->call->exchange;
    double start = clock_seconds();
    if (!open_part(request, error))
        return false;
    const Hosted *hosted = request->hosted;
    const Graph *graph = &hosted->model->graph;
    const Part *part = runner_part(request->runner);
    double opened = clock_seconds();
    if (!message_read_cargo(&exchange->body, request->header,
                            (Cargo){graph, part->inputs, hosted->values}, &server->unpacker,
                            error) ||
        !runner_run(request->runner, hosted->values, meter, error))
        return false;
    /* Opening takes time only when it loads, and then compiling follows. */
    meter->setup_seconds += meter->setup_seconds > 0 ? opened - start : 0;
    const struct {
        const char *key;
        double seconds;
    } times[] = {{"compute_seconds", clock_seconds() - turn->start - meter->setup_seconds},
                 {"image_seconds", meter->eager_seconds},
                 {"network_seconds", meter->program_seconds},
                 {"setup_seconds", meter->setup_seconds},
                 {"queue_seconds", turn->queue_seconds}};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        if (times[i].seconds > 0)
            json_object_set_new_nocheck(request->reply_header, times[i].key,
                                        json_real(times[i].seconds));
    return message_gather(&server->reply, json_incref(request->reply_header),
                          (Cargo){graph, part->outputs, hosted->values, hosted->codecs}, error) &&
           memory_fits(0, spans_size(server->reply.spans, server->reply.span_count),
                       server->catalog.limits.bytes, error) &&
           message_flatten(&exchange->reply, &server->reply, error);
}

static bool lacks_uploads(const PartRequest *request) {
    const Call *call = request->call;
    if (request->runner)
        return hosted_lacks_weights(request->hosted, runner_part(request->runner));
    return !request->hosted && !catalog_progress(&call->server->catalog,
                                                 call->caller->credential.owner, &request->digest)
                                    .is_whole;
}

static int take_turn(void *request, Meter *meter, const Turn *turn, Error *error) {
    bool ok = run_part(request, meter, turn, error);
    if (ok || !lacks_uploads(request))
        return status_of(ok, error);
    error_set(error, CLEAVE_ERROR_USAGE, "the model or some of its weights are not uploaded");
    return HTTP_NOT_DEPLOYED;
}

int answer_run(Call *call, Error *error) {
    PartRequest request = {call};
    bool ok = call_digest(&request.digest, call, error) &&
              (request.header = message_read_header(&call->exchange->body, error)) &&
              (request.reply_header = meet_sender(call, request.header, error));
    int status =
        ok ? call_with_turn(
                 call, &request.digest,
                 json_amount(request.header, "patience_seconds", LONGEST_PATIENCE_SECONDS),
                 json_is_true(json_object_get(request.header, "live")), take_turn, &request, error)
           : status_of(false, error);
    json_decref(request.header);
    json_decref(request.reply_header);
    pool_free(&request.pool);
    return status;
}

int answer_probe(Call *call, Error *error) {
    Server *server = call->server;
    json_t *header = message_read_header(&call->exchange->body, error);
    json_t *reply = header ? meet_sender(call, header, error) : nullptr;
    size_t padding = (size_t)json_amount(header, "padding", SMALL_BODY);
    json_decref(header);
    if (!reply)
        return status_of(false, error);
    size_t threads = workers_count(server->catalog.workers);
    pthread_mutex_lock(&server->monitor_lock);
    SystemState state = monitor_read(&server->monitor);
    pthread_mutex_unlock(&server->monitor_lock);
    json_object_update_new(
        reply, json_pack("{so, si, sf, sf}", "machine", profile_machine_json(&server->machine),
                         "threads", (int)threads, "share", system_share(&state, threads),
                         "queue_seconds", scheduler_state(&server->scheduler).wait_seconds));
    return status_of(message_write(&call->exchange->reply, reply, error) &&
                         message_pad(&call->exchange->reply, padding, error),
                     error);
}
