#include "base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

json_t *json_text(const char *text) {
    json_t *string = json_string(text);
    char *copy = string || !text ? nullptr : strdup(text);
    for (char *at = copy; at && *at; at++)
        if ((unsigned char)*at > 127)
            *at = '?';
    if (copy)
        string = json_string(copy);
    free(copy);
    return string ? string : json_null();
}

json_t *json_finite(double number) { return isfinite(number) ? json_real(number) : json_null(); }

double json_amount(const json_t *object, const char *key, double most) {
    return fmin(fmax(json_number_value(json_object_get(object, key)), 0), most);
}

const char *json_word(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static int append_text(const char *text, size_t size, void *buffer) {
    Error ignored;
    return buffer_append(buffer, text, size, &ignored) ? 0 : -1;
}

bool json_append_to(Buffer *buffer, json_t *value, Error *error) {
    bool ok = value && json_dump_callback(value, append_text, buffer,
                                          JSON_COMPACT | JSON_REAL_PRECISION(6)) == 0;
    json_decref(value);
    return ok || OUT_OF_MEMORY(error);
}
