/* The server's insides, for the files that answer its requests (docs/protocol.md). */
#pragma once

#include "base/ticker.h"
#include "edge/catalog.h"
#include "edge/metrics.h"
#include "edge/roll.h"
#include "net/endpoint.h"
#include "net/http_server.h"
#include "net/message.h"
#include "net/protocol.h"
#include "predict/profile.h"

typedef struct cleave_server {
    cleave_server_options options; /* with the defaults filled in */
    ShortText url;
    JoinString join;
    Identity identity;
    Gate gate;
    HttpServer *http;
    Store store;
    Repository repository;
    Roll roll;
    Scheduler scheduler;
    Log log;
    Metrics metrics;
    Ticker allocating, scanning, sweeping;
    atomic_bool is_draining;
    _Atomic double busy_share; /* of the last second */
    double swept_at, busy_seconds;

    /* For the holder of the turn. */
    Catalog catalog;
    Message reply;
    Unpacker unpacker;

    pthread_mutex_t inflating; /* so that one compressed body at a time grows unaccounted */
    Profile machine;
    pthread_mutex_t monitor_lock;
    Monitor monitor;
} Server;

/* What a connection keeps. */
typedef struct {
    Credential credential; /* of the request at hand */
    Client *client;
} Caller;

typedef struct {
    Server *server;
    HttpExchange *exchange;
    Caller *caller;
    ShortText words[2]; /* what the stars in its route stood for */
} Call;

/* Each returns the HTTP status. */
typedef int Answer(Call *call, Error *error);
Answer answer_run, answer_probe;
Answer answer_missing, answer_upload, answer_download, answer_description;
Answer answer_inference, answer_model_ready, answer_model_metadata, answer_model_config,
    answer_server_metadata, answer_index;
Answer answer_live, answer_ready, answer_page, answer_status, answer_metrics;

HttpService server_service(Server *server);

int status_of(bool ok, const Error *error);

/* Takes over the value, which may be null because making it failed. */
int reply_with_json(const Call *call, json_t *value, Error *error);

bool call_digest(Digest *digest, const Call *call, Error *error);

/* Work that needs the turn. It finds its time limit in the meter, and leaves its setup time there.
 */
typedef int TurnWork(void *context, Meter *meter, const Turn *turn, Error *error);

/* Queues for the caller, whom the roll has met; works; and keeps the counts. */
int call_with_turn(const Call *call, const Digest *model, double patience_seconds, bool is_live,
                   TurnWork *work, void *context, Error *error);
