#include "net/http_client.h"

#include <curl/curl.h>
#include <gnutls/gnutls.h>
#include <linux/sockios.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/sizes.h"
#include "net/protocol.h"

enum { TRANSFER_BUFFER = 64 << 10, LEAST_PROGRESS = 1024, LONGEST_QUOTE = 500 };

struct HttpClient {
    CURL *curl;
    CURLM *multi; /* of that one transfer, so that it can be watched and woken */
    atomic_bool is_aborted;
    struct curl_slist *headers;
    ShortText url;
    curl_socket_t socket;
    char problem[CURL_ERROR_SIZE];

    HttpCall *call;
    size_t span, offset; /* of the next byte to send */
    curl_off_t progress;
    double started, last_heard;
    char small_body[16 << 10];
};

static int note_socket(void *client, curl_socket_t socket, curlsocktype) {
    ((HttpClient *)client)->socket = socket;
    setsockopt(socket, SOL_SOCKET, SO_TIMESTAMPNS, &(int){1}, sizeof(int));
    return CURL_SOCKOPT_OK;
}

/* Bytes count once the other side has acknowledged them: the kernel accepts megabytes at once, and
 * a slow link then takes long to carry them. */
static bool is_silent(HttpClient *client) {
    double now = clock_seconds();
    int unacknowledged = 0;
    if (now - client->last_heard < 0.1)
        return false;
    curl_off_t up = 0, down = (curl_off_t)client->call->reply->size;
    curl_easy_getinfo(client->curl, CURLINFO_SIZE_UPLOAD_T, &up);
    ioctl(client->socket, SIOCOUTQ, &unacknowledged);
    if (down + up - unacknowledged >= client->progress + LEAST_PROGRESS) {
        client->progress = down + up - unacknowledged;
        client->last_heard = now;
    }
    return now - client->last_heard > client->call->expected_seconds + PATIENCE_SECONDS;
}

static int note_start(void *client, char *, char *, int, int) {
    ((HttpClient *)client)->started = clock_seconds();
    return CURL_PREREQFUNC_OK;
}

static size_t send_spans(char *to, size_t, size_t room, void *argument) {
    HttpClient *client = argument;
    size_t filled = 0;
    if (client->span == 0 && client->offset == 0) /* a stall since the headers is not the link's */
        client->started = clock_seconds();
    while (filled < room && client->span < client->call->span_count) {
        const Span *span = &client->call->spans[client->span];
        size_t size = MIN(span->size - client->offset, room - filled);
        if (size > 0)
            memcpy(to + filled, (const char *)span->data + client->offset, size);
        filled += size;
        if ((client->offset += size) == span->size)
            client->span++, client->offset = 0;
    }
    return filled;
}

/* libcurl starts again when it finds that the server has closed the kept connection. */
static int rewind_spans(void *argument, curl_off_t offset, int origin) {
    HttpClient *client = argument;
    client->span = client->offset = 0;
    return offset == 0 && origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

static size_t receive(char *data, size_t, size_t size, void *client) {
    Buffer *reply = ((HttpClient *)client)->call->reply;
    Error ignored;
    return size <= MAX_BODY_BYTES - reply->size && buffer_append(reply, data, size, &ignored) ? size
                                                                                              : 0;
}

/* The pin takes the place of certificate authorities and of the host's name. */
static bool pin_key(CURL *curl, const Digest *fingerprint, Error *error) {
    gnutls_datum_t bytes = {}, base64 = {};
    ShortText pin = {""};
    bool ok = gnutls_hex_decode2(&(gnutls_datum_t){(uint8_t *)fingerprint->text, DIGEST_DIGITS},
                                 &bytes) >= 0 &&
              gnutls_base64_encode2(&bytes, &base64) >= 0;
    if (ok)
        text_append(pin.text, sizeof pin, "sha256//%.*s", (int)base64.size, base64.data);
    gnutls_free(bytes.data);
    gnutls_free(base64.data);
    if (!ok || curl_easy_setopt(curl, CURLOPT_PINNEDPUBLICKEY, pin.text) != CURLE_OK)
        return UNSUPPORTED(error, "this build of libcurl cannot check a server's fingerprint");
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
    curl_easy_setopt(curl, CURLOPT_CAINFO, (char *)nullptr);
    curl_easy_setopt(curl, CURLOPT_CAPATH, (char *)nullptr);
    return true;
}

static bool aim(HttpClient *client, const Endpoint *endpoint, Error *error) {
    client->url = endpoint->url;
    /* A proxy's loopback is not ours. */
    if (endpoint->is_loopback)
        curl_easy_setopt(client->curl, CURLOPT_PROXY, "");
    ShortText authorization = {""};
    text_append(authorization.text, sizeof authorization, "Authorization: Bearer %s",
                endpoint->token.text);
    if (*endpoint->token.text && !curl_slist_append(client->headers, authorization.text))
        return OUT_OF_MEMORY(error);
    return !*endpoint->fingerprint.text || pin_key(client->curl, &endpoint->fingerprint, error);
}

static bool configure(HttpClient *client, Error *error) {
    CURL *curl = client->curl;
    /* Without the empty Expect, every large request would wait a round trip for permission. */
    client->headers = curl_slist_append(nullptr, "Expect:");
    if (!curl || !client->multi || !client->headers ||
        !curl_slist_append(client->headers, "Content-Type: application/octet-stream"))
        return OUT_OF_MEMORY(error);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, client->headers);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->problem);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)PATIENCE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)TRANSFER_BUFFER);
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)TRANSFER_BUFFER);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, send_spans);
    curl_easy_setopt(curl, CURLOPT_READDATA, client);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, rewind_spans);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, client);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, client);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, note_socket);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTDATA, client);
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, note_start);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, client);
    return true;
}

