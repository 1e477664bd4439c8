/* Additions to jansson. */
#pragma once

#include <jansson.h>

#include "base/memory.h"

/* JSON has no way to write bytes that are not UTF-8, or numbers that are not finite. */
json_t *json_text(const char *text);
json_t *json_finite(double number);

/* A member from a peer: a number held between 0 and `most`, or text. Missing, they are 0 and "". */
double json_amount(const json_t *object, const char *key, double most);
const char *json_word(const json_t *object, const char *key);

/* Takes over the value, which may be null because making it failed. */
bool json_append_to(Buffer *buffer, json_t *value, Error *error);
