/* Runs one request by the pilot's decision. When a reply is late the device carries on from the
 * cut, and the first result wins. */
#include "base/clock.h"
#include "device/device.h"
#include "net/protocol.h"

/* On a link that is often late, the device waits at most this share of its own time, which bounds
 * what an outage costs. */
static const double LONGEST_RISKY_WAIT = 0.12;

/* Of a pipelined stream: the most that a frame is taken to queue behind. */
enum { FRAMES_AHEAD = 8 };

typedef struct {
    Partner *partner;
    Route *route;
    Meter *meter;
    double start;
    bool has_understudy, used_device, used_edge;
    double bytes_up; /* of tensors, as coded */
} Journey;

static double pace_seconds(const Decision *decision, Work work, Side side) {
    return work_seconds(work, decision->conditions.paces[side]);
}

/* Of this leg and all after it. */
static double local_seconds(const Decision *decision, size_t leg) {
    double seconds = 0;
    for (size_t i = leg; i < decision->piece_count; i++)
        seconds += pace_seconds(decision, decision->work[i][SIDE_DEVICE], SIDE_DEVICE);
    return seconds;
}

static bool has_choice(const Partner *partner) {
    return partner->decision.may_run_locally && !pilot_is_pinned(partner->pilot);
}

/* How long a wait in the server's queue is worth it; 0 leaves that to the server. */
static double queue_patience(const Partner *partner, size_t leg) {
    const Decision *decision = &partner->decision;
    const Terms *terms = pilot_terms(partner->pilot);
    if (terms->drop_after_seconds > 0)
        return terms->drop_after_seconds;

    double there = pace_seconds(decision, decision->work[leg][SIDE_EDGE], SIDE_EDGE);
    return has_choice(partner) && terms->goal.objective == OBJECTIVE_LATENCY
               ? fmax(local_seconds(decision, leg) - there, there)
               : 0;
}

static double seconds_spent(const Journey *journey) {
    return clock_seconds() - journey->start - journey->meter->setup_seconds;
}

static double seconds_left(const Journey *journey) {
    double deadline = pilot_terms(journey->partner->pilot)->goal.deadline_seconds;
    return deadline > 0 ? deadline - seconds_spent(journey) : INFINITY;
}

/* How long the objective alone would have the device wait. */
static double wait_by_objective(const Journey *journey, double rest, double expected_seconds) {
    const Partner *partner = journey->partner;
    const Decision *decision = &partner->decision;
    const Terms *terms = pilot_terms(partner->pilot);
    if (pilot_is_pinned(partner->pilot))
        return INFINITY;
    /* The first time, the server has weights to receive and pack. */
    if (!partner->has_offloaded)
        return PATIENCE_SECONDS + expected_seconds;
    if (terms->goal.objective == OBJECTIVE_ENERGY)
        return INFINITY;
    if (terms->goal.objective == OBJECTIVE_THROUGHPUT)
        return late_after(FRAMES_AHEAD * expected_seconds) + terms->drop_after_seconds;
    double wait = late_after(expected_seconds) + terms->drop_after_seconds;
    if (decision->is_steady || terms->drop_after_seconds > 0)
        return wait;
    double whole = pace_seconds(decision, decision->whole[SIDE_DEVICE], SIDE_DEVICE);
    return fmin(wait, (1 + LONGEST_RISKY_WAIT) * whole - seconds_spent(journey) - rest);
}

/* How long to wait for the server before carrying on. */
static double waiting_time(const Journey *journey, size_t leg, double expected_seconds) {
    const Decision *decision = &journey->partner->decision;
    double left = seconds_left(journey), rest = local_seconds(decision, leg);
    if (!decision->may_run_locally)
        return left;
    /* Where the device alone would miss the deadline anyway, starting early gains nothing. */
    return fmin(wait_by_objective(journey, rest, expected_seconds),
                left > rest ? left - (1 + LONGEST_RISKY_WAIT) * rest : left);
}

