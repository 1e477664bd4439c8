/* A session that shares its requests with a server. */
#pragma once

#include "base/recent.h"
#include "device/flight.h"
#include "device/pilot.h"
#include "device/route.h"

/* A call to the server. While it is in flight, it and the remote are the flight's. */
typedef struct {
    RemotePart *part; /* or NULL for a probe */
    Work predicted, whole;
    double expected_seconds;
    Receipt receipt;
    Error problem;
    bool begins_outage;
} Errand;

typedef struct {
    Session *session;
    Pilot *pilot;
    Remote remote;
    Flight flight;
    Errand errand;
    bool is_errand_out; /* nobody has looked at its end yet */
    Decision decision;
    Recent routes;
    bool has_tried_server, has_offloaded;
    Error warning;
    ShortText codecs;
    cleave_report report;
} Device;

/* The session's Offload.run. */
bool device_run(void *device, IdList inputs, Meter *meter, Error *error);

void device_forget_routes(Device *device);
