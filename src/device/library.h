/* A model that a server publishes, as a device holds it: the graph, and a cache of the weights that
 * it has fetched. */
#pragma once

#include <stdatomic.h>

#include "engine/model.h"
#include "net/http_client.h"
#include "net/link_monitor.h"
#include "net/store.h"

enum { MAX_SERVERS = 16 };

typedef struct {
    Store store;
    /* For the holder of the model's lock. */
    HttpClient *servers[MAX_SERVERS];
    size_t server_count, current;
    atomic_size_t bytes_fetched; /* that no report has shown yet */
} Library;

/* Null for a model from a file. */
Library *library_of(const Model *model);

Progress library_progress(Library *library, const Digest *digest);

/* Fetches at most `most` more bytes of a blob of `size`. */
bool library_fetch_piece(Library *library, HttpClient *http, const Digest *digest, size_t size,
                         size_t most, Progress *progress, Transfer *transfer, Error *error);
