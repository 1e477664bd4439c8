#include "device/stock.h"

#include "base/json.h"
#include "net/message.h"
#include "net/protocol.h"

static const Graph *graph_of(const Stock *stock) { return &stock->terms->model->graph; }
static bool is_graph(const Stock *stock, int item) { return item == graph_parcel(stock).item; }

/* An unfinished one lacks at least a byte, whose arrival has it checked. */
static size_t bytes_lacking(Progress progress, size_t size) {
    return progress.is_whole ? 0 : size - MIN(progress.received, size - 1);
}

bool stock_create(Stock *stock, Terms *terms, Pool *pool, Error *error) {
    const Graph *graph = &terms->model->graph;
    *stock = (Stock){terms,
                     {POOL_NEW(pool, atomic_size_t, graph->value_count + 1, error),
                      POOL_NEW(pool, atomic_size_t, graph->value_count + 1, error)},
                     .room = SIZE_MAX};
    if (!stock->lacking[SIDE_DEVICE] || !stock->lacking[SIDE_EDGE])
        return false;
    Library *library = library_of(terms->model);
    for (size_t v = 0; library && v < graph->value_count; v++) {
        Digest digest;
        if (!graph->values[v].location)
            continue;
        if (!weight_digest(&digest, &graph->values[v], error))
            return false;
        stock->lacking[SIDE_DEVICE][v] = bytes_lacking(library_progress(library, &digest),
                                                       tensor_bytes(&graph->values[v].tensor));
    }
    return true;
}

size_t stock_lacks(const Stock *stock, Parcel parcel) {
    if (parcel.side == SIDE_DEVICE || stock->is_surveyed)
        return stock->lacking[parcel.side][parcel.item];
    const Value *value =
        is_graph(stock, parcel.item) ? nullptr : &graph_of(stock)->values[parcel.item];
    return !value ? 1 : value->is_weight ? tensor_bytes(&value->tensor) : 0;
}

static const Digest *digest_of_item(const Stock *stock, const Manifest *manifest, int item) {
    return is_graph(stock, item) ? &manifest->digest : &manifest->digests[item];
}

static size_t size_of_item(const Stock *stock, const Manifest *manifest, int item) {
    return is_graph(stock, item) ? manifest->skeleton.size
                                 : tensor_bytes(&graph_of(stock)->values[item].tensor);
}

static json_t *ask_missing(const Stock *stock, const Manifest *manifest, HttpClient *http,
                           Error *error) {
    json_t *digests = json_array();
    for (int item = 0; item <= graph_parcel(stock).item; item++)
        if (*digest_of_item(stock, manifest, item)->text)
            json_array_append_new(digests,
                                  json_string(digest_of_item(stock, manifest, item)->text));
    Buffer request = {}, reply = {};
    bool ok = message_write(&request, json_pack("{so}", "digests", digests), error) &&
              http_call(http,
                        &(HttpCall){"POST", MISSING_PATH, &(Span){request.data, request.size}, 1,
                                    .reply = &reply},
                        error);
    json_t *header = ok ? message_read_header(&reply, error) : nullptr;
    buffer_free(&request);
    buffer_free(&reply);
    return header;
}

bool stock_survey(Stock *stock, HttpClient *http, Error *error) {
    const Manifest *manifest = terms_manifest(stock->terms, nullptr, error);
    json_t *header = manifest ? ask_missing(stock, manifest, http, error) : nullptr;
    if (!header)
        return false;
    const json_t *missing = json_object_get(header, "missing");
    for (int item = 0; item <= graph_parcel(stock).item; item++) {
        const char *digest = digest_of_item(stock, manifest, item)->text;
        Progress progress = {!*digest || !json_object_get(missing, digest),
                             (size_t)json_amount(missing, digest, UINT32_MAX)};
        stock->lacking[SIDE_EDGE][item] =
            progress.is_whole ? 0 : bytes_lacking(progress, size_of_item(stock, manifest, item));
    }
    stock->room = (size_t)json_amount(header, "room", (double)(SIZE_MAX / 2));
    stock->is_surveyed = true;
    json_decref(header);
    return true;
}

