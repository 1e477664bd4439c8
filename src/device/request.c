/* Runs one request by the pilot's decision. When a reply is late the device carries on from the
 * cut, and the first result wins. */
#include "base/clock.h"
#include "device/device.h"

/* On a link that is often late, the device waits at most this share of its own time, which bounds
 * what an outage costs. */
static const double LONGEST_RISKY_WAIT = 0.12;

typedef struct {
    Device *device;
    Route *route;
    Meter *meter;
    double start;
    bool used_device, used_edge;
} Journey;

static bool run_errand(void *argument) {
    Device *device = argument;
    Errand *errand = &device->errand;
    double start = clock_seconds();
    bool ok = errand->part
                  ? remote_send(&device->remote, errand->part, &errand->receipt, &errand->problem)
                  : pilot_probe(device->pilot, &device->remote, &errand->problem);
    if (ok && errand->part)
        pilot_note_receipt(device->pilot, &errand->receipt, errand->predicted, errand->whole,
                           errand->expected_seconds);
    errand->begins_outage = !ok && pilot_note_failure(device->pilot, clock_seconds() - start);
    return ok;
}

static void warn(Device *device, const Error *cause) {
    device->warning = *cause;
    error_prefix(&device->warning, "computing on this device, because the server %s failed",
                 http_client_url(device->remote.http));
    device->report.warning = device->warning.message;
}

static void close_errand(Device *device) {
    device->is_errand_out = false;
    device->report.bytes_deployed += device->errand.receipt.bytes_deployed;
    if (device->errand.begins_outage)
        warn(device, &device->errand.problem);
}

/* Returns whether the connection is free. */
static bool await_errand(Device *device, double seconds) {
    if (device->is_errand_out && flight_wait(&device->flight, seconds))
        close_errand(device);
    return !device->is_errand_out;
}

static bool launch_errand(Device *device, Error *error) {
    return device->is_errand_out = flight_launch(&device->flight, run_errand, device, error);
}

static double pace_seconds(const Decision *decision, Work work, Side side) {
    return work_seconds(work, decision->conditions.paces[side]);
}

/* How long to wait for the server before carrying on. */
static double waiting_time(const Journey *journey, size_t leg, double expected_seconds) {
    const Device *device = journey->device;
    const Decision *decision = &device->decision;
    Goal goal = pilot_goal(device->pilot);
    double spent = clock_seconds() - journey->start - journey->meter->setup_seconds, rest = 0;
    for (size_t i = leg; i < decision->piece_count; i++)
        rest += pace_seconds(decision, decision->work[i][SIDE_DEVICE], SIDE_DEVICE);
    double left = goal.deadline_seconds > 0 && device->has_offloaded ? goal.deadline_seconds - spent
                                                                     : INFINITY;
    if (!decision->may_run_locally)
        return left;
    if (pilot_is_pinned(device->pilot))
        return INFINITY;
    /* The first time, the server has weights to receive and pack. */
    if (!device->has_offloaded)
        return PATIENCE_SECONDS + expected_seconds;
    double wait = goal.objective == OBJECTIVE_LATENCY ? late_after(expected_seconds) : INFINITY;
    if (goal.objective == OBJECTIVE_LATENCY && !decision->is_steady)
        wait =
            fmin(wait, (1 + LONGEST_RISKY_WAIT) *
                               pace_seconds(decision, decision->whole[SIDE_DEVICE], SIDE_DEVICE) -
                           spent - rest);
    /* Where the device alone would miss the deadline anyway, starting early gains nothing. */
    return left > rest ? fmin(wait, left - (1 + LONGEST_RISKY_WAIT) * rest) : fmin(wait, left);
}

