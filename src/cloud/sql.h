/* One way to talk to SQLite and to PostgreSQL. Statements are in the SQL that both understand,
 * and values go in as the parameters $1, $2 and so on, never as text of the statement. */
#pragma once

#include "base/json.h"

typedef struct Database Database;

/* The row is an array of numbers, strings and nulls. */
typedef bool SqlVisit(void *context, json_t *row, Error *error);

struct Database {
    /* `parameters` is an array or null; so may `visit` be null. */
    bool (*run)(Database *database, const char *statement, const json_t *parameters,
                SqlVisit *visit, void *context, Error *error);
    void (*close)(Database *database);
};

/* `place` is a postgresql:// URL, or else a file. A statement is on disk when it returns. */
Database *sql_open(const char *place, Error *error);
void sql_close(Database *database);

Database *sqlite_open(const char *path, Error *error);
Database *postgres_open(const char *url, Error *error);

/* `format` and what follows make the array of parameters, as for json_pack. */
bool sql_run(Database *database, Error *error, const char *statement, const char *format, ...);

/* The same, and gives an array of the rows. */
json_t *sql_rows(Database *database, Error *error, const char *statement, const char *format, ...);

/* Commits if `ok`, and otherwise rolls back what followed BEGIN. */
bool sql_finish(Database *database, bool ok, Error *error);
