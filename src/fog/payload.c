#include "fog/payload.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "fog/reading.h"

/* A column is "Temperature" where Zigbee2MQTT says "temperature". */
static const json_t *member(const json_t *object, const char *name, size_t length) {
    const json_t *found = json_object_getn(object, name, length);
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key,
                        value) if (!found && strncasecmp(key, name, length) == 0 && !key[length])
        found = value;
    return found;
}

/* Follows "a.b.0". A key may itself have dots in it. */
static const json_t *follow(const json_t *json, const char *path) {
    for (const char *end = strchrnul(path, '.'); json; end = strchrnul(end + 1, '.')) {
        char *after_index;
        size_t index = strtoul(path, &after_index, 10);
        const json_t *inner = json_is_array(json) && after_index == end
                                  ? json_array_get(json, index)
                                  : member(json, path, (size_t)(end - path));
        if (!*end)
            return inner;
        if ((inner = follow(inner, end + 1)))
            return inner;
    }
    return nullptr;
}

/* When summer time ends, an hour occurs twice. The one nearer to now is meant. */
static double local_time(struct tm date) {
    struct tm guessed = date, other = date;
    time_t now = time(nullptr), best = mktime(&guessed);
    other.tm_isdst = !guessed.tm_isdst;
    time_t second = mktime(&other);
    bool is_repeated = other.tm_hour == date.tm_hour && other.tm_min == date.tm_min;
    return (double)(is_repeated && fabs(difftime(second, now)) < fabs(difftime(best, now)) ? second
                                                                                           : best);
}

/* ISO 8601. A time without a zone is this machine's local time, as Tasmota means it. */
static double parse_date(const char *text) {
    struct tm date = {.tm_isdst = -1}, zone = {};
    const char *rest = strptime(text, "%Y-%m-%d", &date);
    rest = rest && (*rest == 'T' || *rest == ' ') ? strptime(rest + 1, "%H:%M:%S", &date) : nullptr;
    if (!rest)
        return NAN;
    double fraction = *rest == '.' ? strtod(rest, (char **)&rest) : 0;
    if (!*rest)
        return local_time(date) + fraction;
    rest = strptime(rest, "%z", &zone);
    return rest && !*rest ? (double)(timegm(&date) - zone.tm_gmtoff) + fraction : NAN;
}

/* No count of seconds reaches 1e11 before the year 5000, so that is one of milliseconds. */
static double parse_time(const json_t *json) {
    double number = json_number_value(json);
    const char *text = json_string_value(json);
    if (text && text_numbers(&number, 1, text) != 1)
        return parse_date(text);
    return !text && !json_is_number(json) ? NAN : number > 1e11 ? number / 1e3 : number;
}

static bool find_time(double *time, const json_t *json, const char *path, Error *error) {
    static const char *const USUAL[] = {"last_seen", "Time", "time", "timestamp"};
    for (size_t i = 0; !path && i < COUNT_OF(USUAL); i++)
        if (json_object_get(json, USUAL[i]) && !json_is_null(json_object_get(json, USUAL[i])))
            path = USUAL[i];
    return !path || !*path || !isnan(*time = parse_time(follow(json, path))) ||
           INVALID(error, "the message has no time like 2025-01-31T12:00:00Z at '%s'", path);
}

static bool value_text(ShortText *text, const json_t *value, const char *path, Error *error) {
    if (json_is_number(value))
        text_append(text->text, sizeof *text, "%.17g", json_number_value(value));
    else if (json_is_boolean(value))
        text_append(text->text, sizeof *text, "%s", json_is_true(value) ? "true" : "false");
    else if (json_is_string(value))
        text_append(text->text, sizeof *text, "%s", json_string_value(value));
    else if (!json_is_null(value))
        return INVALID(error, "the message has no value at '%s'; see the source's \"path\"", path);
    return true;
}

static bool read_json(ShortText *text, double *time, Span bytes, const FogNode *node,
                      Error *error) {
    json_error_t fault;
    json_t *json =
        json_loadb(bytes.data, bytes.size, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &fault);
    if (!json)
        return INVALID(error, "the message is not JSON: %s", fault.text);
    const char *path = *node->source.path ? node->source.path : node->column;
    bool is_bare = json_is_string(json);
    bool ok = value_text(text, is_bare ? json : follow(json, path), path, error) &&
              (is_bare || find_time(time, json, node->source.time_path, error));
    json_decref(json);
    return ok;
}

bool payload_parse(Payload *payload, Span bytes, const Topology *topology, const FogNode *node,
                   Error *error) {
    *payload = (Payload){NAN, NAN};
    const char *begin = bytes.data;
    size_t size = bytes.size;
    if (size > MAX_PAYLOAD_BYTES)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "a message may have %d bytes", MAX_PAYLOAD_BYTES);
    for (; size > 0 && isspace((uint8_t)*begin); size--)
        begin++;
    while (size > 0 && isspace((uint8_t)begin[size - 1]))
        size--;
    ShortText text = {""};
    if (size > 0 && (*begin == '{' || *begin == '[' || *begin == '"')) {
        if (!read_json(&text, &payload->time, (Span){begin, size}, node, error))
            return false;
    } else if (size > 0) {
        text_append(text.text, sizeof text, "%.*s", (int)size, begin);
    }
    DecimalMarks marks = {};
    return reading_parse(&payload->value, text.text, topology, node, &marks, error) &&
           (!marks.has_doubtful_comma || node->classes.count > 0 ||
            INVALID(error, "the comma in '%.60s' may mark thousands or decimals", text.text));
}
