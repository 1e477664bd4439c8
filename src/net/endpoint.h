/* How to reach a server: a URL, or the join string cleave://TOKEN@HOST:PORT/FINGERPRINT. */
#pragma once

#include "base/text.h"
#include "net/digest.h"

typedef struct {
    ShortText url; /* holds no secret */
    bool is_loopback;
    Digest token;       /* or "" */
    Digest fingerprint; /* or "", to trust the system's certificate authorities */
} Endpoint;

typedef struct {
    char text[2 * sizeof(ShortText)];
} JoinString;

/* Its errors never repeat a token. */
bool endpoint_read(Endpoint *endpoint, const char *text, Error *error);

JoinString endpoint_join_string(const char *address, const Digest *token,
                                const Digest *fingerprint);
