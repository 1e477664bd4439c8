/* Runs numbered requests in order; for throughput, several at once, so that the device, the link
 * and the server all have work. */
#pragma once

#include "cli/requests.h"

typedef struct {
    cleave_session *session;
    Request request;
} Lane;

/* Lanes call it at once. Returns false to stop them all. */
typedef bool LaneTask(void *context, Lane *lane, size_t index, Error *error);

enum { MOST_LANES = 6 };

/* Zeroed, it can be closed. */
typedef struct {
    Lane lanes[MOST_LANES];
    size_t count;
} Lanes;

/* `width` is the number of files in a request, and `requests` as for open_session. */
bool lanes_open(Lanes *lanes, Model *model, const Options *options, size_t width, size_t requests,
                Error *error);
void lanes_close(Lanes *lanes);

/* After the last request: says if the server was left alone only for want of the model. */
void lanes_advise(const Lanes *lanes);

/* The first few of all that it is given run alone, to deploy and to learn the link. */
bool lanes_run(Lanes *lanes, Range indices, LaneTask *task, void *context, Error *error);
