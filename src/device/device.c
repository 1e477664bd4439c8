/* The public side of a connected session. */
#include "device/device.h"

static void free_partner(Partner *partner) {
    http_client_abort(partner->remote.http);
    flight_stop(&partner->flight);
    partner_forget_routes(partner);
    remote_free(&partner->remote);
    pool_free(&partner->decision.pool);
    pilot_release(partner->pilot);
    free(partner);
}

static void free_device(void *state) {
    Device *device = state;
    for (size_t i = 0; i < device->partner_count; i++)
        free_partner(device->partners[i]);
    free(device);
}

/* Takes over a hold on the pilot. */
static bool add_partner(Session *session, Pilot *pilot, Error *error) {
    Partner *partner = memory_aligned(sizeof *partner, error);
    if (!partner) {
        pilot_release(pilot);
        return false;
    }
    *partner = (Partner){session->offload.state, pilot};
    bool ok = pilot_open_remote(pilot, &partner->remote, error) &&
              decision_create(&partner->decision, &session->model->graph, error);
    if (ok && !partner->device &&
        (ok = (partner->device = memory_aligned(sizeof(Device), error)) != nullptr)) {
        *partner->device = (Device){session};
        session->offload = (Offload){device_run, free_device, partner->device};
    }
    if (ok)
        partner->device->partners[partner->device->partner_count++] = partner;
    else
        free_partner(partner);
    return ok;
}

bool cleave_session_connect(cleave_session *session, const char *url,
                            const cleave_edge_options *options, cleave_error *error) {
    const Device *device = session->offload.state;
    if (session->has_run || (device && device->partner_count == MAX_SERVERS))
        return FAIL(error, CLEAVE_ERROR_USAGE,
                    "a session connects before its first request, to at most %d servers",
                    MAX_SERVERS);
    cleave_edge_options given = options ? *options : (cleave_edge_options){};
    if (cut_is_word(&given, "device"))
        return endpoint_read(&(Endpoint){}, url, error);
    Pilot *pilot =
        pilot_create(session->model, workers_count(session->workers), url, &given, error);
    return pilot && add_partner(session, pilot, error);
}

cleave_session *cleave_session_fork(cleave_session *session, cleave_error *error) {
    const Device *original = session->offload.state;
    if (!original) {
        error_set(error, CLEAVE_ERROR_USAGE,
                  "only a session that shares its work with a server forks");
        return nullptr;
    }
    Session *fork =
        cleave_session_create(session->model, (int)workers_count(session->workers), error);
    for (size_t i = 0; fork && i < original->partner_count; i++) {
        pilot_hold(original->partners[i]->pilot);
        if (!add_partner(fork, original->partners[i]->pilot, error)) {
            cleave_session_free(fork);
            return nullptr;
        }
    }
    return fork;
}

cleave_report cleave_session_report(const cleave_session *session) {
    const Device *device = session->offload.state;
    cleave_report report = device ? device->report : (cleave_report){CLEAVE_ON_DEVICE};
    report.latency_ms = 1e3 * session->latency_seconds;
    return report;
}
