#include "net/http_server.h"

#include <math.h>
#include <microhttpd.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/sizes.h"
#include "net/address.h"
#include "net/protocol.h"

enum { CONNECTION_BUFFER = 32 << 10, MOST_KEPT_BYTES = 8 << 20 };

/* The library's own timeout counts only silence, which a trickle defeats. A body or reply has
 * GRACE_SECONDS, and then as long as it takes at SLOWEST_RATE bytes a second; it is never silent
 * for longer than that grace. */
enum { STRANGER_SECONDS = 10, IDLE_SECONDS = 300, GRACE_SECONDS = 30, SLOWEST_RATE = 1000 };

static const char TOO_MUCH_AT_ONCE[] = "the server holds too many large requests at once";

typedef struct Connection {
    HttpExchange exchange;
    HttpServer *server;
    struct MHD_Connection *handle;
    int socket;
    _Atomic double deadline;
    size_t charged, kept; /* of the server's body bytes and kept bytes */
    int refusal;          /* the status to give once the rest of the body has been skipped, or 0 */
    LIST_ENTRY(Connection) link;
} Connection;

struct HttpServer {
    struct MHD_Daemon *daemon;
    HttpService service;
    atomic_size_t active, body_bytes, kept_bytes, connection_count;
    atomic_bool is_stopping;
    pthread_mutex_t lock; /* for the list */
    LIST_HEAD(, Connection) connections;
};

static void await_request(Connection *connection) {
    connection->deadline =
        clock_seconds() + (connection->exchange.is_trusted ? IDLE_SECONDS : STRANGER_SECONDS);
}

/* So that strangers cannot take every place. */
static void close_oldest_stranger(HttpServer *server) {
    Connection *oldest = nullptr, *each;
    LIST_FOREACH(each, &server->connections, link) {
        oldest = !each->exchange.is_trusted && each->deadline > 0 ? each : oldest;
    }
    if (oldest) {
        oldest->deadline = 0;
        shutdown(oldest->socket, SHUT_RDWR);
    }
}

static Connection *open_connection(HttpServer *server, struct MHD_Connection *handle) {
    Connection *connection = calloc(1, sizeof *connection + server->service.state_size);
    if (!connection)
        return nullptr;
    connection->exchange =
        (HttpExchange){.is_trusted = !server->service.identity, .state = connection + 1};
    connection->server = server;
    connection->handle = handle;
    connection->socket =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    await_request(connection);
    pthread_mutex_lock(&server->lock);
    if (server->connection_count > MAX_CONNECTIONS - MAX_CONNECTIONS / 8)
        close_oldest_stranger(server);
    LIST_INSERT_HEAD(&server->connections, connection, link);
    pthread_mutex_unlock(&server->lock);
    server->connection_count++;
    return connection;
}

static void on_connection(void *argument, struct MHD_Connection *handle, void **state,
                          enum MHD_ConnectionNotificationCode code) {
    HttpServer *server = argument;
    Connection *connection = *state;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *state = open_connection(server, handle);
    } else if (connection) {
        pthread_mutex_lock(&server->lock);
        LIST_REMOVE(connection, link);
        pthread_mutex_unlock(&server->lock);
        server->connection_count--;
        server->kept_bytes -= connection->kept;
        server->service.close(server->service.context, &connection->exchange);
        buffer_free(&connection->exchange.body);
        buffer_free(&connection->exchange.reply);
        free(connection);
    }
}

const char *http_header(const HttpExchange *exchange, const char *name) {
    return MHD_lookup_connection_value(((const Connection *)exchange)->handle, MHD_HEADER_KIND,
                                       name);
}

const char *http_argument(const HttpExchange *exchange, const char *name) {
    return MHD_lookup_connection_value(((const Connection *)exchange)->handle,
                                       MHD_GET_ARGUMENT_KIND, name);
}

ShortText http_token(const HttpExchange *exchange) {
    static const char BEARER[] = "Bearer ";
    const char *header = http_header(exchange, "Authorization");
    ShortText token = {""};
    if (header && strncasecmp(header, BEARER, strlen(BEARER)) == 0) {
        text_append(token.text, sizeof token, "%s", header + strlen(BEARER));
    } else if (header) {
        char *password = nullptr;
        MHD_free(MHD_basic_auth_get_username_password(((const Connection *)exchange)->handle,
                                                      &password));
        text_append(token.text, sizeof token, "%s", password ? password : "");
        MHD_free(password);
    }
    return token;
}

