#include "net/stream.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/queue.h"
#include "base/sizes.h"
#include "net/digest.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "frames are little-endian");

enum { RECORD_BYTES = 16384, KEPT_QUEUE_BYTES = 1024 };

/* The ephemeral exchange keeps recorded traffic secret if a node is stolen later. */
static const char PRIORITIES[] = "NORMAL:-VERS-ALL:+VERS-TLS1.3:-KX-ALL:+ECDHE-PSK:-GROUP-ALL:"
                                 "+GROUP-X25519";

/* Parsed, they take 8 KB, so all streams share one copy. */
static gnutls_priority_t priorities;
static int priorities_code;

static void parse_priorities(void) {
    priorities_code = gnutls_priority_init(&priorities, PRIORITIES, nullptr);
}

/* GnuTLS sees only the two sealed queues, so one system call moves many records. */
struct Stream {
    int socket;
    gnutls_session_t session;
    gnutls_psk_client_credentials_t as_client;
    gnutls_psk_server_credentials_t as_server;
    const json_t *keys;
    Queue sealed_in, plain_in, plain_out, sealed_out;
    bool is_open;
};

static bool tls_check(int code, Error *error) {
    return code >= 0 || FAIL(error, CLEAVE_ERROR_NETWORK, "TLS: %s", gnutls_strerror(code));
}

/* Otherwise a node with many links would hold the room for its largest frame on each. */
static void release_if_drained(Queue *queue) {
    if (queue_size(queue) > 0 || queue->bytes.capacity <= KEPT_QUEUE_BYTES)
        return;
    buffer_free(&queue->bytes);
    queue_clear(queue);
}

static ssize_t pull(gnutls_transport_ptr_t pointer, void *data, size_t size) {
    Stream *stream = pointer;
    size = MIN(size, queue_size(&stream->sealed_in));
    if (size == 0) {
        gnutls_transport_set_errno(stream->session, EAGAIN);
        return -1;
    }
    memcpy(data, queue_front(&stream->sealed_in), size);
    stream->sealed_in.taken += size;
    return (ssize_t)size;
}

static ssize_t push(gnutls_transport_ptr_t pointer, const void *data, size_t size) {
    Stream *stream = pointer;
    Error ignored;
    if (queue_add(&stream->sealed_out, data, size, &ignored))
        return (ssize_t)size;
    gnutls_transport_set_errno(stream->session, ENOMEM);
    return -1;
}

static int find_key(gnutls_session_t session, const char *name, gnutls_datum_t *key) {
    const Stream *stream = gnutls_transport_get_ptr(session);
    const char *digits = json_word(stream->keys, name);
    if (strlen(digits) != DIGEST_DIGITS)
        return -1;
    return gnutls_hex_decode2(&(gnutls_datum_t){(uint8_t *)digits, DIGEST_DIGITS}, key);
}

/* Takes over the socket. */
static Stream *stream_create(int socket, unsigned side, Error *error) {
    Stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        close(socket);
        (void)OUT_OF_MEMORY(error);
        return nullptr;
    }
    stream->socket = socket;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, parse_priorities);
    if (!tls_check(priorities_code, error) ||
        !tls_check(gnutls_init(&stream->session, side | GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS),
                   error) ||
        !tls_check(gnutls_priority_set(stream->session, priorities), error)) {
        stream_free(stream);
        return nullptr;
    }
    gnutls_transport_set_ptr(stream->session, stream);
    gnutls_transport_set_pull_function(stream->session, pull);
    gnutls_transport_set_push_function(stream->session, push);
    gnutls_handshake_set_timeout(stream->session, 0);
    return stream;
}

static bool shake_hands(Stream *stream, Error *error) {
    int code = gnutls_handshake(stream->session);
    stream->is_open = code == 0;
    if (code == 0 || !gnutls_error_is_fatal(code))
        return true;
    gnutls_alert_send_appropriate(stream->session, code);
    stream_flush(stream, error);
    return FAIL(error, CLEAVE_ERROR_NETWORK, "the two sides do not hold the same key (%s)",
                gnutls_strerror(code));
}

Stream *stream_accept(int listener, const json_t *keys, Error *error) {
    int socket = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0) {
        error_set_errno(error, "cannot accept a connection");
        return nullptr;
    }
    Stream *stream = stream_create(socket, GNUTLS_SERVER, error);
    if (stream && tls_check(gnutls_psk_allocate_server_credentials(&stream->as_server), error) &&
        tls_check(gnutls_credentials_set(stream->session, GNUTLS_CRD_PSK, stream->as_server),
                  error)) {
        stream->keys = keys;
        gnutls_psk_set_server_credentials_function(stream->as_server, find_key);
        return stream;
    }
    stream_free(stream);
    return nullptr;
}

