/* The Open Inference Protocol, for published models. */
#include "edge/server_state.h"
#include "net/oip.h"

typedef struct {
    const Call *call;
    Published *published;
    OipRequest request;
} Inference;

static OipModel oip_model(const Published *published) {
    return (OipModel){published->model, published->name.text, published->version.text};
}

static const Tensor *run_here(Inference *inference, Meter *meter, Error *error) {
    const OipRequest *request = &inference->request;
    Hosted *hosted =
        catalog_published(&inference->call->server->catalog, inference->published, error);
    if (!hosted)
        return nullptr;
    const Model *model = hosted->model;
    bool is_image = request->image.data != nullptr;
    bool ok = is_image
                  ? model_bind_image(model, hosted->values,
                                     (ImageFile){request->image.data, request->image.size}, error)
                  : model_bind_inputs(model, hosted->values, request->inputs, request->input_count,
                                      error);
    Runner *runner =
        ok ? hosted_runner(hosted, is_image ? model_first_inputs(model) : model->graph.inputs,
                           model->graph.outputs, error)
           : nullptr;
    return runner && runner_run(runner, hosted->values, meter, error) ? hosted->values : nullptr;
}

static const Tensor *run_with_others(const Inference *inference, Error *error) {
    const OipRequest *request = &inference->request;
    Session *session = inference->published->session;
    bool ok =
        request->image.data
            ? cleave_session_run_image(session, request->image.data, request->image.size, error)
            : cleave_session_run(session, request->inputs, request->input_count, error);
    const char *warning = cleave_session_report(session).warning;
    if (ok && warning)
        log_frequent_event(&inference->call->server->log, "edge_failed",
                           json_pack("{so}", "error", json_text(warning)));
    return ok ? session->values : nullptr;
}

static int take_turn(void *context, Meter *meter, const Turn *, Error *error) {
    Inference *inference = context;
    HttpExchange *exchange = inference->call->exchange;
    const Tensor *values = inference->published->session ? run_with_others(inference, error)
                                                         : run_here(inference, meter, error);
    size_t json_length;
    if (!values || !oip_write_reply(&exchange->reply, &json_length, &inference->request,
                                    oip_model(inference->published), values, error))
        return status_of(false, error);
    if (json_length == 0) {
        exchange->content_type = "application/json";
    } else {
        exchange->extra_header = OIP_LENGTH_HEADER;
        snprintf(exchange->extra_value.text, sizeof exchange->extra_value, "%zu", json_length);
    }
    return HTTP_OK;
}

static int read_request(Inference *inference, Error *error) {
    Server *server = inference->call->server;
    HttpExchange *exchange = inference->call->exchange;
    const char *encoding = http_header(exchange, "Content-Encoding");
    if (encoding)
        pthread_mutex_lock(&server->inflating);
    int status = status_of(oip_read_request(&inference->request, inference->published->model,
                                            (Span){exchange->body.data, exchange->body.size},
                                            http_header(exchange, OIP_LENGTH_HEADER), encoding,
                                            server->catalog.limits.bytes, error),
                           error);
    size_t growth =
        inference->request.pool.bytes - MIN(inference->request.pool.bytes, exchange->body.size);
    if (status == HTTP_OK && !http_charge(exchange, growth, error))
        status = HTTP_OVERLOADED;
    if (encoding)
        pthread_mutex_unlock(&server->inflating);
    return status;
}

static int infer(const Call *call, Published *published, Error *error) {
    Inference inference = {call, published};
    int status = read_request(&inference, error);
    double patience = inference.request.timeout_seconds;
    if (status == HTTP_OK)
        status = roll_meet(&call->server->roll, &call->caller->client, &call->caller->credential,
                           nullptr, nullptr, error)
                     ? call_with_turn(call, &published->manifest.digest, patience, patience > 0,
                                      take_turn, &inference, error)
                     : status_of(false, error);
    oip_request_free(&inference.request);
    return status;
}

static int with_model(const Call *call, int (*answer)(const Call *, Published *, Error *),
                      Error *error) {
    Repository *repository = &call->server->repository;
    Published *published =
        repository_find(repository, call->words[0].text, call->words[1].text, error);
    int status = !published ? HTTP_NOT_FOUND : answer ? answer(call, published, error) : HTTP_OK;
    repository_release(repository, published);
    return status;
}

static int give_metadata(const Call *call, Published *published, Error *error) {
    json_t *index = repository_index(&call->server->repository), *versions = json_array();
    for (size_t i = 0; i < json_array_size(index); i++)
        if (text_equal(json_word(json_array_get(index, i), "name"), published->name.text))
            json_array_append(versions, json_object_get(json_array_get(index, i), "version"));
    json_decref(index);
    return reply_with_json(call, oip_model_metadata(oip_model(published), versions), error);
}

static int give_config(const Call *call, Published *published, Error *error) {
    return reply_with_json(call, oip_model_config(oip_model(published)), error);
}

int answer_inference(Call *call, Error *error) { return with_model(call, infer, error); }
int answer_model_ready(Call *call, Error *error) { return with_model(call, nullptr, error); }
int answer_model_metadata(Call *call, Error *error) {
    return with_model(call, give_metadata, error);
}
int answer_model_config(Call *call, Error *error) { return with_model(call, give_config, error); }
int answer_server_metadata(Call *call, Error *error) {
    return reply_with_json(call, oip_server_metadata(), error);
}

int answer_index(Call *call, Error *error) {
    json_t *index = repository_index(&call->server->repository);
    for (size_t i = 0; i < json_array_size(index); i++)
        json_object_set_new(json_array_get(index, i), "state", json_string("READY"));
    return reply_with_json(call, index, error);
}