/* Browsers send Origin with every request that has a body, and say when another site makes one that
 * has none. A page that reaches loopback under its own name (DNS rebinding) gives that as Host. */
static bool is_from_web_page(const HttpServer *server, const HttpExchange *exchange) {
    const char *host = http_header(exchange, "Host"),
               *site = http_header(exchange, "Sec-Fetch-Site");
    bool is_foreign = site && !text_equal(site, "same-origin") && !text_equal(site, "none");
    return http_header(exchange, "Origin") || (is_foreign && !text_equal(exchange->path, "/")) ||
           (!server->service.identity && host && !address_is_loopback(host));
}

static int explain(int status, const HttpServer *server, Error *error) {
    if (status == HTTP_TOO_LARGE)
        error_set(error, CLEAVE_ERROR_LIMIT, "a request holds at most %s",
                  bytes_text(server->service.body_limit).text);
    else
        error_set(error, CLEAVE_ERROR_LIMIT, "%s", TOO_MUCH_AT_ONCE);
    return status;
}

static int admit(HttpServer *server, Connection *connection, Error *error) {
    HttpExchange *exchange = &connection->exchange;
    if (is_from_web_page(server, exchange)) {
        error_set(error, CLEAVE_ERROR_USAGE, "this server takes no requests from web pages");
        return HTTP_FORBIDDEN;
    }
    if (server->is_stopping) {
        error_set(error, CLEAVE_ERROR_NETWORK, "the server is stopping");
        return HTTP_UNAVAILABLE;
    }
    int status = server->service.admit(server->service.context, exchange, error);
    if (status != HTTP_OK)
        return status;
    const char *length = http_header(exchange, "Content-Length");
    unsigned long long declared = length ? strtoull(length, nullptr, 10) : 0;
    if (declared > server->service.body_limit)
        return explain(HTTP_TOO_LARGE, server, error);
    connection->deadline = clock_seconds() + GRACE_SECONDS;
    bool has_room = buffer_resize(&exchange->body, (size_t)declared, error);
    exchange->body.size = 0;
    return has_room ? HTTP_OK : HTTP_SERVER_ERROR;
}

/* Small requests always pass, so that large ones cannot shut the rest out; so does one alone. */
bool http_charge(HttpExchange *exchange, size_t bytes, Error *error) {
    Connection *connection = (Connection *)exchange;
    HttpServer *server = connection->server;
    connection->charged += bytes;
    size_t total = atomic_fetch_add(&server->body_bytes, bytes) + bytes;
    return connection->charged <= SMALL_BODY ||
           total <= MAX(server->service.body_limit, connection->charged) ||
           FAIL(error, CLEAVE_ERROR_LIMIT, "%s", TOO_MUCH_AT_ONCE);
}

static void receive(HttpServer *server, Connection *connection, const char *data, size_t size) {
    HttpExchange *exchange = &connection->exchange;
    Error ignored;
    if (connection->refusal)
        return;
    connection->deadline =
        fmin(connection->deadline + (double)size / SLOWEST_RATE, clock_seconds() + GRACE_SECONDS);
    if (exchange->body.size + size > server->service.body_limit)
        connection->refusal = HTTP_TOO_LARGE;
    else if (!http_charge(exchange, size, &ignored) ||
             !buffer_append(&exchange->body, data, size, &ignored))
        connection->refusal = HTTP_OVERLOADED;
}

/* The Open Inference Protocol wants its errors as JSON. */
static bool write_error(HttpExchange *exchange, Error *error) {
    bool is_json = strncmp(exchange->path, "/v2", strlen("/v2")) == 0;
    exchange->reply.size = 0;
    exchange->content_type = is_json ? "application/json" : "text/plain; charset=utf-8";
    return is_json ? json_append_to(&exchange->reply,
                                    json_pack("{so}", "error", json_text(error->message)), error)
                   : buffer_append(&exchange->reply, error->message, strlen(error->message), error);
}

