#include "net/endpoint.h"

#include <curl/curl.h>

#include "net/address.h"

#define JOIN_SCHEME "cleave"

static bool is_digest(Digest *digest, const char *text) {
    const char *rest = text ? digest_read(digest, text) : nullptr;
    return rest && !*rest;
}

static bool read_parts(Endpoint *endpoint, const char *scheme, const char *user, const char *host,
                       const char *port, const char *path) {
    bool joins = text_equal(scheme, JOIN_SCHEME), is_plain = text_equal(scheme, "http");
    *endpoint = (Endpoint){.is_loopback = address_is_loopback(host)};
    text_append(endpoint->url.text, sizeof endpoint->url, "%s://%s:%s", is_plain ? "http" : "https",
                host,
                port       ? port
                : is_plain ? "80"
                           : "443");
    if (joins)
        return is_digest(&endpoint->token, user) &&
               (!path[1] || is_digest(&endpoint->fingerprint, path + 1));
    return (is_plain || text_equal(scheme, "https")) && !user && !path[1];
}

bool endpoint_read(Endpoint *endpoint, const char *text, Error *error) {
    CURLU *parsed = curl_url();
    char *scheme = nullptr, *user = nullptr, *host = nullptr, *port = nullptr, *path = nullptr;
    bool ok = curl_url_set(parsed, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK &&
              curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
              curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
              curl_url_get(parsed, CURLUPART_PATH, &path, 0) == CURLUE_OK;
    if (ok) {
        curl_url_get(parsed, CURLUPART_USER, &user, 0);
        curl_url_get(parsed, CURLUPART_PORT, &port, 0);
        ok = read_parts(endpoint, scheme, user, host, port, path);
    }
    curl_free(scheme), curl_free(user), curl_free(host), curl_free(port), curl_free(path);
    curl_url_cleanup(parsed);
    if (!ok && (strchr(text, '@') || strlen(text) >= DIGEST_DIGITS ||
                strncmp(text, JOIN_SCHEME ":", sizeof JOIN_SCHEME) == 0))
        return FAIL(error, CLEAVE_ERROR_USAGE,
                    "the join string is not whole: it looks like " JOIN_SCHEME
                    "://TOKEN@HOST:PORT/FINGERPRINT");
    return ok || FAIL(error, CLEAVE_ERROR_USAGE,
                      "'%s' is not a URL like http://HOST:PORT, or a join string", text);
}

JoinString endpoint_join_string(const char *address, const Digest *token,
                                const Digest *fingerprint) {
    JoinString join = {""};
    text_append(join.text, sizeof join, JOIN_SCHEME "://%s@%s/%s", token->text, address,
                fingerprint->text);
    return join;
}