static json_t *request_header(Partner *partner, size_t leg) {
    double patience = queue_patience(partner, leg);
    json_t *header = json_pack(
        "{so*, so*}", "patience_seconds", patience > 0 ? json_real(patience) : nullptr, "live",
        pilot_terms(partner->pilot)->drop_after_seconds > 0 ? json_true() : nullptr);
    pilot_apply(partner->pilot, header);
    return header;
}

static bool pack(Journey *journey, size_t leg, Error *error) {
    Partner *partner = journey->partner;
    const Decision *decision = &partner->decision;
    RemotePart *part = &journey->route->legs[leg].remote;
    Tensor *values = partner->device->session->values;
    if (!partner->has_offloaded) {
        double start = clock_seconds();
        if (!terms_manifest(pilot_terms(partner->pilot), partner->device->session->workers, error))
            return false;
        journey->meter->setup_seconds += clock_seconds() - start;
    }
    bool may_be_left = !pilot_is_pinned(partner->pilot) || isfinite(seconds_left(journey));
    if (!remote_pack(&partner->remote, part, request_header(partner, leg), values,
                     decision->codec_of, may_be_left, error))
        return false;
    double bytes = 0;
    for (size_t i = 0; i < part->part->inputs.count; i++) {
        int id = part->part->inputs.ids[i];
        double coded = (double)message_tensor_bytes(&partner->remote.message, i);
        if (decision->codec_of[id] == CODEC_ZSTD && tensor_bytes(&values[id]) > 0)
            pilot_note_coding(partner->pilot, id, coded / (double)tensor_bytes(&values[id]));
        text_append(partner->device->codecs.text, sizeof partner->device->codecs, "%s%s",
                    *partner->device->codecs.text ? "," : "", codec_name(decision->codec_of[id]));
        bytes += coded;
    }
    journey->bytes_up += bytes;
    const Link *link = &decision->conditions.link;
    double computing =
        pace_seconds(decision, decision->work[leg][SIDE_EDGE], SIDE_EDGE) + link->queue_seconds;
    partner->errand = (Errand){part, decision->work[leg][SIDE_EDGE], decision->whole[SIDE_EDGE],
                               link_seconds(*link, bytes, decision->bytes_down) + computing};
    part->may_deploy = decision->may_deploy;
    /* A server that needs as long as the device does is slow, not dead. */
    part->patience_seconds =
        pilot_terms(partner->pilot)->drop_after_seconds +
        fmax(partner->errand.expected_seconds,
             pace_seconds(decision, decision->work[leg][SIDE_DEVICE], SIDE_DEVICE));
    return true;
}

static bool accept_reply(Journey *journey) {
    Partner *partner = journey->partner;
    Errand *errand = &partner->errand;
    if (!remote_unpack(&partner->remote, errand->part, partner->device->session->values,
                       &errand->problem)) {
        if (pilot_note_failure(partner->pilot, errand->receipt.transfer.seconds))
            partner_warn(partner, &errand->problem);
        return false;
    }
    journey->meter->setup_seconds += errand->receipt.setup_seconds;
    partner->device->report.edge_ms += 1e3 * errand->receipt.edge_seconds;
    partner->device->report.bytes_down += errand->receipt.transfer.bytes_down;
    return journey->used_edge = true;
}

static void learn_from_local(Partner *partner, const Meter *meter, double start, Work predicted) {
    const Device *device = partner->device;
    for (size_t i = 0; meter->setup_seconds == 0 && i < device->partner_count; i++)
        pilot_note_local(device->partners[i]->pilot, clock_seconds() - start,
                         (Work){meter->eager_seconds, meter->program_seconds}, predicted,
                         partner->decision.whole[SIDE_DEVICE]);
}

static bool run_here(Journey *journey, size_t leg, const atomic_bool *is_needless, Error *error) {
    Partner *partner = journey->partner;
    Meter meter = {.times_cpu = true, .is_needless = is_needless};
    double start = clock_seconds();
    if (!route_run_locally(journey->route, leg, partner->device->session, &meter, error))
        return false;
    journey->meter->setup_seconds += meter.setup_seconds;
    learn_from_local(partner, &meter, start, partner->decision.work[leg][SIDE_DEVICE]);
    return journey->used_device = true;
}

