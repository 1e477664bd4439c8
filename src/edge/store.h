/* Uploads on disk, each in a file named by its digest. */
#pragma once

#include "base/file.h"
#include "net/digest.h"

typedef struct {
    Path blobs;
} Store;

/* `folder` is NULL for the one in the user's cache. */
bool store_open(Store *store, const char *folder, Error *error);

bool store_has(const Store *store, const Digest *digest);

/* Refuses data that does not have the digest. */
bool store_put(const Store *store, const Digest *digest, const Buffer *data, Error *error);

/* Removes a file that no longer has its digest, so that a device uploads it again. */
bool store_get(const Store *store, const Digest *digest, Buffer *data, Error *error);
