/* What the files behind oip.h share. */
#pragma once

#include "net/oip.h"

/* The protocol's name for a type, and "INVALID" where a model declares none. */
const char *oip_type_name(ElementType type);
ElementType oip_type_from_name(const char *name);

static inline bool oip_is_binary_only(ElementType type) {
    return type == CLEAVE_FLOAT16 || type == CLEAVE_BFLOAT16;
}

/* Whether the model's configuration presents the first axis as a batch. */
bool oip_has_batches(const Model *model);

/* Parses a request's JSON, except for the arrays inside its inputs: each of those becomes
 * [begin, end], its place in the text. jansson would take 40 bytes and a malloc for each element,
 * and holds neither NaN nor all of UINT64. */
json_t *oip_parse_outline(Span text, size_t memory_limit, Error *error);

/* Reads a flat or nested array. `count` becomes its number of elements, even if past `room`. */
bool oip_parse_elements(void *elements, size_t room, size_t *count, ElementType type, Span array,
                        Error *error);

/* Null if it is absent or null, which some clients write for every optional field. */
json_t *oip_member(const json_t *object, const char *key);
json_t *oip_parameter(const json_t *object, const char *key);

typedef struct {
    int id;
    bool is_binary;
    size_t classes; /* how many of the best to name, or 0 for the tensor itself */
} OipOutput;

/* The outputs that a request asks for: all of the model's, if it names none. */
size_t oip_output_count(const json_t *header, const Model *model);
bool oip_output(OipOutput *output, const json_t *header, const Model *model, size_t index,
                Error *error);
