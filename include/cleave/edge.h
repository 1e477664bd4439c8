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
    size_t bytes_deployed; /* the graph and weights that were sent or fetched since the last one */
    const char *cut;       /* the tensors that were sent, comma-separated, or NULL */
    const char *codecs;    /* how each of them was coded, likewise */
    const char *warning;   /* why the server was not used, once for each outage, or NULL */
    bool lacks_deployment; /* the server would be of use if it had the model */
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
    double priority; /* among the server's devices */
    /* A request that would wait longer in the server's queue fails with CLEAVE_ERROR_DROPPED. */
    double drop_after_ms;
    size_t expected_requests; /* over which an upload may repay itself */
} cleave_edge_options;

/* A model that servers publish, as NAME or NAME:VERSION. Weights are fetched from any of them that
 * answers, and cached on disk, as sessions come to need them. */
CLEAVE_API cleave_model *cleave_model_fetch(const char *const *urls, size_t url_count,
                                            const char *name, const char *recipe,
                                            cleave_error *error);

/* Uploads whatever the server lacks of the model, or of the layers that `options` pins there, and
 * waits. `options` and `bytes_sent` may be NULL. */
CLEAVE_API bool cleave_model_deploy(cleave_model *model, const char *url,
                                    const cleave_edge_options *options, size_t *bytes_sent,
                                    cleave_error *error);

/* Has the session share its requests with the server at `url`, which may be a join string. Call it
 * before the first request, once for each server; none is contacted until then. If they all fail,
 * requests are computed locally. `options` may be NULL. */
CLEAVE_API bool cleave_session_connect(cleave_session *session, const char *url,
                                       const cleave_edge_options *options, cleave_error *error);

/* Another session with a connected one's model, server and plan. To pipeline a stream, run each on
 * a thread of its own. */
CLEAVE_API cleave_session *cleave_session_fork(cleave_session *session, cleave_error *error);

CLEAVE_API cleave_report cleave_session_report(const cleave_session *session);

typedef struct cleave_server cleave_server;

typedef enum cleave_allocation {
    CLEAVE_FOR_MEAN_LATENCY,
    CLEAVE_FOR_WORST_LATENCY,
    CLEAVE_FOR_ENERGY,
    CLEAVE_NO_ALLOCATION, /* each device chooses alone */
} cleave_allocation;

/* Zero or NULL is the default of each field. docs/server.md says more. What the pointers lead to
 * must outlive the server. */
typedef struct cleave_server_options {
    const char *address; /* HOST:PORT, where port 0 takes a free one */
    int threads;
    const char *store, *models, *state; /* folders */
    const char *certificate, *key;      /* PEM files */
    bool tls;                           /* on loopback too; `state` and `certificate` imply it */
    bool makes_no_credential;
    uint64_t quota, memory; /* bytes, on disk and for uploaded models */
    double time_limit_ms, drain_ms;
    cleave_allocation allocation;
    double link_bits_per_second; /* of a link that all devices share */
    /* Servers to share the published models' work with. */
    const char *const *edges;
    size_t edge_count;
    const cleave_edge_options *edge_options;
    /* Gets one JSON object for each event, from any thread. */
    void (*log)(void *context, const char *line);
    void *log_context;
} cleave_server_options;

/* Serves on background threads. */
CLEAVE_API cleave_server *cleave_server_start(const cleave_server_options *options,
                                              cleave_error *error);
CLEAVE_API const char *cleave_server_url(const cleave_server *server);

/* The join string, if this start made the server's first credential; or NULL. It is a secret. */
CLEAVE_API const char *cleave_server_join_string(const cleave_server *server);

/* Stops being ready, serves on for `drain_ms`, waits for running requests, and frees the server. */
CLEAVE_API void cleave_server_stop(cleave_server *server);

#ifdef __cplusplus
}
#endif
#endif
