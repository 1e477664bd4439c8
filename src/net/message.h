/* The body of a request or reply: a JSON header, and then raw tensors. */
#pragma once

#include <jansson.h>

#include "graph/graph.h"

/* Tensors are those that `ids` picks from `values`, which has an entry for each of a graph's. */
typedef struct {
    const Graph *graph;
    IdList ids;
    Tensor *values;
} Cargo;

/* A message whose tensors stay where they are. Zeroed, it is ready for use. */
typedef struct {
    Buffer header, span_storage;
    const Span *spans;
    size_t span_count;
} Message;

void message_free(Message *message);

/* Both take over the header, which may be NULL because making it failed. */
bool message_gather(Message *message, json_t *header, Cargo cargo, Error *error);
bool message_write(Buffer *body, json_t *header, Cargo cargo, Error *error);

/* The caller frees it. */
json_t *message_read_header(const Buffer *body, Error *error);

/* Insists on exactly the cargo's tensors, which then point into the body. */
bool message_read_cargo(const Buffer *body, const json_t *header, Cargo cargo, Error *error);

/* Its name, which is taken over, type and shape. */
json_t *tensor_json(json_t *name, const Tensor *tensor);

json_t *names_json(const Graph *graph, IdList ids);
bool names_read(IdList *ids, const Graph *graph, const json_t *names, Pool *pool, Error *error);
