/* Cleave's public API for split inference: a session that shares its work, and the server. */
#ifndef CLEAVE_EDGE_H
#define CLEAVE_EDGE_H

#include "cleave/cleave.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum cleave_placement {
    CLEAVE_ON_DEVICE,
    CLEAVE_ON_EDGE,
    CLEAVE_SPLIT,
} cleave_placement;

/* What really happened to a request. The strings are valid until the next one. */
typedef struct cleave_report {
    cleave_placement placement;
    double latency_ms; /* without loading, planning and deployment */
    double edge_ms;    /* the server's computing time */
    size_t bytes_up;   /* the request's own messages */
    size_t bytes_down;
    size_t bytes_deployed; /* the graph and weights that this request had to upload */
    const char *cut;       /* the tensors that were sent, comma-separated, or NULL */
    const char *codecs;    /* how each of them was coded, likewise */
    const char *warning;   /* why the server was not used, once for each outage, or NULL */
} cleave_report;

typedef enum cleave_objective {
    CLEAVE_LEAST_LATENCY,
    CLEAVE_MOST_THROUGHPUT, /* of several requests at once: see cleave_session_fork */
    CLEAVE_LEAST_ENERGY,    /* of the device, as modelled */
} cleave_objective;

/* Zero or NULL is the default of each field. docs/planning.md says more. */
typedef struct cleave_edge_options {
    /* One of "auto", "device" and "edge"; or else each entry is a comma-separated list of tensors
     * after which the work changes sides, starting on the device. */
    const char *const *cuts;
    size_t cut_count;
    cleave_objective objective;
    double deadline_ms;
    size_t device_memory; /* bytes for the device's packed weights and tensors */
    size_t data_budget;   /* bytes up and down for each request */
    bool keep_input_local;
    const char *calibration, *profile, *edge_profile; /* files */
    const char *radio;
    double idle_watts, busy_watts, interval_ms;
} cleave_edge_options;

/* Has the session share its requests with the server at `url`. Call it before the first request;
 * the server is not contacted until then. If the server fails, requests are computed locally.
 * `options` may be NULL. */
CLEAVE_API bool cleave_session_connect(cleave_session *session, const char *url,
                                       const cleave_edge_options *options, cleave_error *error);

/* Another session with a connected one's model, server and plan. To pipeline a stream, run each on
 * a thread of its own. */
CLEAVE_API cleave_session *cleave_session_fork(cleave_session *session, cleave_error *error);

CLEAVE_API cleave_report cleave_session_report(const cleave_session *session);

typedef struct cleave_server cleave_server;

/* Serves on background threads. `address` is a loopback HOST:PORT, where port 0 takes a free one.
 * `store` is the folder for uploads, or NULL for the one in the user's cache. */
CLEAVE_API cleave_server *cleave_server_start(const char *address, const char *store, int threads,
                                              cleave_error *error);
CLEAVE_API const char *cleave_server_url(const cleave_server *server);

/* Waits for running requests, then frees the server. */
CLEAVE_API void cleave_server_stop(cleave_server *server);

#ifdef __cplusplus
}
#endif
#endif