/* A part's first reply is late with good reason: the server has weights to pack. */
static bool race(Journey *journey, size_t leg, bool is_first, Error *error) {
    Partner *partner = journey->partner;
    if (!run_here(journey, leg, &partner->flight.has_succeeded, error))
        return partner->flight.has_succeeded && errand_await(partner, INFINITY) &&
               (accept_reply(journey) || run_here(journey, leg, nullptr, error));
    Error late;
    error_set(&late, CLEAVE_ERROR_NETWORK, "its reply was late");
    if (!errand_await(partner, 0) && !is_first && pilot_note_failure(partner->pilot, 0))
        partner_warn(partner, &late);
    return true;
}

static bool do_without(Journey *journey, size_t leg, const char *cause, Error *error) {
    const Partner *partner = journey->partner;
    if (partner->decision.may_run_locally && !journey->has_understudy)
        return run_here(journey, leg, nullptr, error);
    return FAIL(error, CLEAVE_ERROR_NETWORK,
                "no result: the model does not fit this device's memory, or is not all here, and "
                "the server %s failed: %s",
                http_client_url(partner->remote.http), cause);
}

static bool drop_frame(Error *error) {
    return FAIL(error, CLEAVE_ERROR_DROPPED,
                "the frame was dropped: it would have waited too long for the server");
}

static bool conclude(Journey *journey, size_t leg, bool has_reply, Error *error) {
    const Partner *partner = journey->partner;
    if (has_reply && accept_reply(journey))
        return true;
    if (partner->errand.receipt.status == HTTP_STALE &&
        pilot_terms(partner->pilot)->drop_after_seconds > 0)
        return drop_frame(error);
    return do_without(journey, leg, partner->errand.problem.message, error);
}

/* Returns false if the wait is too long: for the deadline, for a live frame, or because the device
 * would sooner be done by itself. */
static bool keep_pace(const Journey *journey, size_t leg, size_t bytes) {
    const Partner *partner = journey->partner;
    double stale = pilot_terms(partner->pilot)->drop_after_seconds;
    double most = fmin(seconds_left(journey),
                       has_choice(partner) ? local_seconds(&partner->decision, leg) : INFINITY);
    most = CLAMP(most - partner->errand.expected_seconds, 0, stale > 0 ? stale : INFINITY);
    double delay = pilot_pace(partner->pilot, (double)bytes, most);
    sleep_seconds(delay <= most ? delay : 0);
    return delay <= most;
}

static bool do_without_link(Journey *journey, size_t leg, Error *error) {
    if (has_choice(journey->partner))
        return run_here(journey, leg, nullptr, error);
    if (pilot_terms(journey->partner->pilot)->drop_after_seconds > 0)
        return drop_frame(error);
    return do_without(journey, leg, "this device's share of the link would miss the deadline",
                      error);
}

/* Plans go by usual sizes, and this request may compress less. */
static bool fits_budget(const Journey *journey, Error *error) {
    size_t budget = pilot_terms(journey->partner->pilot)->goal.data_budget;
    double bytes = journey->bytes_up + journey->partner->decision.bytes_down;
    return budget == 0 || bytes <= (double)budget ||
           FAIL(error, CLEAVE_ERROR_LIMIT, "this request would move %s, and the data budget is %s",
                bytes_text((size_t)bytes).text, bytes_text(budget).text);
}

