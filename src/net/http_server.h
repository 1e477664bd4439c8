/* HTTP in, through libmicrohttpd: whole requests go to one handler, on a thread for each
 * connection. */
#pragma once

#include "base/memory.h"

typedef struct {
    const char *method, *path;
    Buffer body, reply;
} HttpExchange;

/* Returns the status. With any but 200, the error's message is the reply. */
typedef int HttpHandler(void *context, HttpExchange *exchange, Error *error);

typedef struct HttpServer HttpServer;

/* Refuses an address that is not loopback: nothing here says who may connect. */
HttpServer *http_server_start(const char *address, HttpHandler *handler, void *context,
                              Error *error);
const char *http_server_url(const HttpServer *server);
void http_server_stop(HttpServer *server);
