/* A session that shares its requests with a server, and computes them itself when that fails. */
#include "cleave/edge.h"

#include <stdlib.h>

#include "base/clock.h"
#include "device/survey.h"

/* After a failure the server is left alone for this many times as long as the failure took. So a
 * hung server costs a tenth of the time, and one that refused at once is tried again at once. */
enum { PAUSE_FACTOR = 10, LONGEST_PAUSE_SECONDS = 60 };

typedef enum { CUT_AUTO, CUT_DEVICE, CUT_EDGE, CUT_NAMED } CutKind;
static const char *const CUT_WORDS[] = {"auto", "device", "edge"};

typedef struct {
    Session *session;
    Remote remote;
    Pool pool;
    CutKind kind;
    IdList *frontiers;
    size_t frontier_count;
    Route for_tensors, for_images;

    bool is_in_outage;
    double retry_time;
    Error warning;
    cleave_report report;
} Device;

static void free_device(void *state) {
    Device *device = state;
    route_free(&device->for_tensors);
    route_free(&device->for_images);
    remote_free(&device->remote);
    pool_free(&device->pool);
    free(device);
}

static bool may_call(const Device *device) { return clock_seconds() >= device->retry_time; }

static void note_failure(Device *device, double start) {
    double now = clock_seconds();
    device->retry_time = now + fmin(PAUSE_FACTOR * (now - start), LONGEST_PAUSE_SECONDS);
    error_prefix(&device->warning, "computing on this device, because the server %s failed",
                 http_client_url(device->remote.http));
    if (!device->is_in_outage)
        device->report.warning = device->warning.message;
    device->is_in_outage = true;
}

/* Leaves the route undivided while the server cannot be measured. */
static bool choose_sides(Device *device, Route *route, size_t *side_of, Error *error) {
    Session *session = device->session;
    const Graph *graph = &session->model->graph;
    Costs costs;
    double start = clock_seconds();
    bool is_reachable = survey_edge(&costs, session, &device->remote, &route->whole, &route->pool,
                                    &device->warning);
    device->remote.traffic = (Traffic){.bytes_deployed = device->remote.traffic.bytes_deployed};
    if (!is_reachable) {
        note_failure(device, start);
        return true;
    }
    return survey_device(&costs, session, &route->whole, &route->pool, error) &&
           partition_choose(side_of, &route->whole, graph, &costs, error) &&
           route_divide_by_side(route, graph, side_of, error);
}

static bool divide(Device *device, Route *route, IdList inputs, Error *error) {
    const Graph *graph = &device->session->model->graph;
    if (!route_start(route, graph, inputs, error))
        return false;
    if (device->kind == CUT_NAMED)
        return route_divide_at(route, graph, device->frontiers, device->frontier_count, error);
    size_t *side_of = POOL_NEW(&route->pool, size_t, graph->node_count, error);
    if (!side_of || device->kind == CUT_AUTO)
        return side_of && choose_sides(device, route, side_of, error);
    for (size_t n = 0; n < graph->node_count; n++)
        side_of[n] = 1;
    return route_divide_by_side(route, graph, side_of, error);
}

static bool run_on_server(Device *device, Leg *leg, Meter *meter) {
    if (!may_call(device))
        return false;
    double start = clock_seconds();
    if (!remote_run(&device->remote, &leg->remote, device->session->values, meter,
                    &device->warning)) {
        note_failure(device, start);
        return false;
    }
    device->is_in_outage = false;
    return true;
}

static bool follow(Device *device, Route *route, Meter *meter, Error *error) {
    bool used_device = false, used_edge = false;
    for (size_t i = 0; i < route->leg_count; i++) {
        Leg *leg = &route->legs[i];
        if (leg->remote.part->outputs.count == 0)
            continue;
        if (leg_is_remote(i) && run_on_server(device, leg, meter)) {
            used_edge = true;
            continue;
        }
        double start = clock_seconds() - meter->setup_seconds;
        if (!leg_run_locally(leg, device->session, meter, error))
            return false;
        /* A server that needs as long as the device does is slow, not dead. */
        leg->remote.expected_seconds = clock_seconds() - meter->setup_seconds - start;
        used_device = true;
    }
    if (used_edge) {
        device->report.placement = used_device ? CLEAVE_SPLIT : CLEAVE_ON_EDGE;
        device->report.cut = route->cut;
    }
    return true;
}

static bool run_request(void *state, IdList inputs, Meter *meter, Error *error) {
    Device *device = state;
    bool is_image = !id_list_equal(inputs, device->session->model->graph.inputs);
    Route *route = is_image ? &device->for_images : &device->for_tensors;
    device->report = (cleave_report){CLEAVE_ON_DEVICE};
    device->remote.traffic = (Traffic){0};
    if (!route->legs && (device->kind != CUT_AUTO || may_call(device))) {
        double start = clock_seconds();
        if (!divide(device, route, inputs, error))
            return false;
        meter->setup_seconds += clock_seconds() - start;
    }
    bool ok = route->legs ? follow(device, route, meter, error)
                          : session_run_locally(device->session, inputs, meter, error);
    /* If the request fails here too, its input was at fault and not the server. */
    if (!ok && device->report.warning) {
        device->is_in_outage = false;
        device->retry_time = 0;
    }
    return ok;
}

static bool read_cuts(Device *device, const char *const *cuts, size_t count, Error *error) {
    while (count == 1 && device->kind < CUT_NAMED && !text_equal(cuts[0], CUT_WORDS[device->kind]))
        device->kind++;
    if (count <= 1 && device->kind != CUT_NAMED)
        return true;
    const Model *model = device->session->model;
    device->kind = CUT_NAMED;
    device->frontier_count = count;
    device->frontiers = cuts_parse(&model->graph, cuts, count, &device->pool, error);
    /* Divides now, to report a wrong cut now. */
    bool has_images = model->image_file != NONE;
    return device->frontiers &&
           divide(device, has_images ? &device->for_images : &device->for_tensors,
                  model_first_inputs(model), error);
}

bool cleave_session_connect(cleave_session *session, const char *url, const char *const *cuts,
                            size_t cut_count, cleave_error *error) {
    if (session->has_run || session->offload.run)
        return FAIL(error, CLEAVE_ERROR_USAGE, "a session connects once, before its first request");
    Device *device = memory_aligned(sizeof *device, error);
    if (!device)
        return false;
    *device = (Device){session, {http_client_create(url, error), session->model, session->workers}};
    bool ok = device->remote.http && read_cuts(device, cuts, cut_count, error);
    if (ok && device->kind != CUT_DEVICE)
        session->offload = (Offload){run_request, free_device, device};
    else
        free_device(device);
    return ok;
}

cleave_report cleave_session_report(const cleave_session *session) {
    const Device *device = session->offload.state;
    cleave_report report = device ? device->report : (cleave_report){CLEAVE_ON_DEVICE};
    Traffic traffic = device ? device->remote.traffic : (Traffic){0};
    report.latency_ms = 1e3 * session->latency_seconds;
    report.edge_ms = 1e3 * traffic.edge_seconds;
    report.bytes_up = traffic.bytes_up;
    report.bytes_down = traffic.bytes_down;
    report.bytes_deployed = traffic.bytes_deployed;
    return report;
}
