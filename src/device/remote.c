#include "device/remote.h"

#include "base/clock.h"
#include "data/image.h"
#include "net/protocol.h"

bool remote_open(Remote *remote, const Endpoint *endpoint, Stock *stock, Error *error) {
    *remote = (Remote){http_client_create(endpoint, error), stock->terms->model, stock};
    return remote->http != nullptr;
}

void remote_free(Remote *remote) {
    http_client_free(remote->http);
    message_free(&remote->message);
    buffer_free(&remote->image);
    buffer_free(&remote->own_copy);
    json_decref(remote->reply_header);
}

void remote_part_free(RemotePart *part) {
    buffer_free(&part->reply);
    unpacker_free(&part->unpacker);
}

static json_t *describe_part(json_t *header, const Remote *remote, const Part *part,
                             const Codec *codecs) {
    json_object_set_new(header, "inputs", names_json(&remote->model->graph, part->inputs));
    json_object_set_new(header, "outputs", names_json(&remote->model->graph, part->outputs));
    json_t *compressed = nullptr;
    for (size_t i = 0; i < part->outputs.count; i++) {
        if (codecs[part->outputs.ids[i]] == CODEC_RAW)
            continue;
        if (!compressed && json_object_set_new(header, "compress", compressed = json_array()) != 0)
            break;
        json_array_append_new(compressed,
                              json_string(remote->model->graph.values[part->outputs.ids[i]].name));
    }
    return header;
}

bool remote_pack(Remote *remote, const RemotePart *part, json_t *header, Tensor *values,
                 const Codec *codecs, bool copies, Error *error) {
    int id = remote->model->image_file;
    Tensor *file = id_list_index(part->part->inputs, id) == NONE ? &(Tensor){} : &values[id];
    Tensor original = *file;
    if (file->data) {
        if (!image_strip(&remote->image, (ImageFile){file->data, tensor_bytes(file)}, error)) {
            json_decref(header);
            return false;
        }
        *file = (Tensor){CLEAVE_UINT8, {1, {(int64_t)remote->image.size}}, remote->image.data};
    }
    bool ok =
        message_gather(&remote->message, describe_part(header, remote, part->part, codecs),
                       (Cargo){&remote->model->graph, part->part->inputs, values, codecs}, error) &&
        (!copies || message_flatten(&remote->own_copy, &remote->message, error));
    *file = original;
    remote->own_span = copies ? (Span){remote->own_copy.data, remote->own_copy.size} : (Span){};
    return ok;
}

/* A server's word on time counts only within what the device saw pass. */
static double seconds_in(const json_t *header, const char *key, double elapsed) {
    return json_amount(header, key, elapsed);
}

static void fill_receipt(Receipt *receipt, const json_t *header, const HttpCall *call) {
    double setup = seconds_in(header, "setup_seconds", call->seconds);
    receipt->setup_seconds += setup;
    receipt->has_ruling = ruling_read(&receipt->ruling, header);
    receipt->queue_seconds = seconds_in(header, "queue_seconds", call->seconds - setup);
    receipt->edge_seconds =
        seconds_in(header, "compute_seconds", call->seconds - setup - receipt->queue_seconds);
    receipt->work = (Work){seconds_in(header, "image_seconds", call->seconds),
                           seconds_in(header, "network_seconds", call->seconds)};
    receipt->transfer =
        (Transfer){spans_size(call->spans, call->span_count), call->reply->size,
                   call->seconds - setup - receipt->queue_seconds - receipt->edge_seconds};
}

static bool deploy(Remote *remote, const RemotePart *part, Receipt *receipt, Error *error) {
    if (!part->may_deploy || stock_is_deployed(remote->stock, part->part->weights))
        return true;
    double start = clock_seconds();
    bool ok = stock_deploy(remote->stock, remote->http, part->part->weights, error);
    receipt->setup_seconds += clock_seconds() - start;
    return ok;
}

static bool send_once(Remote *remote, RemotePart *part, Receipt *receipt, Error *error) {
    ShortText path = {""};
    text_append(path.text, sizeof path, MODELS_PATH "%s/run",
                remote->stock->terms->manifest.digest.text);
    bool is_copy = remote->own_span.data != nullptr;
    HttpCall call = {"POST",
                     path.text,
                     is_copy ? &remote->own_span : remote->message.spans,
                     is_copy ? 1 : remote->message.span_count,
                     part->patience_seconds,
                     &part->reply};
    for (size_t i = 0; !part->has_run && i < part->part->weights.count; i++)
        call.expected_seconds +=
            (double)tensor_bytes(&remote->model->graph.values[part->part->weights.ids[i]].tensor) /
            SLOW_LOADING_RATE;
    json_decref(remote->reply_header);
    remote->reply_header =
        deploy(remote, part, receipt, error) && http_call(remote->http, &call, error)
            ? message_read_header(&part->reply, error)
            : nullptr;
    receipt->status = call.status;
    if (call.status == HTTP_NOT_DEPLOYED)
        remote->stock->is_surveyed = false;
    if (remote->reply_header)
        fill_receipt(receipt, remote->reply_header, &call);
    return part->has_run = remote->reply_header != nullptr;
}

bool remote_send(Remote *remote, RemotePart *part, Receipt *receipt, Error *error) {
    *receipt = (Receipt){};
    return send_once(remote, part, receipt, error) ||
           (receipt->status == HTTP_NOT_DEPLOYED && part->may_deploy &&
            send_once(remote, part, receipt, error));
}

bool remote_unpack(Remote *remote, RemotePart *part, Tensor *values, Error *error) {
    return message_read_cargo(&part->reply, remote->reply_header,
                              (Cargo){&remote->model->graph, part->part->outputs, values},
                              &part->unpacker, error);
}

static bool read_greeting(Greeting *greeting, const Buffer *reply, Error *error) {
    json_t *header = message_read_header(reply, error);
    *greeting =
        (Greeting){.threads = (size_t)CLAMP(json_integer_value(json_object_get(header, "threads")),
                                            1, MAX_THREADS),
                   .share = CLAMP(json_number_value(json_object_get(header, "share")), 1e-3, 1),
                   .queue_seconds = seconds_in(header, "queue_seconds", 3600)};
    greeting->has_ruling = ruling_read(&greeting->ruling, header);
    bool ok = header &&
              profile_read_machine(&greeting->machine, json_object_get(header, "machine"), error);
    json_decref(header);
    return ok;
}

bool remote_probe(Remote *remote, json_t *header, Transfer *transfer, Greeting *greeting,
                  Error *error) {
    Buffer request = {}, reply = {};
    if (transfer->bytes_down > 0)
        json_object_set_new(header, "padding", json_integer((json_int_t)transfer->bytes_down));
    bool ok =
        message_write(&request, header, error) && message_pad(&request, transfer->bytes_up, error);
    HttpCall call = {"POST", PROBE_PATH, &(Span){request.data, request.size}, 1, 0, &reply};
    ok = ok && http_call(remote->http, &call, error) && read_greeting(greeting, &reply, error);
    *transfer = (Transfer){request.size, reply.size, call.seconds};
    buffer_free(&request);
    buffer_free(&reply);
    return ok;
}
