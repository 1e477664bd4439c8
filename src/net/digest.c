#include "net/digest.h"

#include <gnutls/crypto.h>
#include <string.h>

Digest digest_of(const void *data, size_t size) {
    uint8_t bytes[DIGEST_DIGITS / 2] = {};
    gnutls_hash_fast(GNUTLS_DIG_SHA256, data, size, bytes);
    Digest digest;
    size_t room = sizeof digest.text;
    gnutls_hex_encode(&(gnutls_datum_t){bytes, sizeof bytes}, digest.text, &room);
    return digest;
}

bool digest_random(Digest *digest, Error *error) {
    uint8_t bytes[DIGEST_DIGITS / 2];
    if (gnutls_rnd(GNUTLS_RND_KEY, bytes, sizeof bytes) != 0)
        return FAIL(error, CLEAVE_ERROR_SYSTEM, "the system gives no random numbers");
    *digest = digest_of(bytes, sizeof bytes);
    return true;
}

const char *digest_read(Digest *digest, const char *text) {
    if (strspn(text, "0123456789abcdef") != DIGEST_DIGITS)
        return nullptr;
    memcpy(digest->text, text, DIGEST_DIGITS);
    digest->text[DIGEST_DIGITS] = 0;
    return text + DIGEST_DIGITS;
}
