#include "device/deploy.h"

#include "base/clock.h"
#include "net/protocol.h"

static bool upload(Remote *remote, const Digest *digest, Span data, Receipt *receipt,
                   Error *error) {
    ShortText path = {""};
    text_append(path.text, sizeof path.text, BLOBS_PATH "%s", digest->text);
    Buffer reply = {0};
    bool ok = http_call(
        remote->http,
        &(HttpCall){"PUT", path.text, &data, 1, (double)data.size / SLOW_LOADING_RATE, &reply},
        error);
    buffer_free(&reply);
    receipt->bytes_deployed += ok ? data.size : 0;
    return ok;
}

/* Only what the part needs leaves the device, whatever the server asks for. */
static bool upload_missing(Remote *remote, const Part *part, const json_t *missing,
                           Receipt *receipt, Error *error) {
    const Manifest *manifest = remote->manifest;
    json_t *wanted = json_object();
    for (size_t i = 0; i < json_array_size(missing); i++)
        json_object_set_new(wanted, json_string_value(json_array_get(missing, i)), json_true());
    bool ok = json_object_del(wanted, manifest->digest.text) != 0 ||
              upload(remote, &manifest->digest,
                     (Span){manifest->skeleton.data, manifest->skeleton.size}, receipt, error);
    for (size_t i = 0; ok && i < part->weights.count; i++) {
        const Digest *digest = &manifest->digests[part->weights.ids[i]];
        const Tensor *weight = &remote->model->graph.values[part->weights.ids[i]].tensor;
        if (*digest->text && json_object_del(wanted, digest->text) == 0)
            ok = upload(remote, digest, (Span){weight->data, tensor_bytes(weight)}, receipt, error);
    }
    json_decref(wanted);
    return ok;
}

static json_t *ask_missing(Remote *remote, const Part *part, Error *error) {
    Buffer request = {0}, reply = {0};
    json_t *header = message_write(&request, part_header(remote->model, part), error)
                         ? remote_ask(remote, "missing",
                                      &(HttpCall){.spans = &(Span){request.data, request.size},
                                                  .span_count = 1,
                                                  .reply = &reply},
                                      error)
                         : NULL;
    buffer_free(&request);
    buffer_free(&reply);
    return header;
}

/* The server can name the weights that it lacks only once it has the graph. */
static bool deploy(Remote *remote, const Part *part, Receipt *receipt, Error *error) {
    enum { GRAPH, WEIGHTS, NOTHING };
    for (int round = GRAPH; round <= NOTHING; round++) {
        json_t *header = ask_missing(remote, part, error);
        const json_t *missing = json_object_get(header, "missing");
        bool is_complete = json_array_size(missing) == 0;
        bool ok = header && upload_missing(remote, part, missing, receipt, error);
        json_decref(header);
        if (!ok || is_complete)
            return ok;
    }
    return FAIL(error, CLEAVE_ERROR_NETWORK, "it does not keep what is uploaded");
}

bool deploy_part(Remote *remote, const Part *part, Receipt *receipt, Error *error) {
    bool *has_graph = &remote->is_uploaded[remote->model->graph.value_count], has_all = *has_graph;
    for (size_t i = 0; i < part->weights.count; i++)
        has_all &= remote->is_uploaded[part->weights.ids[i]];
    if (has_all)
        return true;
    double start = clock_seconds();
    bool ok = *has_graph = deploy(remote, part, receipt, error);
    receipt->setup_seconds += clock_seconds() - start;
    if (ok)
        id_list_mark(part->weights, remote->is_uploaded);
    return ok;
}
