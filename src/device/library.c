#include "device/library.h"

#include "base/json.h"
#include "base/user_folder.h"
#include "cleave/edge.h"
#include "graph/onnx_read.h"
#include "net/manifest.h"
#include "net/message.h"
#include "net/protocol.h"

static Blob blob_of(Library *library, const Digest *digest) {
    return (Blob){&library->store, "fetched", *digest};
}

Progress library_progress(Library *library, const Digest *digest) {
    Blob blob = blob_of(library, digest);
    return blob_progress(&blob);
}

bool library_fetch_piece(Library *library, HttpClient *http, const Digest *digest, size_t size,
                         size_t most, Progress *progress, Transfer *transfer, Error *error) {
    Blob blob = blob_of(library, digest);
    *transfer = (Transfer){};
    if ((*progress = blob_progress(&blob)).is_whole)
        return true;
    size_t offset = MIN(progress->received, size),
           length = MIN(MIN(most, LARGEST_PIECE), size - offset);
    ShortText path = {""};
    text_append(path.text, sizeof path, BLOBS_PATH "%s?offset=%zu&length=%zu", digest->text, offset,
                length);
    Buffer piece = {};
    HttpCall call = {"GET", path.text, .reply = &piece};
    bool ok = http_call(http, &call, error) &&
              (piece.size == length ||
               FAIL(error, CLEAVE_ERROR_NETWORK, "it sent a weight of another size")) &&
              blob_add(&blob, (Span){piece.data, piece.size}, offset, size, progress, error);
    *transfer = (Transfer){0, piece.size, call.seconds};
    library->bytes_fetched += ok ? piece.size : 0;
    buffer_free(&piece);
    return ok;
}

static bool fetch_from(Library *library, HttpClient *http, const Digest *digest, size_t size,
                       Error *error) {
    Progress progress = {};
    for (size_t pieces = 2 * divide_up(size, LARGEST_PIECE) + 2; pieces > 0 && !progress.is_whole;
         pieces--)
        if (!library_fetch_piece(library, http, digest, size, SIZE_MAX, &progress, &(Transfer){},
                                 error))
            return FAIL_IN(error, "cannot fetch the model from %s", http_client_url(http));
    return true;
}

/* A cached copy that turns out damaged is fetched again. */
static bool fetch_blob(Library *library, const Digest *digest, size_t size, Buffer *bytes,
                       Error *error) {
    Blob blob = blob_of(library, digest);
    if (blob_read(&blob, size, bytes, error))
        return true;
    for (size_t tried = 0; tried < library->server_count; tried++) {
        if (fetch_from(library, library->servers[library->current], digest, size, error))
            return blob_read(&blob, size, bytes, error);
        library->current = (library->current + 1) % library->server_count;
    }
    return false;
}

static bool fetch_weight(void *library, Value *weight, Error *error) {
    Digest digest;
    Buffer bytes = {};
    bool ok = weight_digest(&digest, weight, error) &&
              fetch_blob(library, &digest, tensor_bytes(&weight->tensor), &bytes, error) &&
              weight_adopt(weight, &bytes, error);
    buffer_free(&bytes);
    return ok;
}

static void free_library(void *state) {
    Library *library = state;
    for (size_t i = 0; i < library->server_count; i++)
        http_client_free(library->servers[i]);
    free(library);
}

Library *library_of(const Model *model) {
    return model->source.fetch == fetch_weight ? model->source.state : nullptr;
}

static bool ask_for_description(HttpClient *http, const char *name, HttpCall *call, Error *error) {
    const char *colon = strrchr(name, ':');
    Buffer request = {};
    bool ok = message_write(&request,
                            json_pack("{ss%, ss}", "name", name,
                                      colon ? (size_t)(colon - name) : strlen(name), "version",
                                      colon ? colon + 1 : ""),
                            error);
    *call = (HttpCall){"POST", PUBLISHED_PATH, &(Span){request.data, request.size}, 1,
                       .reply = call->reply};
    ok = ok && http_call(http, call, error);
    call->spans = nullptr;
    buffer_free(&request);
    return ok;
}

