/* Who may ask what, and which function answers. */
#include "edge/server_state.h"

typedef enum { ANYONE, CLIENTS, OPERATORS } Audience;

typedef struct {
    const char *method, *path; /* a star is one segment */
    Answer *answer;
    Audience audience;
} Route;

static const Route ROUTES[] = {
    {"POST", MODELS_PATH "*/run", answer_run, CLIENTS},
    {"POST", PROBE_PATH, answer_probe, CLIENTS},
    {"POST", MISSING_PATH, answer_missing, CLIENTS},
    {"PUT", BLOBS_PATH "*", answer_upload, CLIENTS},
    {"GET", BLOBS_PATH "*", answer_download, CLIENTS},
    {"POST", PUBLISHED_PATH, answer_description, CLIENTS},
    {"POST", "/v2/models/*/infer", answer_inference, CLIENTS},
    {"POST", "/v2/models/*/versions/*/infer", answer_inference, CLIENTS},
    {"GET", "/v2/models/*/ready", answer_model_ready, CLIENTS},
    {"GET", "/v2/models/*/versions/*/ready", answer_model_ready, CLIENTS},
    {"GET", "/v2/models/*/config", answer_model_config, CLIENTS},
    {"GET", "/v2/models/*/versions/*/config", answer_model_config, CLIENTS},
    {"GET", "/v2/models/*", answer_model_metadata, CLIENTS},
    {"GET", "/v2/models/*/versions/*", answer_model_metadata, CLIENTS},
    {"POST", "/v2/repository/index", answer_index, CLIENTS},
    {"GET", "/v2", answer_server_metadata, CLIENTS},
    {"GET", "/v2/health/live", answer_live, ANYONE},
    {"GET", "/v2/health/ready", answer_ready, ANYONE},
    {"GET", "/", answer_page, CLIENTS},
    {"GET", "/cleave/v1/status", answer_status, CLIENTS},
    {"GET", "/metrics", answer_metrics, OPERATORS},
};

static bool matches(const char *pattern, const char *path, ShortText *words) {
    for (; *pattern; pattern++) {
        if (*pattern != '*') {
            if (*path++ != *pattern)
                return false;
            continue;
        }
        size_t length = strcspn(path, "/");
        if (length == 0 || length >= sizeof *words)
            return false;
        *(char *)mempcpy(words++->text, path, length) = 0;
        path += length;
    }
    return !*path || text_equal(path, "/");
}

static const Route *find_route(Call *call) {
    for (const Route *route = ROUTES; route < ROUTES + COUNT_OF(ROUTES); route++) {
        *call->words[1].text = 0;
        if (text_equal(route->method, call->exchange->method) &&
            matches(route->path, call->exchange->path, call->words))
            return route;
    }
    return nullptr;
}

static int note_failure(const Call *call, int status, const Error *error) {
    bool is_routine = status == HTTP_OK || status == HTTP_NOT_DEPLOYED ||
                      status == HTTP_OVERLOADED || status == HTTP_STALE ||
                      status == HTTP_NOT_FOUND || status == HTTP_UNAVAILABLE;
    if (!is_routine)
        log_frequent_event(&call->server->log, "request_failed",
                           json_pack("{si, ss, so}", "status", status, "name",
                                     call->caller->credential.name, "error",
                                     json_text(error->message)));
    return status;
}

static int authorise(Call *call, const Route *route, Error *error) {
    HttpExchange *exchange = call->exchange;
    Credential *credential = &call->caller->credential;
    if (!call->server->options.tls) {
        *credential = (Credential){"", DEFAULT_OWNER, MAX_PRIORITY, true};
        return HTTP_OK;
    }
    if (route && route->audience == ANYONE && !http_header(exchange, "Content-Length") &&
        !http_header(exchange, "Transfer-Encoding"))
        return HTTP_OK;
    bool is_admitted = gate_admits(&call->server->gate, http_token(exchange).text, credential);
    exchange->is_trusted = is_admitted;
    if (!is_admitted) {
        if (!gate_is_sound(&call->server->gate, error))
            log_frequent_event(&call->server->log, "credentials_unreadable",
                               json_pack("{so}", "error", json_text(error->message)));
        exchange->extra_header = "WWW-Authenticate";
        exchange->extra_value =
            (ShortText){"Basic realm=\"Cleave: any name, and a token as the password\""};
        error_set(error, CLEAVE_ERROR_USAGE, "the credential is missing, unknown or revoked");
        return HTTP_UNAUTHORIZED;
    }
    if (!route || route->audience != OPERATORS || credential->is_operator)
        return HTTP_OK;
    error_set(error, CLEAVE_ERROR_USAGE, "this takes a credential that was made with --operator");
    return HTTP_FORBIDDEN;
}

static int admit(void *server, HttpExchange *exchange, Error *error) {
    Call call = {server, exchange, exchange->state};
    return note_failure(&call, authorise(&call, find_route(&call), error), error);
}

static int answer(void *server, HttpExchange *exchange, Error *error) {
    Call call = {server, exchange, exchange->state};
    const Route *route = find_route(&call);
    if (route)
        return note_failure(&call, route->answer(&call, error), error);
    error_set(error, CLEAVE_ERROR_USAGE, "there is no %s %s here", exchange->method,
              exchange->path);
    return HTTP_NOT_FOUND;
}

static void part(void *server, HttpExchange *exchange) {
    roll_part(&((Server *)server)->roll, ((Caller *)exchange->state)->client);
}

HttpService server_service(Server *server) {
    return (HttpService){admit,
                         answer,
                         part,
                         server,
                         sizeof(Caller),
                         server->options.tls ? &server->identity : nullptr,
                         MIN(server->catalog.limits.bytes, MAX_BODY_BYTES)};
}

int status_of(bool ok, const Error *error) {
    if (ok)
        return HTTP_OK;
    bool is_ours = error->status == CLEAVE_ERROR_SYSTEM || error->status == CLEAVE_ERROR_MEMORY;
    return is_ours                                 ? HTTP_SERVER_ERROR
           : error->status == CLEAVE_ERROR_NETWORK ? HTTP_UNAVAILABLE
           : error->status == CLEAVE_ERROR_DROPPED ? HTTP_STALE
                                                   : HTTP_BAD_REQUEST;
}

int reply_with_json(const Call *call, json_t *value, Error *error) {
    call->exchange->content_type = "application/json";
    return status_of(json_append_to(&call->exchange->reply, value, error), error);
}

bool call_digest(Digest *digest, const Call *call, Error *error) {
    const char *rest = digest_read(digest, call->words->text);
    return (rest && !*rest) || INVALID(error, "a digest is 64 lower-case hexadecimal digits");
}
