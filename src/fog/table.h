/* CSV files as people save them: any common separator, a title above the header, empty rows. */
#pragma once

#include "fog/topology.h"

enum { MAX_TABLE_ROWS = 1000000 };

typedef struct {
    Names header, cells; /* as many of each; valid during the call */
    char separator;
} TableRow;

typedef bool TableVisit(void *context, const TableRow *row, Error *error);

/* Visits each row but empty ones and totals. The header is the row with the `known` column. The
 * file is read in pieces, so its size does not count towards a node's memory. */
bool table_read(const char *path, const char *known, TableVisit *visit, void *context,
                Error *error);

/* An exact match, or else one in another letter case. */
bool table_find_column(size_t *index, Names header, const char *name, Error *error);
