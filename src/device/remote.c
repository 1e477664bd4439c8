#include "device/remote.h"

#include "base/clock.h"
#include "data/image.h"
#include "net/protocol.h"

/* Bytes a second at which a slow server stores weights, or reads and packs them. */
static const double SLOW_LOADING_RATE = 50e6;

enum { SMALLEST_PROBE = 16 << 10 };

void remote_free(Remote *remote) {
    http_client_free(remote->http);
    manifest_free(&remote->manifest);
    message_free(&remote->request);
    buffer_free(&remote->image);
}

static json_t *part_header(const Remote *remote, const Part *part) {
    const Graph *graph = &remote->model->graph;
    return json_pack("{so, so}", "inputs", names_json(graph, part->inputs), "outputs",
                     names_json(graph, part->outputs));
}

/* Sends the request that is ready, and returns the reply's header. */
static json_t *ask(Remote *remote, RemotePart *part, const char *action, double expected_seconds,
                   Error *error) {
    ShortText path = {""};
    text_append(path.text, sizeof path.text, MODELS_PATH "%s/%s", remote->manifest.digest.text,
                action);
    HttpCall call = {
        "POST",           path.text,   remote->request.spans, remote->request.span_count,
        expected_seconds, &part->reply};
    if (http_call(remote->http, &call, error))
        return message_read_header(&part->reply, error);
    part->is_deployed &= call.status != HTTP_NOT_DEPLOYED;
    return NULL;
}

static bool upload(Remote *remote, const Digest *digest, const void *data, size_t size,
                   Error *error) {
    ShortText path = {""};
    text_append(path.text, sizeof path.text, BLOBS_PATH "%s", digest->text);
    Buffer reply = {0};
    HttpCall call = {"PUT", path.text, &(Span){data, size}, 1, (double)size / SLOW_LOADING_RATE,
                     &reply};
    bool ok = http_call(remote->http, &call, error);
    buffer_free(&reply);
    remote->traffic.bytes_deployed += ok ? size : 0;
    return ok;
}

/* Only what the part needs leaves the device, whatever the server asks for. */
static bool upload_missing(Remote *remote, const Part *part, const json_t *missing, Error *error) {
    const Manifest *manifest = &remote->manifest;
    json_t *wanted = json_object();
    for (size_t i = 0; i < json_array_size(missing); i++)
        json_object_set_new(wanted, json_string_value(json_array_get(missing, i)), json_true());
    bool ok =
        json_object_del(wanted, manifest->digest.text) != 0 ||
        upload(remote, &manifest->digest, manifest->skeleton.data, manifest->skeleton.size, error);
    for (size_t i = 0; ok && i < part->weights.count; i++) {
        const Digest *digest = &manifest->digests[part->weights.ids[i]];
        const Tensor *weight = &remote->model->graph.values[part->weights.ids[i]].tensor;
        if (*digest->text && json_object_del(wanted, digest->text) == 0)
            ok = upload(remote, digest, weight->data, tensor_bytes(weight), error);
    }
    json_decref(wanted);
    return ok;
}

static bool deploy(Remote *remote, RemotePart *part, Error *error) {
    if (!*remote->manifest.digest.text &&
        !manifest_create(&remote->manifest, remote->model, remote->workers, error)) {
        manifest_free(&remote->manifest);
        return false;
    }
    /* The server can name the weights that it lacks only once it has the graph. */
    enum { GRAPH, WEIGHTS, NOTHING };
    for (int round = GRAPH; round <= NOTHING; round++) {
        json_t *header =
            message_gather(&remote->request, part_header(remote, part->part), (Cargo){0}, error)
                ? ask(remote, part, "missing", 0, error)
                : NULL;
        const json_t *missing = json_object_get(header, "missing");
        part->is_deployed = header && json_array_size(missing) == 0;
        bool ok = header && upload_missing(remote, part->part, missing, error);
        json_decref(header);
        if (!ok || part->is_deployed)
            return ok;
    }
    return FAIL(error, CLEAVE_ERROR_NETWORK, "it does not keep what is uploaded");
}

static bool write_run_request(Remote *remote, const Part *part, Tensor *values, bool measures,
                              Error *error) {
    int id = remote->model->image_file;
    Tensor *file = id_list_index(part->inputs, id) == NONE ? &(Tensor){0} : &values[id];
    Tensor original = *file;
    if (file->data) {
        if (!image_strip(&remote->image, (ImageFile){file->data, tensor_bytes(file)}, error))
            return false;
        *file = (Tensor){CLEAVE_UINT8, {1, {(int64_t)remote->image.size}}, remote->image.data};
    }
    json_t *header = part_header(remote, part);
    if (measures)
        json_object_set_new(header, "measure", json_true());
    bool ok = message_gather(&remote->request, header,
                             (Cargo){&remote->model->graph, part->inputs, values}, error);
    *file = original;
    return ok;
}

