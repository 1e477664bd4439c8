/* Every candidate cut with its predicted cost, for people to look at. */
#pragma once

#include "device/pilot.h"

typedef struct {
    int value; /* the tensor to cut at; NONE for all on the device, or for all on the server */
    Estimate estimate;
    ShortText codecs;
} Candidate;

typedef struct {
    Pilot *pilot;
    Course course;
    Conditions conditions;
    SystemState state;
    bool has_link, knows_server;
    Plan best, scratch;
    Candidate *candidates; /* the first is all on the device, and the second all on the server */
    size_t candidate_count;
    size_t *piece_of; /* the best plan by the graph's ids, and its pieces */
    Codec *codec_of;
    Division division;
} Outlook;

typedef struct {
    const Model *model;
    size_t threads;
    const cleave_edge_options *options;
    const char *url; /* a server to ask and to measure the link to, or null */
    Link link;       /* each field above zero overrides the measured one */
    IdList inputs;
    const Tensor *values;
} Inquiry;

/* With neither a server nor a link, the only candidate is the device. Free it even on failure. */
bool outlook_create(Outlook *outlook, const Inquiry *inquiry, Error *error);
void outlook_free(Outlook *outlook);

/* Plans into `scratch` as if the link had this rate both ways. */
bool outlook_try_rate(Outlook *outlook, double rate, Error *error);

const char *candidate_name(const Outlook *outlook, const Candidate *candidate);
