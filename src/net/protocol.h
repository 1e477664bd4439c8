/* What a device and a server agree on (docs/protocol.md). */
#pragma once

#include <stddef.h>

#define BLOBS_PATH "/cleave/v1/blobs/"
#define MISSING_PATH "/cleave/v1/missing"
#define MODELS_PATH "/cleave/v1/models/"
#define PROBE_PATH "/cleave/v1/probe"
#define PUBLISHED_PATH "/cleave/v1/published"

enum {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_NOT_DEPLOYED = 409,
    HTTP_STALE = 410,
    HTTP_TOO_LARGE = 413,
    HTTP_OVERLOADED = 429,
    HTTP_SERVER_ERROR = 500,
    HTTP_UNAVAILABLE = 503,
};

#define MAX_BODY_BYTES ((size_t)1 << 31)
enum { MAX_HEADER_BYTES = 16 << 20, LARGEST_PIECE = 4 << 20 };

/* It is taken even while larger ones fill the server. */
enum { SMALL_BODY = 1 << 20 };