HttpClient *http_client_create(const Endpoint *endpoint, Error *error) {
    HttpClient *client = memory_aligned(sizeof *client, error);
    if (!client)
        return nullptr;
    *client = (HttpClient){
        .curl = curl_easy_init(), .multi = curl_multi_init(), .socket = CURL_SOCKET_BAD};
    if (configure(client, error) && aim(client, endpoint, error))
        return client;
    http_client_free(client);
    return nullptr;
}

void http_client_free(HttpClient *client) {
    if (!client)
        return;
    curl_easy_cleanup(client->curl);
    curl_multi_cleanup(client->multi);
    curl_slist_free_all(client->headers);
    free(client);
}

void http_client_abort(HttpClient *client) {
    if (!client)
        return;
    client->is_aborted = true;
    curl_multi_wakeup(client->multi);
}

const char *http_client_url(const HttpClient *client) { return client->url.text; }

/* When the bytes that wait in the socket arrived, by the kernel's own clock. A device that is busy
 * or throttled reads them much later, and would blame the link. */
static double arrival_time(const HttpClient *client) {
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct timespec))];
    } control;
    char first;
    struct msghdr peek = {.msg_iov = &(struct iovec){&first, 1},
                          .msg_iovlen = 1,
                          .msg_control = &control,
                          .msg_controllen = sizeof control};
    if (recvmsg(client->socket, &peek, MSG_PEEK | MSG_DONTWAIT) != 1 || peek.msg_controllen == 0 ||
        control.header.cmsg_type != SCM_TIMESTAMPNS)
        return INFINITY;
    struct timespec stamp;
    memcpy(&stamp, CMSG_DATA(&control.header), sizeof stamp);
    return clock_seconds() - (seconds_on(CLOCK_REALTIME) - seconds_in_timespec(stamp));
}

static CURLcode transfer(HttpClient *client) {
    enum { WATCH_MILLISECONDS = 200 };
    int running = curl_multi_add_handle(client->multi, client->curl) == CURLM_OK, left;
    double arrived = INFINITY;
    while (running && !client->is_aborted && !is_silent(client) &&
           curl_multi_perform(client->multi, &running) == CURLM_OK)
        if (running) {
            curl_multi_poll(client->multi, nullptr, 0, WATCH_MILLISECONDS, nullptr);
            arrived = arrival_time(client);
        }
    client->call->seconds =
        fmin(arrived > client->started ? arrived : INFINITY, clock_seconds()) - client->started;
    const CURLMsg *result = curl_multi_info_read(client->multi, &left);
    CURLcode code = result ? result->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(client->multi, client->curl);
    return code;
}

bool http_call(HttpClient *client, HttpCall *call, Error *error) {
    char url[4 * sizeof client->url] = "";
    text_append(url, sizeof url, "%s%s", client->url.text, call->path);
    CURL *curl = client->curl;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    client->span = client->offset = 0;
    client->call = call;
    /* A body that libcurl holds goes out with the headers, and so wakes the server once. */
    size_t size = spans_size(call->spans, call->span_count);
    bool is_small = size <= sizeof client->small_body;
    if (is_small)
        send_spans(client->small_body, 1, size, client);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, is_small ? client->small_body : nullptr);
    curl_easy_setopt(curl, text_equal(call->method, "GET") ? CURLOPT_HTTPGET : CURLOPT_POST, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    client->progress = 0;
    client->started = client->last_heard = clock_seconds();
    call->reply->size = 0;
    call->status = 0;
    CURLcode code = transfer(client);
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return FAIL(error, CLEAVE_ERROR_NETWORK, "it was silent for %.0f s",
                    clock_seconds() - client->last_heard);
    if (code == CURLE_SSL_PINNEDPUBKEYNOTMATCH)
        return FAIL(error, CLEAVE_ERROR_NETWORK,
                    "its certificate does not have the join string's fingerprint");
    if (code != CURLE_OK)
        return FAIL(error, CLEAVE_ERROR_NETWORK, "%s",
                    *client->problem ? client->problem : curl_easy_strerror(code));
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &call->status);
    const Buffer *reply = call->reply;
    return call->status == HTTP_OK ||
           FAIL(error, CLEAVE_ERROR_NETWORK, "it answered %ld: %.*s", call->status,
                (int)MIN(reply->size, LONGEST_QUOTE), reply->size ? (const char *)reply->data : "");
}
