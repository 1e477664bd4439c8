/* SHA-256, by which uploads are named. */
#pragma once

#include "base/error.h"

enum { DIGEST_DIGITS = 64 };

/* Lower-case hexadecimal, and so safe in a path or URL. */
typedef struct {
    char text[DIGEST_DIGITS + 1];
} Digest;

Digest digest_of(const void *data, size_t size);

/* For a secret or an identity. */
bool digest_random(Digest *digest, Error *error);

/* Reads a digest from the start of the text, and returns what follows it; null if there is none. */
const char *digest_read(Digest *digest, const char *text);
