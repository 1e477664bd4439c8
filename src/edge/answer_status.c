/* Health, the live page and the metrics. */
#include "edge/server_state.h"

static const unsigned char PAGE[] = {
#embed "page.html"
};

int answer_live(Call *, Error *) { return HTTP_OK; }

int answer_ready(Call *call, Error *error) {
    Server *server = call->server;
    if (!server->is_draining && (!server->options.tls || gate_is_sound(&server->gate, error)))
        return HTTP_OK;
    error_set(error, CLEAVE_ERROR_NETWORK, "the server %s",
              server->is_draining ? "is stopping" : "cannot read its credentials");
    return HTTP_UNAVAILABLE;
}

int answer_page(Call *call, Error *error) {
    call->exchange->content_type = "text/html; charset=utf-8";
    call->exchange->extra_header = "Content-Security-Policy";
    call->exchange->extra_value =
        (ShortText){"default-src 'none'; connect-src 'self'; img-src data:; script-src "
                    "'unsafe-inline'; style-src 'unsafe-inline'; frame-ancestors 'none'"};
    return status_of(buffer_append(&call->exchange->reply, PAGE, sizeof PAGE, error), error);
}

int answer_status(Call *call, Error *error) {
    static const char *const ALLOCATIONS[] = {"mean", "worst", "energy", "none"};
    Server *server = call->server;
    const Credential *credential = &call->caller->credential;
    return reply_with_json(
        call,
        json_pack("{ss, ss, so, sf, sI, so, so}", "version", CLEAVE_VERSION, "allocate",
                  ALLOCATIONS[server->options.allocation], "link_bits_per_second",
                  json_finite(8 * server->roll.link_rate), "busy", (double)server->busy_share,
                  "waiting", (json_int_t)scheduler_state(&server->scheduler).waiting, "models",
                  repository_index(&server->repository), "devices",
                  roll_devices_json(&server->roll,
                                    credential->is_operator ? nullptr : credential->owner)),
        error);
}

int answer_metrics(Call *call, Error *error) {
    Server *server = call->server;
    SchedulerState queue = scheduler_state(&server->scheduler);
    const Reading readings[] = {
        {"busy_seconds_total", "counter", "Time spent loading and computing.", queue.busy_seconds},
        {"waiting_requests", "gauge", "Requests in the queue.", (double)queue.waiting},
        {"connections", "gauge", "Open connections.",
         (double)http_server_connections(server->http)},
        {"devices", "gauge", "Devices in the allocation.",
         (double)roll_device_count(&server->roll)},
        {"uploaded_bytes_total", "counter", "Graphs and weights received.",
         (double)server->metrics.bytes_uploaded},
        {"store_bytes", "gauge", "What the store holds.", (double)server->store.used},
    };
    call->exchange->content_type = "text/plain; version=0.0.4; charset=utf-8";
    return status_of(metrics_write(&call->exchange->reply, &server->metrics, readings,
                                   COUNT_OF(readings), error),
                     error);
}
