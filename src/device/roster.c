/* Gives each request to the best of a session's servers, and to the next if that one fails. */
#include "base/clock.h"
#include "device/device.h"

/* Another server takes this much gain. Once one has answered its greeting, the others have this
 * much longer. */
static const double LEAST_SERVER_GAIN = 0.15, STRAGGLER_SECONDS = 0.2, GLANCE_SECONDS = 0.01;

/* For the first news of the servers. The deadline's clock runs meanwhile. */
static double patience(const Device *device) {
    double deadline = pilot_terms(device->partners[0]->pilot)->goal.deadline_seconds;
    return deadline > 0 ? deadline / 4 : INFINITY;
}

static bool greet(Device *device, Error *error) {
    for (size_t i = 0; i < device->partner_count; i++)
        if (!pilot_has_met_server(device->partners[i]->pilot) &&
            !errand_launch_probe(device->partners[i], error))
            return false;
    double end = clock_seconds() + patience(device);
    for (size_t out = 1; out > 0 && clock_seconds() < end;) {
        out = 0;
        for (size_t i = 0; i < device->partner_count; i++) {
            Partner *partner = device->partners[i];
            if (!errand_await(partner, GLANCE_SECONDS))
                out++;
            else if (pilot_has_met_server(partner->pilot))
                end = fmin(end, clock_seconds() + STRAGGLER_SECONDS);
        }
    }
    return true;
}

/* The first time that the server would be of use, it is worth waiting to hear what it has. */
static bool decide(Partner *partner, IdList inputs, Meter *meter, Error *error) {
    Session *session = partner->device->session;
    errand_await(partner, 0);
    if (!pilot_decide(partner->pilot, &partner->decision, inputs, session->values, meter, error))
        return false;
    if (!partner->decision.wants_survey || partner->device->has_greeted || partner->is_errand_out)
        return true;
    double start = clock_seconds();
    if (!terms_manifest(pilot_terms(partner->pilot), session->workers, error) ||
        !errand_launch_probe(partner, error))
        return false;
    double asked = clock_seconds();
    errand_await(partner, patience(partner->device));
    meter->setup_seconds += (isinf(patience(partner->device)) ? clock_seconds() : asked) - start;
    return pilot_decide(partner->pilot, &partner->decision, inputs, session->values, meter, error);
}

/* `is_out` has a bit for each that has failed this request. SIZE_MAX if none is left. */
static size_t find_best(const Device *device, unsigned is_out, bool as_hoped) {
    size_t best = SIZE_MAX;
    double best_score = INFINITY;
    for (size_t i = 0; i < device->partner_count; i++) {
        const Decision *decision = &device->partners[i]->decision;
        double score = (as_hoped ? decision->hoped_score : decision->score) *
                       (i == device->chosen ? 1 - LEAST_SERVER_GAIN : 1);
        if (!(is_out >> i & 1) && score < best_score)
            best = i, best_score = score;
    }
    return best;
}

static void begin(Device *device) {
    size_t best = find_best(device, 0, false), hopeful = find_best(device, 0, true);
    device->chosen = best == SIZE_MAX ? device->chosen : best;
    double score = device->partners[device->chosen]->decision.score;
    for (size_t i = 0; i < device->partner_count; i++)
        pilot_begin(device->partners[i]->pilot, &device->partners[i]->decision,
                    (Standing){i == device->chosen, i == hopeful, score});
    device->report.lacks_deployment =
        hopeful != SIZE_MAX && device->partners[hopeful]->decision.lacks_deployment;
}

static bool run_on_any(Device *device, IdList inputs, Meter *meter, double start, Error *error) {
    for (unsigned is_out = 0;;) {
        size_t next = find_best(device, is_out |= 1U << device->chosen, false);
        bool has_understudy = next != SIZE_MAX && !device->partners[next]->decision.is_local;
        *device->codecs.text = 0;
        if (partner_run(device->partners[device->chosen], inputs, meter, start, has_understudy,
                        error))
            return true;
        if (!has_understudy || error->status != CLEAVE_ERROR_NETWORK)
            return false;
        device->chosen = next;
    }
}

static void finish(Partner *partner, bool was_input_at_fault, double seconds) {
    Device *device = partner->device;
    Error problem;
    pilot_finish(partner->pilot, &partner->decision, seconds,
                 device->report.bytes_up + device->report.bytes_down);
    device->report.bytes_deployed += stock_take_bytes_moved(partner->remote.stock);
    if (was_input_at_fault)
        pilot_forgive(partner->pilot);
    if (!device->report.warning && pilot_take_transfer_problem(partner->pilot, &problem)) {
        error_prefix(&problem, "cannot transfer the model");
        partner_warn(partner, &problem);
    }
    if (partner->decision.wants_probe && partner != device->partners[device->chosen])
        errand_launch_probe(partner, &problem);
}

bool device_run(void *state, IdList inputs, Meter *meter, Error *error) {
    Device *device = state;
    double start = clock_seconds();
    device->report = (cleave_report){CLEAVE_ON_DEVICE};
    if (!device->has_greeted) {
        if (!greet(device, error))
            return false;
        meter->setup_seconds += isinf(patience(device)) ? clock_seconds() - start : 0;
    }
    for (size_t i = 0; i < device->partner_count; i++)
        if (!decide(device->partners[i], inputs, meter, error))
            return false;
    device->has_greeted = true;
    begin(device);
    bool ok = run_on_any(device, inputs, meter, start, error);
    if (ok && device->report.warning && device->report.placement == CLEAVE_ON_DEVICE) {
        Error cause = device->warning;
        error_set(&device->warning, cause.status, "computing on this device, because %s",
                  cause.message);
    }
    /* If the request fails here too, its input was at fault and not the server. */
    bool was_input_at_fault = !ok && device->report.warning &&
                              error->status != CLEAVE_ERROR_NETWORK &&
                              error->status != CLEAVE_ERROR_DROPPED;
    for (size_t i = 0; i < device->partner_count; i++)
        finish(device->partners[i], was_input_at_fault,
               clock_seconds() - start - meter->setup_seconds);
    return ok;
}
