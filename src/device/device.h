/* A session that shares its requests with servers. */
#pragma once

#include "base/recent.h"
#include "device/flight.h"
#include "device/library.h"
#include "device/pilot.h"
#include "device/route.h"

/* A call to the server. While it is in flight, it and the remote are the flight's. */
typedef struct {
    RemotePart *part; /* or null for a probe */
    Work predicted, whole;
    double expected_seconds;
    Receipt receipt;
    Error problem;
    bool begins_outage;
} Errand;

typedef struct Device Device;

/* The session's dealings with one server. */
typedef struct {
    Device *device;
    Pilot *pilot;
    Remote remote;
    Flight flight;
    Errand errand;
    bool is_errand_out; /* nobody has looked at its end yet */
    Decision decision;
    Recent routes;
    bool has_offloaded, has_been_refused;
} Partner;

struct Device {
    Session *session;
    Partner *partners[MAX_SERVERS];
    size_t partner_count, chosen;
    bool has_greeted;
    Error warning;
    ShortText codecs;
    cleave_report report;
};

/* The session's Offload.run. */
bool device_run(void *state, IdList inputs, Meter *meter, Error *error);

/* Carries out the partner's decision. With an understudy, a server that fails is an error of the
 * network, and the device does not compute instead. */
bool partner_run(Partner *partner, IdList inputs, Meter *meter, double start, bool has_understudy,
                 Error *error);
void partner_forget_routes(Partner *partner);

/* The three below run the partner's errand: on this thread, or on another until it is awaited. The
 * last returns whether the connection is free. */
bool errand_run(Partner *partner);
bool errand_launch(Partner *partner, Error *error);
bool errand_await(Partner *partner, double seconds);

/* Does nothing while another errand is out. */
bool errand_launch_probe(Partner *partner, Error *error);

void partner_warn(Partner *partner, const Error *cause);
