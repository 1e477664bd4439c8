#include "cloud/sql.h"

#include <string.h>

/* As libpq's "dbname=x password=y". A file of such a name can be given as ./NAME. */
static bool looks_like_settings(const char *place) { return place[strcspn(place, "=/")] == '='; }

Database *sql_open(const char *place, Error *error) {
    bool is_url = strncmp(place, "postgresql://", strlen("postgresql://")) == 0 ||
                  strncmp(place, "postgres://", strlen("postgres://")) == 0;
    if (!is_url && (strstr(place, "://") || looks_like_settings(place))) {
        error_set(error, CLEAVE_ERROR_USAGE, "a database is a file or a postgresql:// URL");
        return nullptr;
    }
    return is_url ? postgres_open(place, error) : sqlite_open(place, error);
}

void sql_close(Database *database) {
    if (database)
        database->close(database);
}

static bool collect(void *rows, json_t *row, Error *error) {
    return json_array_append(rows, row) == 0 || OUT_OF_MEMORY(error);
}

static bool run_packed(Database *database, json_t *rows, Error *error, const char *statement,
                       const char *format, va_list arguments) {
    json_t *parameters = json_vpack_ex(nullptr, 0, format, arguments);
    bool ok = (parameters || OUT_OF_MEMORY(error)) &&
              database->run(database, statement, parameters, rows ? collect : nullptr, rows, error);
    json_decref(parameters);
    return ok;
}

bool sql_run(Database *database, Error *error, const char *statement, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    bool ok = run_packed(database, nullptr, error, statement, format, arguments);
    va_end(arguments);
    return ok;
}

json_t *sql_rows(Database *database, Error *error, const char *statement, const char *format, ...) {
    json_t *rows = json_array();
    va_list arguments;
    va_start(arguments, format);
    bool ok = (rows || OUT_OF_MEMORY(error)) &&
              run_packed(database, rows, error, statement, format, arguments);
    va_end(arguments);
    if (!ok)
        json_decref(rows);
    return ok ? rows : nullptr;
}

bool sql_finish(Database *database, bool ok, Error *error) {
    if (ok && sql_run(database, error, "COMMIT", "[]"))
        return true;
    sql_run(database, &(Error){}, "ROLLBACK", "[]");
    return false;
}
