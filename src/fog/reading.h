/* From the text of a cell or a message to a reading: a number, a class's index, or NaN for none. */
#pragma once

#include "fog/topology.h"

/* Nothing, or a word such as "nan", "None" or "unavailable". */
bool text_is_no_reading(const char *text);

/* What a column's numbers have shown of its decimal mark. Zeroed, they have shown nothing. */
typedef struct {
    bool has_point, has_comma;
    bool has_doubtful_comma; /* as in 1,234 */
    bool has_certain_point;  /* unlike 1.234 */
    bool has_hundreds;       /* a number with no mark, and three digits or more */
} DecimalMarks;

/* Takes either decimal mark, and true, on and yes for 1 and their opposites for 0. */
bool text_to_number(double *number, const char *text, DecimalMarks *marks);

bool number_is_missing(double number, const json_t *missing);

/* Fails for text that is neither a reading of this node's nor a way to say that there is none. */
bool reading_parse(double *reading, const char *text, const Topology *topology, const FogNode *node,
                   DecimalMarks *marks, Error *error);

/* Appends the node's column of a CSV file, as doubles. */
bool readings_load(Buffer *readings, const char *path, const Topology *topology,
                   const FogNode *node, Error *error);

/* Whether every sensor and actuator could load its column. */
bool readings_check(const char *path, const Topology *topology, Error *error);
