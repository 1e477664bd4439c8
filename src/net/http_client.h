/* HTTP out, through libcurl: one kept connection to one server. */
#pragma once

#include "base/memory.h"
#include "net/endpoint.h"

enum { PATIENCE_SECONDS = 5 };

typedef struct HttpClient HttpClient;

typedef struct {
    const char *method, *path;
    const Span *spans; /* the body */
    size_t span_count;
    double expected_seconds; /* for which the server may be silent before patience is counted */
    Buffer *reply;
    long status;    /* set to 0 if no whole reply came */
    double seconds; /* set to the time from sending to the reply's end, without connecting */
} HttpCall;

/* It does not connect yet. */
HttpClient *http_client_create(const Endpoint *endpoint, Error *error);
void http_client_free(HttpClient *client);

/* From any thread: fails the call that is running, and all later ones. */
void http_client_abort(HttpClient *client);

const char *http_client_url(const HttpClient *client);

/* Succeeds only on status 200. A slow transfer is not cut short, only a silent one. */
bool http_call(HttpClient *client, HttpCall *call, Error *error);
