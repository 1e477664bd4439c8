#include "net/http_server.h"

#include <microhttpd.h>
#include <stdlib.h>

#include "net/address.h"
#include "net/protocol.h"

enum {
    MAX_CONNECTIONS = 512,
    IDLE_SECONDS = 300,
    CONNECTION_BUFFER = 96 << 10,
    LARGEST_KEPT_BUFFER = 32 << 20
};

struct HttpServer {
    struct MHD_Daemon *daemon;
    HttpHandler *handler;
    void *context;
    ShortText url;
};

/* A connection keeps its buffers, so that a stream of requests meets no page faults. */
static void on_connection(void *server, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode code) {
    (void)server, (void)connection;
    HttpExchange *exchange = *state;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *state = calloc(1, sizeof *exchange);
    } else if (exchange) {
        buffer_free(&exchange->body);
        buffer_free(&exchange->reply);
        free(exchange);
    }
}

static const char *header(struct MHD_Connection *connection, const char *name) {
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* Browsers send Origin with every request that has a body, and a page that reaches loopback under
 * its own name (DNS rebinding) gives that name as Host. */
static int admit(struct MHD_Connection *connection, HttpExchange *exchange, Error *error) {
    const char *host = header(connection, "Host"), *length = header(connection, "Content-Length");
    if (header(connection, "Origin") || (host && !address_is_loopback(host))) {
        error_set(error, CLEAVE_ERROR_USAGE, "this server takes no requests from web pages");
        return HTTP_FORBIDDEN;
    }
    unsigned long long declared = length ? strtoull(length, NULL, 10) : 0;
    if (declared > MAX_BODY_BYTES) {
        error_set(error, CLEAVE_ERROR_LIMIT, "a request holds at most %zu GiB",
                  MAX_BODY_BYTES >> 30);
        return HTTP_TOO_LARGE;
    }
    exchange->body.size = exchange->reply.size = 0;
    bool has_room = buffer_resize(&exchange->body, (size_t)declared, error);
    exchange->body.size = 0;
    return has_room ? HTTP_OK : HTTP_SERVER_ERROR;
}

static enum MHD_Result respond(struct MHD_Connection *connection, int status, const Buffer *reply,
                               Error *error) {
    bool ok = status == HTTP_OK;
    struct MHD_Response *response =
        ok ? MHD_create_response_from_buffer(reply->size, reply->data, MHD_RESPMEM_PERSISTENT)
           : MHD_create_response_from_buffer(strlen(error->message), error->message,
                                             MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type",
                            ok ? "application/octet-stream" : "text/plain; charset=utf-8");
    enum MHD_Result result = MHD_queue_response(connection, (unsigned)status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result on_request(void *argument, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *size, void **has_begun) {
    (void)version;
    const HttpServer *server = argument;
    HttpExchange *exchange =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    Error error;
    if (!exchange)
        return MHD_NO;
    if (!*has_begun) {
        *has_begun = exchange;
        int status = admit(connection, exchange, &error);
        return status == HTTP_OK ? MHD_YES : respond(connection, status, NULL, &error);
    }
    if (*size > 0) {
        bool ok = *size <= MAX_BODY_BYTES - exchange->body.size &&
                  buffer_append(&exchange->body, data, *size, &error);
        *size = 0;
        return ok ? MHD_YES : MHD_NO;
    }
    exchange->method = method;
    exchange->path = path;
    int status = server->handler(server->context, exchange, &error);
    if (exchange->body.capacity > LARGEST_KEPT_BUFFER)
        buffer_free(&exchange->body);
    return respond(connection, status, &exchange->reply, &error);
}

static bool start(HttpServer *server, const char *address, Error *error) {
    if (!address_is_loopback(address))
        return FAIL(error, CLEAVE_ERROR_USAGE,
                    "cannot listen on '%s': the server has no authentication, so it takes only "
                    "loopback addresses like 127.0.0.1:7480",
                    address);
    int listener;
    if (!address_listen(&listener, &server->url, address, error))
        return false;
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        on_request, server, MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_NOTIFY_CONNECTION,
        on_connection, server, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        (size_t)CONNECTION_BUFFER, MHD_OPTION_END);
    return server->daemon || FAIL_ERRNO(error, "cannot serve on %s", address);
}

HttpServer *http_server_start(const char *address, HttpHandler *handler, void *context,
                              Error *error) {
    HttpServer *server = memory_aligned(sizeof *server, error);
    if (!server)
        return NULL;
    *server = (HttpServer){.handler = handler, .context = context};
    if (start(server, address, error))
        return server;
    free(server);
    return NULL;
}

const char *http_server_url(const HttpServer *server) { return server->url.text; }

void http_server_stop(HttpServer *server) {
    if (server)
        MHD_stop_daemon(server->daemon);
    free(server);
}