/* Each answer is kept, so that a device can start while all of its servers are away. */
static json_t *describe(Library *library, const char *folder, const char *name, Error *error) {
    Buffer reply = {}, last = {};
    bool has_answer = false, has_last = false;
    for (size_t i = 0; !has_answer && i < library->server_count; i++) {
        HttpClient *http = library->servers[library->current = i];
        HttpCall call = {.reply = &reply};
        Path key, kept;
        Error ignored;
        if (!path_format(&key, error, "%s %s", http_client_url(http), name) ||
            !path_format(&kept, error, "%s/%s.description-v1", folder,
                         digest_of(key.text, strlen(key.text)).text))
            break;
        has_answer =
            ask_for_description(http, name, &call, error)
                ? file_write_secret(kept.text, reply.data, reply.size, error)
                : FAIL_IN(error, "cannot get the model '%s' from %s", name, http_client_url(http));
        if (!has_last && (call.status == 0 || call.status >= HTTP_SERVER_ERROR))
            has_last = file_read(kept.text, MAX_HEADER_BYTES, &last, &ignored);
    }
    json_t *description =
        has_answer || has_last ? message_read_header(has_answer ? &reply : &last, error) : nullptr;
    buffer_free(&reply);
    buffer_free(&last);
    return description;
}

/* A layer's weights may come through others that only rearrange them. */
static bool assume_censuses(Model *model, const json_t *nonzeros, Error *error) {
    Graph *graph = &model->graph;
    Census *censuses = POOL_NEW(&graph->pool, Census, graph->node_count, error);
    for (size_t n = 0; censuses && n < graph->node_count; n++) {
        int id = id_list_at(graph->nodes[n].inputs, 1);
        while (id != NONE && graph->values[id].producer != NONE)
            id = id_list_at(graph->nodes[graph->values[id].producer].inputs, 0);
        const Value *weight = id == NONE ? nullptr : &graph->values[id];
        if (weight && weight->location)
            censuses[n] = (Census){(size_t)json_amount(nonzeros, weight->location,
                                                       (double)shape_count(&weight->tensor.shape)),
                                   0, true};
    }
    return (model->assumed_censuses = censuses) != nullptr;
}

static Model *open_described(Library *library, const json_t *description, const char *recipe,
                             Error *error) {
    Digest digest;
    Buffer network = {};
    Model *model = nullptr;
    if ((digest_read(&digest, json_word(description, "network")) ||
         INVALID(error, "the server does not describe the model")) &&
        fetch_blob(library, &digest, (size_t)json_amount(description, "bytes", MAX_MODEL_BYTES),
                   &network, error))
        model = model_parse((Span){network.data, network.size}, recipe,
                            (WeightSource){fetch_weight, free_library, library}, (ModelLimits){},
                            error);
    else
        free_library(library);
    buffer_free(&network);
    if (model && assume_censuses(model, json_object_get(description, "nonzeros"), error)) {
        text_append(model->name.text, sizeof model->name, "%s:%s", json_word(description, "name"),
                    json_word(description, "version"));
        return model;
    }
    cleave_model_free(model);
    return nullptr;
}

static bool add_servers(Library *library, const char *const *urls, size_t count, Error *error) {
    if (count == 0 || count > MAX_SERVERS)
        return FAIL(error, CLEAVE_ERROR_USAGE, "a model comes from 1 to %d servers", MAX_SERVERS);
    for (Endpoint endpoint; library->server_count < count; library->server_count++)
        if (!endpoint_read(&endpoint, urls[library->server_count], error) ||
            !(library->servers[library->server_count] = http_client_create(&endpoint, error)))
            return false;
    return true;
}

cleave_model *cleave_model_fetch(const char *const *urls, size_t url_count, const char *name,
                                 const char *recipe, cleave_error *error) {
    Path folder;
    Library *library = memory_aligned(sizeof *library, error);
    if (!library)
        return nullptr;
    *library = (Library){};
    json_t *description = add_servers(library, urls, url_count, error) &&
                                  user_cache_folder(&folder, "models", error) &&
                                  store_open(&library->store, folder.text, DEFAULT_QUOTA, error)
                              ? describe(library, folder.text, name, error)
                              : nullptr;
    if (!description) {
        free_library(library);
        return nullptr;
    }
    Model *model = open_described(library, description, recipe, error);
    json_decref(description);
    return model;
}
