#include "data/image.h"
#include "device/deploy.h"
#include "net/protocol.h"

bool remote_open(Remote *remote, const char *url, const Model *model, Error *error) {
    *remote = (Remote){http_client_create(url, error), model};
    return remote->http &&
           ((remote->is_uploaded = calloc(model->graph.value_count + 1, sizeof(bool))) ||
            OUT_OF_MEMORY(error));
}

void remote_free(Remote *remote) {
    http_client_free(remote->http);
    free(remote->is_uploaded);
    message_free(&remote->message);
    buffer_free(&remote->image);
    buffer_free(&remote->own_copy);
    json_decref(remote->reply_header);
}

void remote_part_free(RemotePart *part) {
    buffer_free(&part->reply);
    unpacker_free(&part->unpacker);
}

json_t *part_header(const Model *model, const Part *part) {
    return json_pack("{so, so}", "inputs", names_json(&model->graph, part->inputs), "outputs",
                     names_json(&model->graph, part->outputs));
}

json_t *remote_ask(Remote *remote, const char *action, HttpCall *call, Error *error) {
    ShortText path = {""};
    text_append(path.text, sizeof path.text, MODELS_PATH "%s/%s", remote->manifest->digest.text,
                action);
    call->method = "POST";
    call->path = path.text;
    bool ok = http_call(remote->http, call, error);
    call->path = NULL;
    return ok ? message_read_header(call->reply, error) : NULL;
}

static json_t *run_header(const Remote *remote, const Part *part, const Codec *codecs) {
    json_t *header = part_header(remote->model, part), *compressed = NULL;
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

bool remote_pack(Remote *remote, const RemotePart *part, Tensor *values, const Codec *codecs,
                 bool copies, Error *error) {
    int id = remote->model->image_file;
    Tensor *file = id_list_index(part->part->inputs, id) == NONE ? &(Tensor){0} : &values[id];
    Tensor original = *file;
    if (file->data) {
        if (!image_strip(&remote->image, (ImageFile){file->data, tensor_bytes(file)}, error))
            return false;
        *file = (Tensor){CLEAVE_UINT8, {1, {(int64_t)remote->image.size}}, remote->image.data};
    }
    bool ok =
        message_gather(&remote->message, run_header(remote, part->part, codecs),
                       (Cargo){&remote->model->graph, part->part->inputs, values, codecs}, error) &&
        (!copies || message_flatten(&remote->own_copy, &remote->message, error));
    *file = original;
    remote->own_span = copies ? (Span){remote->own_copy.data, remote->own_copy.size} : (Span){0};
    return ok;
}

/* A server's word on time counts only within what the device saw pass. */
static double seconds_in(const json_t *header, const char *key, double elapsed) {
    return CLAMP(json_number_value(json_object_get(header, key)), 0, elapsed);
}

static void fill_receipt(Receipt *receipt, const json_t *header, const HttpCall *call) {
    double setup = seconds_in(header, "setup_seconds", call->seconds);
    receipt->setup_seconds += setup;
    receipt->queue_seconds = seconds_in(header, "queue_seconds", call->seconds - setup);
    receipt->edge_seconds =
        seconds_in(header, "compute_seconds", call->seconds - setup - receipt->queue_seconds);
    receipt->work = (Work){seconds_in(header, "image_seconds", call->seconds),
                           seconds_in(header, "network_seconds", call->seconds)};
    receipt->transfer =
        (Transfer){spans_size(call->spans, call->span_count), call->reply->size,
                   call->seconds - setup - receipt->queue_seconds - receipt->edge_seconds};
}

static bool send_once(Remote *remote, RemotePart *part, Receipt *receipt, HttpCall *call,
                      Error *error) {
    bool is_copy = remote->own_span.data != NULL;
    *call = (HttpCall){.spans = is_copy ? &remote->own_span : remote->message.spans,
                       .span_count = is_copy ? 1 : remote->message.span_count,
                       .expected_seconds = part->patience_seconds,
                       .reply = &part->reply};
    for (size_t i = 0; !part->has_run && i < part->part->weights.count; i++)
        call->expected_seconds +=
            (double)tensor_bytes(&remote->model->graph.values[part->part->weights.ids[i]].tensor) /
            SLOW_LOADING_RATE;
    json_decref(remote->reply_header);
    remote->reply_header = deploy_part(remote, part->part, receipt, error)
                               ? remote_ask(remote, "run", call, error)
                               : NULL;
    return part->has_run = remote->reply_header != NULL;
}

bool remote_send(Remote *remote, RemotePart *part, Receipt *receipt, Error *error) {
    HttpCall call;
    *receipt = (Receipt){0};
    bool ok = send_once(remote, part, receipt, &call, error);
    if (!ok && call.status == HTTP_NOT_DEPLOYED) {
        memset(remote->is_uploaded, 0, remote->model->graph.value_count + 1);
        ok = send_once(remote, part, receipt, &call, error);
    }
    if (ok)
        fill_receipt(receipt, remote->reply_header, &call);
    return ok;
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
    bool ok = header &&
              profile_read_machine(&greeting->machine, json_object_get(header, "machine"), error);
    json_decref(header);
    return ok;
}

bool remote_probe(Remote *remote, size_t bytes, Transfer *transfer, Greeting *greeting,
                  Error *error) {
    Buffer noise = {0}, reply = {0};
    bool ok = buffer_resize(&noise, round_up(bytes, sizeof(uint64_t)), error);
    for (uint64_t i = 0, word = bytes; ok && i < noise.size / sizeof word; i++)
        ((uint64_t *)noise.data)[i] = word = word * 6364136223846793005U + 1442695040888963407U;
    HttpCall call = {"POST", PROBE_PATH, &(Span){noise.data, bytes}, 1, 0, &reply};
    ok = ok && http_call(remote->http, &call, error) && read_greeting(greeting, &reply, error);
    *transfer = (Transfer){bytes, reply.size, call.seconds};
    buffer_free(&noise);
    buffer_free(&reply);
    return ok;
}
