/* A server as one session sees it: greet it, deploy a part, and run that. */
#pragma once

#include "device/course.h"
#include "net/http_client.h"
#include "net/link_monitor.h"
#include "net/message.h"

typedef struct {
    HttpClient *http;
    const Model *model;
    const Manifest *manifest; /* set it before sending */
    bool *is_uploaded;        /* for each value, and then for the graph */
    Message message;
    Buffer image, own_copy;
    Span own_span; /* of the copy, if the request has one */
    json_t *reply_header;
} Remote;

/* A part that the server runs. Zeroed but for `part`, it is ready for use. */
typedef struct {
    const Part *part;
    bool has_run;
    double patience_seconds; /* for which the server may be silent without being suspect */
    Buffer reply;            /* these two hold the outputs */
    Unpacker unpacker;
} RemotePart;

/* What became of one request. */
typedef struct {
    Transfer transfer;
    size_t bytes_deployed;
    double setup_seconds, queue_seconds, edge_seconds;
    Work work;
} Receipt;

/* What a server says of itself. */
typedef struct {
    Profile machine; /* without predictors */
    size_t threads;
    double share, queue_seconds;
} Greeting;

bool remote_open(Remote *remote, const char *url, const Model *model, Error *error);
void remote_free(Remote *remote);
void remote_part_free(RemotePart *part);

/* A request takes three steps. The second may run on another thread, and touches neither `values`
 * nor, if the first was told to copy, the tensors. It first uploads whatever the server lacks. */
bool remote_pack(Remote *remote, const RemotePart *part, Tensor *values, const Codec *codecs,
                 bool copies, Error *error);
bool remote_send(Remote *remote, RemotePart *part, Receipt *receipt, Error *error);
bool remote_unpack(Remote *remote, RemotePart *part, Tensor *values, Error *error);

/* Sends so many bytes of noise, which no link can compress. */
bool remote_probe(Remote *remote, size_t bytes, Transfer *transfer, Greeting *greeting,
                  Error *error);

/* A call about the model, with a message that has no tensors or with the packed request. */
json_t *remote_ask(Remote *remote, const char *action, HttpCall *call, Error *error);
json_t *part_header(const Model *model, const Part *part);
