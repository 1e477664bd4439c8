/* Blobs on disk, each in a file named by its digest, in a folder for each owner. Threads and
 * processes may share it. */
#pragma once

#include <pthread.h>

#include "base/file.h"
#include "net/digest.h"

#define DEFAULT_QUOTA ((uint64_t)10 * 1000 * 1000 * 1000)

typedef struct {
    Path folder;
    uint64_t quota;
    pthread_mutex_t lock; /* for changing what follows */
    _Atomic uint64_t used;
} Store;

/* One owner's blob. The owner's name is fit for a folder. */
typedef struct {
    Store *store;
    const char *owner;
    Digest digest;
} Blob;

bool store_open(Store *store, const char *folder, uint64_t quota, Error *error);

/* A larger one would evict its own beginning. */
static inline uint64_t store_largest_model(const Store *store) {
    return store->quota - store->quota / 10;
}

typedef struct {
    bool is_whole;
    size_t received; /* where an unfinished one goes on */
} Progress;

/* Asking counts as a use, which puts off eviction. */
Progress blob_progress(const Blob *blob);

/* Adds whatever is new of a piece that starts at `offset`; nothing, if that would leave a gap. With
 * the last of its `size` bytes the blob is checked, and then whole or gone. */
bool blob_add(const Blob *blob, Span piece, size_t offset, size_t size, Progress *progress,
              Error *error);

/* Removes a file that no longer has its digest, so that it is sent again. */
bool blob_read(const Blob *blob, size_t limit, Buffer *data, Error *error);