static bool send_piece(Stock *stock, HttpClient *http, int item, size_t most, Progress *progress,
                       Transfer *transfer, Error *error) {
    const Manifest *manifest = &stock->terms->manifest;
    if (library_of(stock->terms->model) && !is_graph(stock, item))
        return FAIL(error, CLEAVE_ERROR_NETWORK, "it does not publish this version of the model");
    const uint8_t *data =
        is_graph(stock, item) ? manifest->skeleton.data : graph_of(stock)->values[item].tensor.data;
    size_t size = size_of_item(stock, manifest, item),
           offset = size - stock->lacking[SIDE_EDGE][item];
    Span piece = {data + offset, MIN(MIN(most, LARGEST_PIECE), size - offset)};
    ShortText path = {""};
    text_append(path.text, sizeof path, BLOBS_PATH "%s?offset=%zu&size=%zu",
                digest_of_item(stock, manifest, item)->text, offset, size);
    Buffer reply = {};
    HttpCall call = {"PUT", path.text, &piece, 1, (double)size / SLOW_LOADING_RATE, &reply};
    bool ok = http_call(http, &call, error);
    if (call.status == HTTP_OVERLOADED && piece.size > SMALL_BODY) {
        piece.size = SMALL_BODY;
        ok = http_call(http, &call, error);
    }
    json_t *header = ok ? message_read_header(&reply, error) : nullptr;
    *progress = (Progress){json_is_true(json_object_get(header, "whole")),
                           (size_t)json_amount(header, "received", (double)size)};
    *transfer = (Transfer){piece.size, reply.size, call.seconds};
    stock->bytes_sent += header ? piece.size : 0;
    buffer_free(&reply);
    json_decref(header);
    return header != nullptr;
}

bool stock_move(Stock *stock, HttpClient *http, Parcel parcel, size_t most, Transfer *transfer,
                Error *error) {
    const Manifest *manifest = terms_manifest(stock->terms, nullptr, error);
    if (!manifest)
        return false;
    const Digest *digest = digest_of_item(stock, manifest, parcel.item);
    atomic_size_t *lacking = stock->lacking[parcel.side];
    size_t size = size_of_item(stock, manifest, parcel.item), before = lacking[parcel.item];
    Progress progress;
    if (!(parcel.side == SIDE_EDGE
              ? send_piece(stock, http, parcel.item, most, &progress, transfer, error)
              : library_fetch_piece(library_of(stock->terms->model), http, digest, size, most,
                                    &progress, transfer, error)))
        return false;
    lacking[parcel.item] = bytes_lacking(progress, size);
    for (int twin = 0; progress.is_whole && twin < graph_parcel(stock).item; twin++)
        if (lacking[twin] && text_equal(manifest->digests[twin].text, digest->text))
            lacking[twin] = 0;
    return progress.is_whole || bytes_lacking(progress, size) < before ||
           FAIL(error, CLEAVE_ERROR_NETWORK, "what was sent is not being kept");
}

bool stock_is_deployed(const Stock *stock, IdList weights) {
    size_t lacking = stock_lacks(stock, graph_parcel(stock));
    for (size_t i = 0; i < weights.count; i++)
        lacking |= stock_lacks(stock, (Parcel){weights.ids[i], SIDE_EDGE});
    return lacking == 0;
}

/* It starts again, once, if the server finds that what it had was damaged. */
static bool upload(Stock *stock, HttpClient *http, int item, Error *error) {
    const atomic_size_t *lacking = &stock->lacking[SIDE_EDGE][item];
    for (size_t before, restarts = 0; (before = *lacking) > 0;)
        if (!stock_move(stock, http, (Parcel){item, SIDE_EDGE}, SIZE_MAX, &(Transfer){}, error) &&
            (*lacking <= before || restarts++ > 0))
            return false;
    return true;
}

bool stock_deploy(Stock *stock, HttpClient *http, IdList weights, Error *error) {
    if (!stock_survey(stock, http, error))
        return false;
    size_t bytes = 0, lacking = 0;
    for (size_t i = 0; i < weights.count; i++) {
        bytes += tensor_bytes(&graph_of(stock)->values[weights.ids[i]].tensor);
        lacking += stock->lacking[SIDE_EDGE][weights.ids[i]];
    }
    if (lacking > 0 && bytes > stock->room)
        return FAIL(error, CLEAVE_ERROR_LIMIT,
                    "its quota and memory allow %s for a model, and these layers take %s",
                    bytes_text(stock->room).text, bytes_text(bytes).text);
    bool ok = upload(stock, http, graph_parcel(stock).item, error);
    for (size_t i = 0; ok && i < weights.count; i++)
        ok = upload(stock, http, weights.ids[i], error);
    if (!ok || lacking == 0)
        return ok;
    /* In a full store, the last pieces may have pushed out the first. */
    return stock_survey(stock, http, error) &&
           (stock_is_deployed(stock, weights) ||
            FAIL(error, CLEAVE_ERROR_LIMIT,
                 "this owner's share of its store does not hold the %s of these layers",
                 bytes_text(bytes).text));
}

size_t stock_take_bytes_moved(Stock *stock) {
    Library *library = library_of(stock->terms->model);
    return atomic_exchange(&stock->bytes_sent, 0) +
           (library ? atomic_exchange(&library->bytes_fetched, 0) : 0);
}
