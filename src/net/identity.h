/* A server's certificate and key. */
#pragma once

#include "base/memory.h"
#include "net/digest.h"

/* Zeroed, it can be freed. */
typedef struct {
    Buffer certificate, key; /* PEM, with a zero byte after it */
    Digest fingerprint;      /* of the public key, so that it outlasts a renewal */
} Identity;

/* `key` is null if only the fingerprint is wanted. */
bool identity_read(Identity *identity, const char *certificate, const char *key, Error *error);

/* Reads the one in a server's state folder, and first makes a self-signed one if there is none. */
bool identity_open(Identity *identity, const char *folder, Error *error);
void identity_free(Identity *identity);