static bool pack(Journey *journey, size_t leg, Error *error) {
    Device *device = journey->device;
    const Decision *decision = &device->decision;
    RemotePart *part = &journey->route->legs[leg].remote;
    Tensor *values = device->session->values;
    if (!device->remote.manifest) {
        double start = clock_seconds();
        device->remote.manifest = pilot_manifest(device->pilot, device->session->workers, error);
        journey->meter->setup_seconds += clock_seconds() - start;
    }
    bool may_be_left = !pilot_is_pinned(device->pilot) || !decision->may_run_locally;
    if (!device->remote.manifest ||
        !remote_pack(&device->remote, part, values, decision->codec_of, may_be_left, error))
        return false;
    double bytes = 0;
    for (size_t i = 0; i < part->part->inputs.count; i++) {
        int id = part->part->inputs.ids[i];
        double coded = (double)message_tensor_bytes(&device->remote.message, i);
        if (decision->codec_of[id] == CODEC_ZSTD && tensor_bytes(&values[id]) > 0)
            pilot_note_coding(device->pilot, id, coded / (double)tensor_bytes(&values[id]));
        text_append(device->codecs.text, sizeof device->codecs, "%s%s",
                    *device->codecs.text ? "," : "", codec_name(decision->codec_of[id]));
        bytes += coded;
    }
    const Link *link = &decision->conditions.link;
    double computing =
        pace_seconds(decision, decision->work[leg][SIDE_EDGE], SIDE_EDGE) + link->queue_seconds;
    device->errand = (Errand){part, decision->work[leg][SIDE_EDGE], decision->whole[SIDE_EDGE],
                              link_seconds(*link, bytes, decision->bytes_down) + computing};
    /* A server that needs as long as the device does is slow, not dead. */
    part->patience_seconds =
        fmax(device->errand.expected_seconds,
             pace_seconds(decision, decision->work[leg][SIDE_DEVICE], SIDE_DEVICE));
    return true;
}

static bool accept_reply(Journey *journey) {
    Device *device = journey->device;
    Errand *errand = &device->errand;
    if (!remote_unpack(&device->remote, errand->part, device->session->values, &errand->problem)) {
        if (pilot_note_failure(device->pilot, errand->receipt.transfer.seconds))
            warn(device, &errand->problem);
        return false;
    }
    journey->meter->setup_seconds += errand->receipt.setup_seconds;
    device->report.edge_ms += 1e3 * errand->receipt.edge_seconds;
    device->report.bytes_down += errand->receipt.transfer.bytes_down;
    return journey->used_edge = true;
}

static void learn_from_local(Device *device, const Meter *meter, double start, Work predicted) {
    if (meter->setup_seconds == 0)
        pilot_note_local(device->pilot, clock_seconds() - start,
                         (Work){meter->eager_seconds, meter->program_seconds}, predicted,
                         device->decision.whole[SIDE_DEVICE]);
}

static bool run_here(Journey *journey, size_t leg, const atomic_bool *is_needless, Error *error) {
    Device *device = journey->device;
    Meter meter = {.times_cpu = true, .is_needless = is_needless};
    double start = clock_seconds();
    if (!route_run_locally(journey->route, leg, device->session, &meter, error))
        return false;
    journey->meter->setup_seconds += meter.setup_seconds;
    learn_from_local(device, &meter, start, device->decision.work[leg][SIDE_DEVICE]);
    return journey->used_device = true;
}

static bool race(Journey *journey, size_t leg, Error *error) {
    Device *device = journey->device;
    if (!run_here(journey, leg, &device->flight.has_succeeded, error))
        return device->flight.has_succeeded && await_errand(device, INFINITY) &&
               (accept_reply(journey) || run_here(journey, leg, NULL, error));
    Error late;
    error_set(&late, CLEAVE_ERROR_NETWORK,
              "its reply was late, or it is still receiving the model");
    if (!await_errand(device, 0) && pilot_note_failure(device->pilot, 0))
        warn(device, &late);
    return true;
}

static bool run_there(Journey *journey, size_t leg, Error *error) {
    Device *device = journey->device;
    bool can_fall_back = device->decision.may_run_locally, has_reply = false;
    if (can_fall_back && (device->is_errand_out || !pilot_may_call(device->pilot)))
        return run_here(journey, leg, NULL, error);
    if (await_errand(device, waiting_time(journey, leg, 0))) {
        if (!pack(journey, leg, error))
            return false;
        double wait = waiting_time(journey, leg, device->errand.expected_seconds);
        device->has_offloaded = true;
        device->report.bytes_up +=
            spans_size(device->remote.message.spans, device->remote.message.span_count);
        if (isinf(wait)) {
            has_reply = run_errand(device);
            close_errand(device);
        } else if (!launch_errand(device, error)) {
            return false;
        } else if (await_errand(device, wait)) {
            has_reply = device->flight.has_succeeded;
        } else if (can_fall_back) {
            return race(journey, leg, error);
        }
    }
    if (has_reply && accept_reply(journey))
        return true;
    if (can_fall_back)
        return run_here(journey, leg, NULL, error);
    return FAIL(
        error, CLEAVE_ERROR_NETWORK,
        "no result: the model does not fit this device's memory, and the server %s failed: %s",
        http_client_url(device->remote.http),
        device->is_errand_out ? "it missed the deadline" : device->errand.problem.message);
}

