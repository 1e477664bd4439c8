/* Frames over TLS 1.3 with a pre-shared key, on a socket that never blocks. */
#pragma once

#include <netdb.h>
#include <poll.h>

#include "base/json.h"

enum { MAX_FRAME_BYTES = 8 << 20 };

typedef struct Stream Stream;

/* `keys` holds a hexadecimal key under the name of each peer that may call, and outlives the
 * stream. Null if nobody is calling. */
Stream *stream_accept(int listener, const json_t *keys, Error *error);

Stream *stream_connect(const struct addrinfo *address, const char *own_name, const char *key,
                       Error *error);
void stream_free(Stream *stream);

/* What to wait for before calling stream_receive. */
struct pollfd stream_waits_for(const Stream *stream);

/* Reads what has arrived, and carries the handshake on. */
bool stream_receive(Stream *stream, Error *error);

/* Whether both sides have proved that they hold the key. */
bool stream_is_open(const Stream *stream);

/* The name that an accepted, open stream's peer has proved. */
const char *stream_caller(const Stream *stream);

/* The next whole frame, valid until this or stream_receive is called; its data is null if there is
 * none. */
bool stream_next(Stream *stream, Span *frame, Error *error);

/* Queues one frame made of the parts. Frames that are flushed together share a system call. */
bool stream_send(Stream *stream, const Span *parts, size_t count, Error *error);
bool stream_flush(Stream *stream, Error *error);

/* The bytes that the socket has not taken yet. */
size_t stream_backlog(const Stream *stream);
