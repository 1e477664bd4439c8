/* The body of a request or reply: a JSON header, and then tensors. */
#pragma once

#include <jansson.h>

#include "graph/graph.h"
#include "net/codec.h"

/* Tensors are those that `ids` picks from `values`. The arrays have an entry for each value. */
typedef struct {
    const Graph *graph;
    IdList ids;
    Tensor *values;
    const Codec *codecs; /* for writing; null for raw */
} Cargo;

/* A message whose raw tensors stay where they are. Zeroed, it is ready for use. */
typedef struct {
    Coder coder;
    Buffer header, coded, one_coded, span_storage;
    const Span *spans;
    size_t span_count;
} Message;

void message_free(Message *message);

/* Takes over the header, which may be null because making it failed. */
bool message_gather(Message *message, json_t *header, Cargo cargo, Error *error);

/* The bytes that the cargo's tensor number `index` takes in it. */
size_t message_tensor_bytes(const Message *message, size_t index);

/* Replaces the body's contents with the whole message. */
bool message_flatten(Buffer *body, const Message *message, Error *error);

/* Both steps, for a message without tensors. */
bool message_write(Buffer *body, json_t *header, Error *error);

/* Appends bytes that no link can compress. */
bool message_pad(Buffer *body, size_t bytes, Error *error);

/* The caller frees it. */
json_t *message_read_header(const Buffer *body, Error *error);

/* Holds the tensors that came coded. Zeroed, it is ready for use. */
typedef struct {
    Coder coder;
    Buffer decoded;
    size_t limit; /* or 0 */
} Unpacker;

void unpacker_free(Unpacker *unpacker);

/* Insists on exactly the cargo's tensors, which then point into the body or the unpacker. */
bool message_read_cargo(const Buffer *body, const json_t *header, Cargo cargo, Unpacker *unpacker,
                        Error *error);

/* Its name, which is taken over, type and shape. */
json_t *tensor_json(json_t *name, const Tensor *tensor);

json_t *names_json(const Graph *graph, IdList ids);
bool names_read(IdList *ids, const Graph *graph, const json_t *names, Pool *pool, Error *error);