/* A server's word on time counts only within what the device saw pass. */
static double seconds_in(const json_t *object, const char *key, double elapsed) {
    return CLAMP(json_number_value(json_object_get(object, key)), 0, elapsed);
}

static void read_times(Remote *remote, const Part *part, const json_t *header, double elapsed,
                       Meter *meter) {
    const Graph *graph = &remote->model->graph;
    meter->setup_seconds += seconds_in(header, "setup_seconds", elapsed);
    remote->traffic.edge_seconds += seconds_in(header, "compute_seconds", elapsed);
    for (size_t i = 0; meter->node_seconds && i < part->nodes.count; i++) {
        int n = part->nodes.ids[i];
        meter->node_seconds[n] +=
            seconds_in(json_object_get(header, "layer_seconds"),
                       graph->values[graph->nodes[n].outputs.ids[0]].name, elapsed);
    }
}

static bool exchange(Remote *remote, RemotePart *part, Tensor *values, double loading_seconds,
                     Meter *meter, Error *error) {
    if (!write_run_request(remote, part->part, values, meter->node_seconds != NULL, error))
        return false;
    double start = clock_seconds();
    json_t *header = ask(remote, part, "run", part->expected_seconds + loading_seconds, error);
    bool ok = header && message_read_cargo(
                            &part->reply, header,
                            (Cargo){&remote->model->graph, part->part->outputs, values}, error);
    if (ok) {
        double elapsed = clock_seconds() - start;
        read_times(remote, part->part, header, elapsed, meter);
        part->expected_seconds = elapsed - seconds_in(header, "setup_seconds", elapsed);
        remote->traffic.bytes_up += spans_size(remote->request.spans, remote->request.span_count);
        remote->traffic.bytes_down += part->reply.size;
    }
    json_decref(header);
    return ok;
}

bool remote_run(Remote *remote, RemotePart *part, Tensor *values, Meter *meter, Error *error) {
    if (part->is_deployed && exchange(remote, part, values, 0, meter, error))
        return true;
    if (part->is_deployed)
        return false;
    double start = clock_seconds();
    bool ok = deploy(remote, part, error);
    meter->setup_seconds += clock_seconds() - start;
    double bytes = 0;
    for (size_t i = 0; i < part->part->weights.count; i++)
        bytes +=
            (double)tensor_bytes(&remote->model->graph.values[part->part->weights.ids[i]].tensor);
    return ok && exchange(remote, part, values, bytes / SLOW_LOADING_RATE, meter, error);
}

static bool probe(double *seconds, Remote *remote, size_t up, size_t down, Error *error) {
    static const uint8_t ZEROS[SMALLEST_PROBE];
    Span spans[1 + MAX_PROBE_BYTES / SMALLEST_PROBE];
    Buffer reply = {0};
    if (!message_gather(&remote->request, json_pack("{sI}", "reply_bytes", (json_int_t)down),
                        (Cargo){0}, error))
        return false;
    size_t count = 1 + up / SMALLEST_PROBE;
    for (size_t i = 0; i < count; i++)
        spans[i] = i ? (Span){ZEROS, sizeof ZEROS} : remote->request.spans[0];
    double start = clock_seconds();
    bool ok =
        http_call(remote->http, &(HttpCall){"POST", PROBE_PATH, spans, count, 0, &reply}, error);
    *seconds = clock_seconds() - start;
    buffer_free(&reply);
    return ok;
}

/* Larger and larger probes, until one takes clearly longer than a round trip. */
static bool measure_rate(double *rate, Remote *remote, bool is_up, double round_trip,
                         Error *error) {
    for (size_t bytes = SMALLEST_PROBE; bytes <= MAX_PROBE_BYTES; bytes *= 4) {
        double seconds;
        if (!probe(&seconds, remote, is_up ? bytes : 0, is_up ? 0 : bytes, error))
            return false;
        *rate = (double)bytes / fmax(seconds - round_trip, 1e-6);
        if (seconds > 3 * round_trip + 0.05)
            break;
    }
    return true;
}

bool remote_measure_link(Remote *remote, Link *link, Error *error) {
    link->round_trip_seconds = INFINITY;
    for (int i = 0; i < 3; i++) {
        double seconds;
        if (!probe(&seconds, remote, 0, 0, error))
            return false;
        link->round_trip_seconds = fmin(link->round_trip_seconds, seconds);
    }
    return measure_rate(&link->up_rate, remote, true, link->round_trip_seconds, error) &&
           measure_rate(&link->down_rate, remote, false, link->round_trip_seconds, error);
}
