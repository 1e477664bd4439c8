/* Deployment: uploads, and the downloads of published models. None of it needs the turn. */
#include "edge/server_state.h"

static int reply_with_message(const Call *call, json_t *header, Error *error) {
    return status_of(message_write(&call->exchange->reply, header, error), error);
}

int answer_missing(Call *call, Error *error) {
    json_t *header = message_read_header(&call->exchange->body, error);
    if (!header)
        return HTTP_BAD_REQUEST;
    const json_t *digests = json_object_get(header, "digests");
    json_t *missing = json_object();
    for (size_t i = 0; i < json_array_size(digests); i++) {
        const char *text = json_string_value(json_array_get(digests, i));
        Digest digest;
        if (!text || !digest_read(&digest, text))
            continue;
        Progress progress =
            catalog_progress(&call->server->catalog, call->caller->credential.owner, &digest);
        if (!progress.is_whole)
            json_object_set_new(missing, digest.text, json_integer((json_int_t)progress.received));
    }
    json_decref(header);
    uint64_t room =
        MIN(store_largest_model(&call->server->store), call->server->catalog.limits.bytes);
    return reply_with_message(
        call, json_pack("{so, sI}", "missing", missing, "room", (json_int_t)room), error);
}

static size_t size_argument(const Call *call, const char *name, size_t fallback) {
    const char *text = http_argument(call->exchange, name);
    return text ? (size_t)MIN(strtoull(text, nullptr, 10), SIZE_MAX) : fallback;
}

int answer_upload(Call *call, Error *error) {
    Server *server = call->server;
    const Buffer *body = &call->exchange->body;
    Blob blob = {&server->store, call->caller->credential.owner};
    Progress progress;
    size_t size = size_argument(call, "size", body->size);
    if (!call_digest(&blob.digest, call, error) ||
        !memory_fits(0, size, server->catalog.limits.bytes, error) ||
        !blob_add(&blob, (Span){body->data, body->size}, size_argument(call, "offset", 0), size,
                  &progress, error))
        return status_of(false, error);
    server->metrics.bytes_uploaded += body->size;
    return reply_with_message(call,
                              json_pack("{sb, sI}", "whole", progress.is_whole, "received",
                                        (json_int_t)progress.received),
                              error);
}

/* Only what is published: an upload never leaves the server. */
int answer_download(Call *call, Error *error) {
    Digest digest;
    Span blob;
    if (!call_digest(&digest, call, error))
        return HTTP_BAD_REQUEST;
    Published *published = repository_find_blob(&call->server->repository, &digest, &blob);
    if (!published) {
        error_set(error, CLEAVE_ERROR_USAGE, "this version of the model is not published here");
        return HTTP_NOT_FOUND;
    }
    size_t offset = MIN(size_argument(call, "offset", 0), blob.size);
    size_t length =
        MIN(MIN(size_argument(call, "length", SIZE_MAX), LARGEST_PIECE), blob.size - offset);
    bool ok =
        buffer_append(&call->exchange->reply, (const char *)blob.data + offset, length, error);
    repository_release(&call->server->repository, published);
    return status_of(ok, error);
}

int answer_description(Call *call, Error *error) {
    json_t *header = message_read_header(&call->exchange->body, error);
    if (!header)
        return HTTP_BAD_REQUEST;
    Published *published = repository_find(&call->server->repository, json_word(header, "name"),
                                           json_word(header, "version"), error);
    int status = published ? reply_with_message(call, json_deep_copy(published->description), error)
                           : HTTP_NOT_FOUND;
    repository_release(&call->server->repository, published);
    json_decref(header);
    return status;
}