static enum MHD_Result respond(Connection *connection, int status, Error *error) {
    HttpExchange *exchange = &connection->exchange;
    if (status == HTTP_OK && exchange->reply.size > SMALL_BODY) {
        status = http_charge(exchange, exchange->reply.size, error) ? HTTP_OK : HTTP_OVERLOADED;
        MHD_set_connection_option(connection->handle, MHD_CONNECTION_OPTION_TIMEOUT,
                                  (unsigned)GRACE_SECONDS);
    }
    struct MHD_Response *response =
        status == HTTP_OK || write_error(exchange, error)
            ? MHD_create_response_from_buffer(exchange->reply.size, exchange->reply.data,
                                              MHD_RESPMEM_PERSISTENT)
            : nullptr;
    if (!response)
        return MHD_NO;
    connection->deadline =
        clock_seconds() + GRACE_SECONDS + (double)exchange->reply.size / SLOWEST_RATE;
    MHD_add_response_header(response, "Content-Type", exchange->content_type);
    if (exchange->extra_header)
        MHD_add_response_header(response, exchange->extra_header, exchange->extra_value.text);
    enum MHD_Result result = MHD_queue_response(connection->handle, (unsigned)status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result on_request(void *argument, struct MHD_Connection *handle, const char *path,
                                  const char *method, const char *, const char *data, size_t *size,
                                  void **begun) {
    HttpServer *server = argument;
    Connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    Error error;
    if (!connection)
        return MHD_NO;
    HttpExchange *exchange = &connection->exchange;
    exchange->method = method;
    exchange->path = path;
    if (!*begun) {
        *begun = connection;
        server->active++;
        exchange->body.size = exchange->reply.size = 0;
        exchange->content_type = "application/octet-stream";
        exchange->extra_header = nullptr;
        int status = admit(server, connection, &error);
        return status == HTTP_OK ? MHD_YES : respond(connection, status, &error);
    }
    if (*size > 0) {
        receive(server, connection, data, *size);
        *size = 0;
        return MHD_YES;
    }
    connection->deadline = INFINITY;
    return respond(connection,
                   connection->refusal
                       ? explain(connection->refusal, server, &error)
                       : server->service.answer(server->service.context, exchange, &error),
                   &error);
}

/* A connection keeps its buffers, so that a stream of requests meets no page faults. */
static void keep_buffers(HttpServer *server, Connection *connection) {
    Buffer *body = &connection->exchange.body, *reply = &connection->exchange.reply;
    server->kept_bytes -= connection->kept;
    connection->kept = body->capacity + reply->capacity;
    if (connection->kept > MIN(MOST_KEPT_BYTES, server->service.body_limit) ||
        server->kept_bytes > server->service.body_limit - connection->kept) {
        buffer_free(body);
        buffer_free(reply);
        connection->kept = 0;
    }
    server->kept_bytes += connection->kept;
}

static void on_completion(void *argument, struct MHD_Connection *handle, void **begun,
                          enum MHD_RequestTerminationCode) {
    HttpServer *server = argument;
    Connection *connection = *begun;
    if (!connection)
        return;
    *begun = nullptr;
    keep_buffers(server, connection);
    if (connection->charged > SMALL_BODY)
        MHD_set_connection_option(handle, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    server->body_bytes -= connection->charged;
    connection->charged = 0;
    connection->refusal = 0;
    await_request(connection);
    server->active--;
}

bool http_server_start(HttpServer **started, int listener, HttpService service, Error *error) {
    HttpServer *server = *started = memory_aligned(sizeof *server, error);
    if (!server) {
        close(listener);
        return false;
    }
    *server = (HttpServer){.service = service, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct MHD_OptionItem tls[4] = {{MHD_OPTION_END}};
    if (service.identity) {
        tls[0] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0,
                                         service.identity->certificate.data};
        tls[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, service.identity->key.data};
        tls[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0,
                                         "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"};
    }
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
            (service.identity ? MHD_USE_TLS : 0),
        0, nullptr, nullptr, on_request, server, MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server, MHD_OPTION_NOTIFY_COMPLETED,
        on_completion, server, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BUFFER, MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    if (server->daemon)
        return true;
    error_set_errno(error, "cannot start serving");
    free(server);
    *started = nullptr;
    return false;
}

void http_server_sweep(HttpServer *server) {
    double now = clock_seconds();
    const Connection *connection;
    pthread_mutex_lock(&server->lock);
    LIST_FOREACH(connection, &server->connections, link) {
        if (connection->deadline < now)
            shutdown(connection->socket, SHUT_RDWR);
    }
    pthread_mutex_unlock(&server->lock);
}

size_t http_server_connections(HttpServer *server) { return server->connection_count; }

void http_server_stop(HttpServer *server, double seconds) {
    if (!server)
        return;
    server->is_stopping = true;
    for (double end = clock_seconds() + seconds; server->active > 0 && clock_seconds() < end;)
        sleep_seconds(0.01);
    MHD_stop_daemon(server->daemon);
    free(server);
}