static bool run_there(Journey *journey, size_t leg, Error *error) {
    Partner *partner = journey->partner;
    bool can_fall_back = partner->decision.may_run_locally;
    if (can_fall_back && ((partner->is_errand_out && !pilot_is_pinned(partner->pilot)) ||
                          !pilot_may_call(partner->pilot)))
        return do_without(journey, leg, "it is left alone for now", error);
    if (!errand_await(partner, waiting_time(journey, leg, 0)))
        return do_without(journey, leg, "it missed the deadline", error);
    if (!pack(journey, leg, error))
        return false;
    size_t bytes = spans_size(partner->remote.message.spans, partner->remote.message.span_count);
    if (!fits_budget(journey, error))
        return has_choice(partner) && run_here(journey, leg, nullptr, error);
    if (!keep_pace(journey, leg, bytes))
        return do_without_link(journey, leg, error);
    double wait = waiting_time(journey, leg, partner->errand.expected_seconds);
    bool is_first = !partner->errand.part->has_run;
    partner->has_offloaded = true;
    partner->device->report.bytes_up += bytes;
    if (isinf(wait))
        return conclude(journey, leg, errand_run(partner), error);
    if (!errand_launch(partner, error))
        return false;
    if (errand_await(partner, wait))
        return conclude(journey, leg, partner->flight.has_succeeded, error);
    return can_fall_back ? race(journey, leg, is_first, error)
                         : do_without(journey, leg, "it missed the deadline", error);
}

static void free_route(void *route) { route_free(route); }
void partner_forget_routes(Partner *partner) { recent_free(&partner->routes, free_route); }

typedef struct {
    IdList inputs;
    const size_t *piece_of;
} RouteKey;

static bool fits_route(const void *route, const void *key) {
    return route_is(route, ((const RouteKey *)key)->inputs, ((const RouteKey *)key)->piece_of);
}

static bool follow(Journey *journey, IdList inputs, Error *error) {
    Partner *partner = journey->partner;
    const Decision *decision = &partner->decision;
    Route *route =
        recent_find(&partner->routes, fits_route, &(RouteKey){inputs, decision->piece_of});
    if (!route) {
        /* The errand may be using the route that gives way. */
        if (partner->errand.part && partner->routes.items[RECENT_CAPACITY - 1])
            errand_await(partner, INFINITY);
        if (!(route = route_create(&partner->device->session->model->graph, inputs,
                                   decision->piece_of, decision->piece_count, error)))
            return false;
        recent_add(&partner->routes, route, free_route);
    }
    journey->route = route;
    for (size_t i = 0; i < route->leg_count; i++)
        if (route->legs[i].remote.part->outputs.count > 0 &&
            !(leg_is_remote(i) ? run_there(journey, i, error)
                               : run_here(journey, i, nullptr, error)))
            return false;
    if (journey->used_edge) {
        partner->device->report.placement = journey->used_device ? CLEAVE_SPLIT : CLEAVE_ON_EDGE;
        partner->device->report.cut = route->cut;
        partner->device->report.codecs = partner->device->codecs.text;
    }
    return true;
}

static bool run_whole(Partner *partner, IdList inputs, Meter *meter, Error *error) {
    Meter own = {.times_cpu = true};
    double start = clock_seconds();
    if (!session_run_locally(partner->device->session, inputs, &own, error))
        return false;
    meter->setup_seconds += own.setup_seconds;
    learn_from_local(partner, &own, start, partner->decision.whole[SIDE_DEVICE]);
    return true;
}

bool partner_run(Partner *partner, IdList inputs, Meter *meter, double start, bool has_understudy,
                 Error *error) {
    const Decision *decision = &partner->decision;
    if (decision->wants_probe && decision->is_local && !errand_launch_probe(partner, error))
        return false;
    if (decision->is_local || (partner->is_errand_out && has_choice(partner) && !has_understudy))
        return run_whole(partner, inputs, meter, error);
    /* So that the first race does not begin with packing the weights. */
    if (has_choice(partner) && !partner->has_offloaded &&
        !runner_has_program(partner->device->session->network)) {
        double before = clock_seconds();
        if (!run_whole(partner, inputs, &(Meter){}, error))
            return false;
        meter->setup_seconds += clock_seconds() - before;
    }
    return follow(&(Journey){partner, nullptr, meter, start, has_understudy}, inputs, error);
}
