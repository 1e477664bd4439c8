/* What each column of a CSV file holds, and whether it could be a sensor's. */
#pragma once

#include "fog/topology.h"

typedef struct {
    const char *name;
    size_t numbers, fractions, texts, dates, gaps;
    const char
        *values[MAX_CLASSES + 1]; /* the distinct ones, sorted; one too many if there are more */
    size_t value_count;
    const char *names[MAX_CLASSES + 1]; /* the same, should the column turn out to be text */
    size_t name_count;
    size_t truths, nones; /* numbers like "off" and gaps like "none", which in a text are classes */
    size_t rises;         /* how often a number was greater than the one before */
    double last, least;
    size_t least_count;
} ColumnSurvey;

typedef struct {
    Pool *pool;
    const json_t *missing;
    Names header;
    ColumnSurvey *columns;
    size_t rows;
} Survey;

/* `known` is the name of one of the columns. */
bool survey_table(Survey *survey, const char *path, const char *known, const json_t *missing,
                  Pool *pool, Error *error);

/* A few texts among numbers are mistakes. */
static inline bool column_is_text(const ColumnSurvey *column) {
    return column->texts > column->numbers - column->truths;
}

/* Why it is not taken as an input unless asked for; null if it is. */
const char *column_objection(const ColumnSurvey *column, size_t rows);

/* Whether its least number, like -200, is frequent enough to be a mark for no reading. */
bool column_has_suspect_least(const ColumnSurvey *column);
