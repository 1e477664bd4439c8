/* A server as a device sees it: deploy a part, run it, and measure the link. */
#pragma once

#include "device/manifest.h"
#include "engine/program.h"
#include "net/http_client.h"
#include "net/message.h"
#include "plan/partition.h"

typedef struct {
    size_t bytes_up, bytes_down, bytes_deployed;
    double edge_seconds;
} Traffic;

typedef struct {
    HttpClient *http;
    const Model *model;
    Workers *workers;
    Manifest manifest; /* made when it is first needed */
    Message request;
    Buffer image;
    Traffic traffic; /* is added to */
} Remote;

/* A part that the server runs. Zeroed but for `part`, it is ready for use. */
typedef struct {
    const Part *part;
    bool is_deployed;
    double expected_seconds;
    Buffer reply; /* holds the outputs; the caller frees it */
} RemotePart;

void remote_free(Remote *remote);

/* As runner_run. It first uploads whatever the server lacks. */
bool remote_run(Remote *remote, RemotePart *part, Tensor *values, Meter *meter, Error *error);

bool remote_measure_link(Remote *remote, Link *link, Error *error);
