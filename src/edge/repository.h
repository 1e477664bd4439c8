/* The models that a server publishes from a folder. Threads may share it. */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "base/file.h"
#include "cleave/edge.h"
#include "edge/log.h"
#include "engine/session.h"
#include "net/manifest.h"

/* One version of one model. All but `session` may be read by whoever holds it. */
typedef struct Published {
    ShortText name, version;
    Model *model; /* Null if its file does not load */
    Manifest manifest;
    Buffer network; /* see manifest_write_network */
    Digest network_digest;
    json_t *value_of;    /* each weight's id under its digest */
    json_t *description; /* for devices */
    Session *session;    /* if its work is shared with other servers; for the holder of the turn */
    atomic_bool is_withdrawn;

    FileStamp stamp;
    uint64_t data_stamp;
    double refused_time, retry_time; /* if it does not load */
    bool was_seen;
    size_t holders;
    double device_time; /* when a device last needed it */
    LIST_ENTRY(Published) link;
} Published;

typedef struct {
    const cleave_server_options *options;
    Log *log;
    pthread_mutex_t lock;
    LIST_HEAD(, Published) models;
    ModelLimits limits; /* of each request */
} Repository;

/* Loads what is new or has changed, and withdraws what is gone. One thread scans at a time. */
bool repository_scan(Repository *repository, Error *error);
void repository_free(Repository *repository);

/* These give a hold, or null. `version` is "" for the newest. */
Published *repository_find(Repository *repository, const char *name, const char *version,
                           Error *error);
/* Also finds a withdrawn model that devices still run. */
Published *repository_find_blob(Repository *repository, const Digest *digest, Span *blob);

void repository_release(Repository *repository, Published *published);

/* An array of objects with `name` and `version`. */
json_t *repository_index(Repository *repository);

/* In publish.c. The first fills a zeroed one, and on failure leaves it without a model. */
bool published_load(Published *published, const char *path, const Repository *repository,
                    Error *error);
void published_unload(Published *published);

/* A number that changes with the files that hold the model's external data. */
uint64_t published_data_stamp(const Published *published, const char *path);
