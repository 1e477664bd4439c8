/* A server as one session sees it: greet it, deploy a part, and run that. */
#pragma once

#include "device/course.h"
#include "device/stock.h"
#include "net/membership.h"
#include "net/message.h"

typedef struct {
    HttpClient *http;
    const Model *model;
    Stock *stock;
    Message message;
    Buffer image, own_copy;
    Span own_span; /* of the copy, if the request has one */
    json_t *reply_header;
} Remote;

/* A part that the server runs. Zeroed but for `part`, it is ready for use. */
typedef struct {
    const Part *part;
    bool has_run, may_deploy;
    double patience_seconds; /* for which the server may be silent without being suspect */
    Buffer reply;            /* these two hold the outputs */
    Unpacker unpacker;
} RemotePart;

/* What became of one request. */
typedef struct {
    Transfer transfer;
    long status; /* HTTP's, or 0 */
    bool has_ruling;
    Ruling ruling;
    double setup_seconds, queue_seconds, edge_seconds;
    Work work;
} Receipt;

/* What a server says of itself. */
typedef struct {
    Profile machine; /* without predictors */
    size_t threads;
    double share, queue_seconds;
    bool has_ruling;
    Ruling ruling;
} Greeting;

bool remote_open(Remote *remote, const Endpoint *endpoint, Stock *stock, Error *error);
void remote_free(Remote *remote);
void remote_part_free(RemotePart *part);

/* A request takes three steps. The second may run on another thread, and touches neither `values`
 * nor, if the first was told to copy, the tensors. If it may, it first uploads what the server
 * lacks. The first takes over the header, which has what the request says besides its part. */
bool remote_pack(Remote *remote, const RemotePart *part, json_t *header, Tensor *values,
                 const Codec *codecs, bool copies, Error *error);
bool remote_send(Remote *remote, RemotePart *part, Receipt *receipt, Error *error);
bool remote_unpack(Remote *remote, RemotePart *part, Tensor *values, Error *error);

/* Has the transfer's bytes of noise cross the link each way, and sets it to what really did. It
 * takes over the header. */
bool remote_probe(Remote *remote, json_t *header, Transfer *transfer, Greeting *greeting,
                  Error *error);
