/* The models that a server has loaded, and the parts of them that it runs. Only the holder of the
 * turn uses it. */
#pragma once

#include "edge/repository.h"
#include "net/codec.h"
#include "net/credentials.h"
#include "net/store.h"

enum { MAX_HOSTED_MODELS = 1024, MAX_HOSTED_PARTS = 64 };

typedef struct Catalog Catalog;

typedef struct Hosted {
    Catalog *catalog;
    char owner[MAX_NAME + 1]; /* "" for a published model, which all share */
    Digest digest;
    Model *model;
    Pool pool;
    Tensor *values;
    Codec *codecs;                         /* for each value, in the reply at hand */
    Runner *runners[MAX_HOSTED_PARTS + 1]; /* the latest first, and then null */
    uint64_t store_bytes; /* what the store held when its files last counted as used */
    LIST_ENTRY(Hosted) link;
} Hosted;

struct Catalog {
    Store *store;
    Repository *repository;
    Workers *workers;
    ModelLimits limits;         /* of each upload */
    size_t kept_bytes;          /* past which the uploads that were used longest ago are unloaded */
    bool has_grown;             /* by a model or a part, since it was trimmed */
    LIST_HEAD(, Hosted) models; /* the latest first */
    Hosted *paused;             /* or null */
};

void catalog_free(Catalog *catalog);

/* What these return is valid until the catalog is trimmed. */
Hosted *catalog_upload(Catalog *catalog, const char *owner, const Digest *digest, Error *error);
Hosted *catalog_published(Catalog *catalog, Published *published, Error *error);
Runner *hosted_runner(Hosted *hosted, IdList inputs, IdList outputs, Error *error);

/* Call it after anything was loaded or compiled. */
void catalog_trim(Catalog *catalog);

/* Between the two, the latest model stays as it is. */
const Hosted *catalog_pause(Catalog *catalog);
void catalog_resume(Catalog *catalog);

/* Of a blob that is published or the owner's. Any thread may ask. */
Progress catalog_progress(const Catalog *catalog, const char *owner, const Digest *digest);

bool hosted_lacks_weights(const Hosted *hosted, const Part *part);

/* A loaded model reads no files, so they would be the first that uploads evict. */
void hosted_keep_stored(Hosted *hosted);
