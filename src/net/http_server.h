/* HTTP in, through libmicrohttpd: whole requests go to a handler, on a thread for each connection.
 */
#pragma once

#include <stdatomic.h>

#include "base/text.h"
#include "net/identity.h"

enum { MAX_CONNECTIONS = 4096 };

/* One for each connection. */
typedef struct {
    const char *method, *path;
    Buffer body, reply;
    const char *content_type; /* of the reply; bytes, unless it is set */
    const char *extra_header; /* or null; the name of one more header of the reply */
    ShortText extra_value;
    atomic_bool is_trusted; /* set it to let the connection idle */
    void *state;            /* the service's own, zeroed when the connection opens */
} HttpExchange;

/* Returns the status. With any but 200, the error's message is the reply. */
typedef int HttpHandler(void *context, HttpExchange *exchange, Error *error);

typedef struct {
    HttpHandler *admit; /* before the body is read */
    HttpHandler *answer;
    void (*close)(void *context, HttpExchange *exchange);
    void *context;
    size_t state_size;
    const Identity *identity; /* without one, it is plain HTTP and takes only loopback's names */
    size_t body_limit; /* for one request; for all large ones and their replies; for idle buffers */
} HttpService;

/* Null if the request has none. */
const char *http_header(const HttpExchange *exchange, const char *name);
const char *http_argument(const HttpExchange *exchange, const char *name);

/* Counts memory that the request holds until it ends. Fails if there is too much. */
bool http_charge(HttpExchange *exchange, size_t bytes, Error *error);

/* A bearer token, or the password that a browser sends; "" if there is none. */
ShortText http_token(const HttpExchange *exchange);

typedef struct HttpServer HttpServer;

/* Takes over the listening socket. `*started` is set before any handler runs. */
bool http_server_start(HttpServer **started, int listener, HttpService service, Error *error);

/* Closes the connections that are past their deadlines. Call it about once a second. */
void http_server_sweep(HttpServer *server);
size_t http_server_connections(HttpServer *server);

/* Refuses new requests, and gives those that have begun so long to end. */
void http_server_stop(HttpServer *server, double seconds);
