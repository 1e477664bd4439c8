/* The JSON files of a fog network, and the tags by which they name each other. */
#pragma once

#include "base/json.h"

/* Refuses a file whose "format" is another. */
json_t *document_read(const char *path, int format, Error *error);

/* Writes atomically, and takes over the value. Real numbers are as precise as a float. */
bool document_write(const char *path, json_t *value, bool is_secret, Error *error);

/* json_unpack, with an Error. */
bool document_unpack(json_t *value, Error *error, const char *format, ...);

static inline uint64_t json_whole(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

/* A tag is never 0, and has 52 bits so that every reader of JSON keeps it exact. */
uint64_t tag_of(const void *data, size_t size);
bool tag_random(uint64_t *tag, Error *error);