static void free_route(void *route) { route_free(route); }
void device_forget_routes(Device *device) { recent_free(&device->routes, free_route); }

typedef struct {
    IdList inputs;
    const size_t *piece_of;
} RouteKey;

static bool fits_route(const void *route, const void *key) {
    return route_is(route, ((const RouteKey *)key)->inputs, ((const RouteKey *)key)->piece_of);
}

static bool follow(Journey *journey, IdList inputs, Error *error) {
    Device *device = journey->device;
    const Decision *decision = &device->decision;
    Route *route =
        recent_find(&device->routes, fits_route, &(RouteKey){inputs, decision->piece_of});
    if (!route) {
        await_errand(device, INFINITY); /* it may be using the route that gives way */
        if (!(route = route_create(&device->session->model->graph, inputs, decision->piece_of,
                                   decision->piece_count, error)))
            return false;
        recent_add(&device->routes, route, free_route);
    }
    journey->route = route;
    for (size_t i = 0; i < route->leg_count; i++)
        if (route->legs[i].remote.part->outputs.count > 0 &&
            !(leg_is_remote(i) ? run_there(journey, i, error) : run_here(journey, i, NULL, error)))
            return false;
    if (journey->used_edge) {
        device->report.placement = journey->used_device ? CLEAVE_SPLIT : CLEAVE_ON_EDGE;
        device->report.cut = route->cut;
        device->report.codecs = device->codecs.text;
    }
    return true;
}

static bool run_whole(Device *device, IdList inputs, Meter *meter, Error *error) {
    Meter own = {.times_cpu = true};
    double start = clock_seconds();
    if (!session_run_locally(device->session, inputs, &own, error))
        return false;
    meter->setup_seconds += own.setup_seconds;
    learn_from_local(device, &own, start, device->decision.whole[SIDE_DEVICE]);
    return true;
}

static bool carry_out(Device *device, IdList inputs, Meter *meter, double start, Error *error) {
    const Decision *decision = &device->decision;
    bool is_pinned = pilot_is_pinned(device->pilot);
    if (decision->wants_probe && !device->is_errand_out) {
        device->errand = (Errand){0};
        if (!launch_errand(device, error))
            return false;
    }
    if (decision->is_local || (device->is_errand_out && decision->may_run_locally))
        return run_whole(device, inputs, meter, error);
    /* So that the first race does not begin with packing the weights. */
    if (!is_pinned && decision->may_run_locally && !device->has_offloaded &&
        !runner_has_program(device->session->network)) {
        double before = clock_seconds();
        if (!run_whole(device, inputs, &(Meter){0}, error))
            return false;
        meter->setup_seconds += clock_seconds() - before;
    }
    return follow(&(Journey){device, NULL, meter, start}, inputs, error);
}

bool device_run(void *state, IdList inputs, Meter *meter, Error *error) {
    Device *device = state;
    double start = clock_seconds();
    device->report = (cleave_report){CLEAVE_ON_DEVICE};
    *device->codecs.text = 0;
    await_errand(device, 0);
    if (!device->has_tried_server && !pilot_has_met_server(device->pilot)) {
        device->errand = (Errand){0};
        run_errand(device);
        close_errand(device);
        meter->setup_seconds += clock_seconds() - start;
    }
    device->has_tried_server = true;
    if (!pilot_decide(device->pilot, &device->decision, inputs, device->session->values, meter,
                      error))
        return false;
    bool ok = carry_out(device, inputs, meter, start, error);
    pilot_finish(device->pilot, &device->decision);
    /* If the request fails here too, its input was at fault and not the server. */
    if (!ok && device->report.warning && error->status != CLEAVE_ERROR_NETWORK)
        pilot_forgive(device->pilot);
    return ok;
}
