/* A device's message: a bare value, or JSON with the value somewhere inside. */
#pragma once

#include "fog/topology.h"

enum { MAX_PAYLOAD_BYTES = 64 << 10 };

typedef struct {
    double value; /* as reading_parse gives it, so NaN for none */
    double time;  /* in seconds since 1970; NaN if the message does not say */
} Payload;

bool payload_parse(Payload *payload, Span bytes, const Topology *topology, const FogNode *node,
                   Error *error);
