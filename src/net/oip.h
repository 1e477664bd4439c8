/* The bodies of the Open Inference Protocol (KServe v2 REST), with Triton's binary tensor
 * extension. No sockets here. */
#pragma once

#include <jansson.h>

#include "engine/model.h"

#define OIP_LENGTH_HEADER "Inference-Header-Content-Length"

/* Zeroed, it can be freed. */
typedef struct {
    Pool pool;
    json_t *header;
    /* Either tensors, aligned for their types, or the bytes of one JPEG or PNG file. They may point
     * into the body. */
    cleave_tensor *inputs;
    size_t input_count;
    Span image;
    double timeout_seconds; /* for which it may wait in the queue, or 0 */
} OipRequest;

/* `json_length` and `encoding` are the values of OIP_LENGTH_HEADER and Content-Encoding, or null.
 * It checks the requested outputs too. The request takes at most `memory_limit` bytes. */
bool oip_read_request(OipRequest *request, const Model *model, Span body, const char *json_length,
                      const char *encoding, size_t memory_limit, Error *error);
void oip_request_free(OipRequest *request);

typedef struct {
    const Model *model;
    const char *name, *version;
} OipModel;

/* Replaces the body. `values` has an entry for each of the graph's values, with the outputs set.
 * `json_length` becomes the value for OIP_LENGTH_HEADER, or 0 if the whole reply is JSON. */
bool oip_write_reply(Buffer *body, size_t *json_length, const OipRequest *request, OipModel model,
                     const Tensor *values, Error *error);

/* These give null if memory runs out. The first takes over `versions`, an array of strings. */
json_t *oip_model_metadata(OipModel model, json_t *versions);
json_t *oip_model_config(OipModel model);
json_t *oip_server_metadata(void);
