/* The public side of a connected session. */
#include "device/device.h"

static void free_device(void *state) {
    Device *device = state;
    http_client_abort(device->remote.http);
    flight_stop(&device->flight);
    device_forget_routes(device);
    remote_free(&device->remote);
    pool_free(&device->decision.pool);
    if (device->pilot)
        pilot_release(device->pilot);
    free(device);
}

static Device *create_device(Session *session, const char *url, Error *error) {
    Device *device = memory_aligned(sizeof *device, error);
    if (!device)
        return NULL;
    *device = (Device){session};
    if (remote_open(&device->remote, url, session->model, error) &&
        decision_create(&device->decision, &session->model->graph, error))
        return device;
    free_device(device);
    return NULL;
}

bool cleave_session_connect(cleave_session *session, const char *url,
                            const cleave_edge_options *options, cleave_error *error) {
    if (session->has_run || session->offload.run)
        return FAIL(error, CLEAVE_ERROR_USAGE, "a session connects once, before its first request");
    Device *device = create_device(session, url, error);
    if (!device)
        return false;
    cleave_edge_options given = options ? *options : (cleave_edge_options){0};
    bool ok = cut_is_word(&given, "device") ||
              (device->pilot =
                   pilot_create(session->model, workers_count(session->workers), &given, error));
    if (device->pilot)
        session->offload = (Offload){device_run, free_device, device};
    else
        free_device(device);
    return ok;
}

cleave_session *cleave_session_fork(cleave_session *session, cleave_error *error) {
    const Device *original = session->offload.state;
    if (!original) {
        error_set(error, CLEAVE_ERROR_USAGE,
                  "only a session that shares its work with a server forks");
        return NULL;
    }
    Session *fork =
        cleave_session_create(session->model, (int)workers_count(session->workers), error);
    Device *device =
        fork ? create_device(fork, http_client_url(original->remote.http), error) : NULL;
    if (!device) {
        cleave_session_free(fork);
        return NULL;
    }
    pilot_hold(device->pilot = original->pilot);

    fork->offload = (Offload){device_run, free_device, device};
    return fork;
}

cleave_report cleave_session_report(const cleave_session *session) {
    const Device *device = session->offload.state;
    cleave_report report = device ? device->report : (cleave_report){CLEAVE_ON_DEVICE};
    report.latency_ms = 1e3 * session->latency_seconds;
    return report;
}
