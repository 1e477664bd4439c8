#include "base/clock.h"
#include "device/device.h"
#include "net/protocol.h"

/* A dropped frame was asked for, and lost weights are the planner's to see to. */
static bool is_a_fault(const Errand *errand) {
    return errand->receipt.status != HTTP_STALE &&
           (errand->receipt.status != HTTP_NOT_DEPLOYED || errand->part->may_deploy);
}

static bool call_server(void *argument) {
    Partner *partner = argument;
    Errand *errand = &partner->errand;
    double start = clock_seconds();
    pilot_take_link(partner->pilot);
    bool ok = errand->part
                  ? remote_send(&partner->remote, errand->part, &errand->receipt, &errand->problem)
                  : pilot_probe(partner->pilot, &partner->remote, &errand->problem);
    pilot_yield_link(partner->pilot);
    if (ok && errand->part)
        pilot_note_receipt(partner->pilot, &errand->receipt, errand->predicted, errand->whole,
                           errand->expected_seconds);
    errand->begins_outage =
        !ok && is_a_fault(errand) && pilot_note_failure(partner->pilot, clock_seconds() - start);
    return ok;
}

void partner_warn(Partner *partner, const Error *cause) {
    Device *device = partner->device;
    device->warning = *cause;
    error_prefix(&device->warning, "the server %s failed", http_client_url(partner->remote.http));
    device->report.warning = device->warning.message;
}

/* A busy server refuses again and again, which is worth saying once. */
static void close_errand(Partner *partner) {
    bool is_refusal = partner->errand.receipt.status == HTTP_OVERLOADED;
    partner->is_errand_out = false;
    if (partner->errand.begins_outage && !(is_refusal && partner->has_been_refused))
        partner_warn(partner, &partner->errand.problem);
    partner->has_been_refused |= is_refusal;
}

bool errand_run(Partner *partner) {
    bool ok = call_server(partner);
    close_errand(partner);
    return ok;
}

bool errand_launch(Partner *partner, Error *error) {
    return partner->is_errand_out = flight_launch(&partner->flight, call_server, partner, error);
}

bool errand_await(Partner *partner, double seconds) {
    if (partner->is_errand_out && flight_wait(&partner->flight, seconds))
        close_errand(partner);
    return !partner->is_errand_out;
}

bool errand_launch_probe(Partner *partner, Error *error) {
    if (partner->is_errand_out)
        return true;
    partner->errand = (Errand){};
    return errand_launch(partner, error);
}
