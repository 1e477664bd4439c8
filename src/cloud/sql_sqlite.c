/* SQLite behind sql.h. */
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

#include "cloud/sql.h"

enum { BUSY_MILLISECONDS = 2000 };

typedef struct {
    Database database;
    sqlite3 *connection;
} Sqlite;

static int bind(sqlite3_stmt *statement, int index, const json_t *value) {
    if (json_is_integer(value))
        return sqlite3_bind_int64(statement, index, json_integer_value(value));
    if (json_is_real(value))
        return sqlite3_bind_double(statement, index, json_real_value(value));
    return sqlite3_bind_text(statement, index, json_string_value(value), -1, SQLITE_STATIC);
}

static json_t *read_row(sqlite3_stmt *statement) {
    json_t *row = json_array();
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        int type = sqlite3_column_type(statement, i);
        json_array_append_new(
            row, type == SQLITE_INTEGER ? json_integer(sqlite3_column_int64(statement, i))
                 : type == SQLITE_FLOAT
                     ? json_finite(sqlite3_column_double(statement, i))
                     : json_text((const char *)sqlite3_column_text(statement, i)));
    }
    return row;
}

/* To SQLite $1 is a name, and ?1 the first parameter. */
static int prepare(sqlite3 *connection, const char *text, sqlite3_stmt **statement) {
    char *numbered = strdup(text);
    for (char *at = numbered; at && (at = strchr(at, '$'));)
        *at = '?';
    int code =
        numbered ? sqlite3_prepare_v2(connection, numbered, -1, statement, nullptr) : SQLITE_NOMEM;
    free(numbered);
    return code;
}

static bool run(Database *database, const char *text, const json_t *parameters, SqlVisit *visit,
                void *context, Error *error) {
    sqlite3 *connection = ((Sqlite *)database)->connection;
    sqlite3_stmt *statement = nullptr;
    int code = prepare(connection, text, &statement);
    for (size_t i = 0; code == SQLITE_OK && i < json_array_size(parameters); i++)
        code = bind(statement, (int)i + 1, json_array_get(parameters, i));
    bool ok = true;
    while (ok && (code == SQLITE_OK || code == SQLITE_ROW) &&
           (code = sqlite3_step(statement)) == SQLITE_ROW) {
        json_t *row = read_row(statement);
        ok = !visit || visit(context, row, error);
        json_decref(row);
    }
    ok = ok && (code == SQLITE_DONE ||
                FAIL(error, CLEAVE_ERROR_SYSTEM, "SQLite: %s", sqlite3_errmsg(connection)));
    sqlite3_finalize(statement);
    return ok;
}

static void close_sqlite(Database *database) {
    sqlite3_close(((Sqlite *)database)->connection);
    free(database);
}

Database *sqlite_open(const char *path, Error *error) {
    Sqlite *sqlite = calloc(1, sizeof *sqlite);
    if (!sqlite) {
        (void)OUT_OF_MEMORY(error);
        return nullptr;
    }
    sqlite->database = (Database){run, close_sqlite};
    if (sqlite3_open(path, &sqlite->connection) == SQLITE_OK &&
        sqlite3_busy_timeout(sqlite->connection, BUSY_MILLISECONDS) == SQLITE_OK &&
        sqlite3_exec(sqlite->connection, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL",
                     nullptr, nullptr, nullptr) == SQLITE_OK)
        return &sqlite->database;
    error_set(error, CLEAVE_ERROR_SYSTEM, "cannot open %s: %s", path,
              sqlite3_errmsg(sqlite->connection));
    close_sqlite(&sqlite->database);
    return nullptr;
}