Stream *stream_connect(const struct addrinfo *address, const char *own_name, const char *key,
                       Error *error) {
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor < 0) {
        error_set_errno(error, "cannot open a socket");
        return nullptr;
    }
    Stream *stream = stream_create(descriptor, GNUTLS_CLIENT, error);
    gnutls_datum_t digits = {(uint8_t *)key, (unsigned)strlen(key)};
    if (stream &&
        (connect(descriptor, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS ||
         FAIL_ERRNO(error, "cannot connect")) &&
        tls_check(gnutls_psk_allocate_client_credentials(&stream->as_client), error) &&
        tls_check(gnutls_psk_set_client_credentials(stream->as_client, own_name, &digits,
                                                    GNUTLS_PSK_KEY_HEX),
                  error) &&
        tls_check(gnutls_credentials_set(stream->session, GNUTLS_CRD_PSK, stream->as_client),
                  error) &&
        shake_hands(stream, error))
        return stream;
    stream_free(stream);
    return nullptr;
}

void stream_free(Stream *stream) {
    if (!stream)
        return;
    gnutls_deinit(stream->session);
    if (stream->as_client)
        gnutls_psk_free_client_credentials(stream->as_client);
    if (stream->as_server)
        gnutls_psk_free_server_credentials(stream->as_server);
    close(stream->socket);
    buffer_free(&stream->sealed_in.bytes);
    buffer_free(&stream->plain_in.bytes);
    buffer_free(&stream->plain_out.bytes);
    buffer_free(&stream->sealed_out.bytes);
    free(stream);
}

struct pollfd stream_waits_for(const Stream *stream) {
    return (struct pollfd){stream->socket,
                           POLLIN | (queue_size(&stream->sealed_out) ? POLLOUT : 0)};
}

static bool unseal(Stream *stream, Error *error) {
    uint8_t record[RECORD_BYTES];
    while (queue_size(&stream->sealed_in) > 0) {
        ssize_t size = gnutls_record_recv(stream->session, record, sizeof record);
        if (size == 0)
            return FAIL(error, CLEAVE_ERROR_NETWORK, "it closed the connection");
        if (size < 0 && gnutls_error_is_fatal((int)size))
            return tls_check((int)size, error);
        if (size > 0 && !queue_add(&stream->plain_in, record, (size_t)size, error))
            return false;
    }
    release_if_drained(&stream->sealed_in);
    return true;
}

bool stream_receive(Stream *stream, Error *error) {
    uint8_t arrived[2 * RECORD_BYTES];
    ssize_t size = recv(stream->socket, arrived, sizeof arrived, 0);
    if (size == 0)
        return FAIL(error, CLEAVE_ERROR_NETWORK, "it closed the connection");
    if (size < 0)
        return errno == EAGAIN || errno == EINTR || FAIL_ERRNO(error, "no connection");
    return queue_add(&stream->sealed_in, arrived, (size_t)size, error) &&
           (stream->is_open || shake_hands(stream, error)) &&
           (!stream->is_open || unseal(stream, error));
}

bool stream_is_open(const Stream *stream) { return stream->is_open; }

const char *stream_caller(const Stream *stream) {
    const char *name = gnutls_psk_server_get_username(stream->session);
    return name ? name : "";
}

static bool frame_fits(size_t size, Error *error) {
    return size <= MAX_FRAME_BYTES ||
           FAIL(error, CLEAVE_ERROR_LIMIT, "a frame of %zu bytes is past the limit of %d", size,
                MAX_FRAME_BYTES);
}

bool stream_next(Stream *stream, Span *frame, Error *error) {
    Queue *queue = &stream->plain_in;
    uint32_t size;
    *frame = (Span){};
    release_if_drained(queue);
    if (queue_size(queue) < sizeof size)
        return true;
    memcpy(&size, queue_front(queue), sizeof size);
    if (!frame_fits(size, error))
        return false;
    if (queue_size(queue) >= sizeof size + size) {
        *frame = (Span){queue_front(queue) + sizeof size, size};
        queue->taken += sizeof size + size;
    }
    return true;
}

bool stream_send(Stream *stream, const Span *parts, size_t count, Error *error) {
    size_t size = spans_size(parts, count);
    bool ok = frame_fits(size, error) &&
              queue_add(&stream->plain_out, &(uint32_t){(uint32_t)size}, sizeof(uint32_t), error);
    for (size_t i = 0; ok && i < count; i++)
        ok = queue_add(&stream->plain_out, parts[i].data, parts[i].size, error);
    return ok;
}

bool stream_flush(Stream *stream, Error *error) {
    Queue *plain = &stream->plain_out, *sealed = &stream->sealed_out;
    while (stream->is_open && queue_size(plain) > 0) {
        ssize_t size = gnutls_record_send(stream->session, queue_front(plain), queue_size(plain));
        if (size < 0)
            return tls_check((int)size, error);
        plain->taken += (size_t)size;
    }
    release_if_drained(plain);
    if (queue_size(sealed) == 0)
        return true;
    ssize_t size = send(stream->socket, queue_front(sealed), queue_size(sealed), MSG_NOSIGNAL);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR || FAIL_ERRNO(error, "no connection");
    sealed->taken += (size_t)size;
    release_if_drained(sealed);
    return true;
}

size_t stream_backlog(const Stream *stream) {
    return queue_size(&stream->plain_out) + queue_size(&stream->sealed_out);
}
