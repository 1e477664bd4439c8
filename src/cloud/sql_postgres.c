/* PostgreSQL behind sql.h. */
#include <libpq-fe.h>
#include <stdlib.h>
#include <string.h>

#include "cloud/sql.h"

/* From PostgreSQL's catalogue, in which they never change. */
enum { TYPE_INT8 = 20, TYPE_INT4 = 23, TYPE_FLOAT8 = 701 };
enum { NUMBER_ROOM = 32 };

typedef struct {
    Database database;
    PGconn *connection;
} Postgres;

static bool fail(PGconn *connection, Error *error) {
    const char *message = PQerrorMessage(connection);
    return FAIL(error, CLEAVE_ERROR_SYSTEM, "PostgreSQL: %.*s", (int)strcspn(message, "\n"),
                message);
}

static const char **as_texts(const json_t *parameters, Pool *pool, Error *error) {
    size_t count = json_array_size(parameters);
    const char **texts = POOL_NEW(pool, const char *, count, error);
    char *numbers = pool_array(pool, count, NUMBER_ROOM, error);
    for (size_t i = 0; texts && numbers && i < count; i++) {
        const json_t *value = json_array_get(parameters, i);
        char *number = numbers + i * NUMBER_ROOM;
        if (json_is_integer(value))
            snprintf(number, NUMBER_ROOM, "%lld", (long long)json_integer_value(value));
        else
            snprintf(number, NUMBER_ROOM, "%.17g", json_real_value(value));
        texts[i] = json_is_number(value) ? number : json_string_value(value);
    }
    return numbers ? texts : nullptr;
}

static json_t *read_row(const PGresult *result, int number) {
    json_t *row = json_array();
    for (int i = 0; i < PQnfields(result); i++) {
        const char *text = PQgetvalue(result, number, i);
        Oid type = PQftype(result, i);
        json_array_append_new(row, PQgetisnull(result, number, i) ? json_null()
                                   : type == TYPE_INT8 || type == TYPE_INT4
                                       ? json_integer(strtoll(text, nullptr, 10))
                                   : type == TYPE_FLOAT8 ? json_finite(strtod(text, nullptr))
                                                         : json_text(text));
    }
    return row;
}

/* A lost connection fails one statement, and is made anew for the next. */
static bool run(Database *database, const char *statement, const json_t *parameters,
                SqlVisit *visit, void *context, Error *error) {
    PGconn *connection = ((Postgres *)database)->connection;
    if (PQstatus(connection) != CONNECTION_OK)
        PQreset(connection);
    Pool pool = {};
    const char **texts = as_texts(parameters, &pool, error);
    PGresult *result = texts && PQstatus(connection) == CONNECTION_OK
                           ? PQexecParams(connection, statement, (int)json_array_size(parameters),
                                          nullptr, texts, nullptr, nullptr, 0)
                           : nullptr;
    ExecStatusType status = PQresultStatus(result);
    bool ok = texts &&
              (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK || fail(connection, error));
    for (int number = 0; ok && visit && number < PQntuples(result); number++) {
        json_t *row = read_row(result, number);
        ok = visit(context, row, error);
        json_decref(row);
    }
    PQclear(result);
    pool_free(&pool);
    return ok;
}

static void close_postgres(Database *database) {
    PQfinish(((Postgres *)database)->connection);
    free(database);
}

static void ignore_notice(void *, const char *) {}

Database *postgres_open(const char *url, Error *error) {
    /* libpq's own message would repeat the URL, and so any password. */
    PQconninfoOption *parsed = PQconninfoParse(url, nullptr);
    if (!parsed) {
        error_set(error, CLEAVE_ERROR_USAGE,
                  "the URL is not like postgresql://USER@HOST:PORT/NAME");
        return nullptr;
    }
    PQconninfoFree(parsed);
    Postgres *postgres = calloc(1, sizeof *postgres);
    if (!postgres) {
        (void)OUT_OF_MEMORY(error);
        return nullptr;
    }
    static const char *const KEYS[] = {"connect_timeout", "tcp_user_timeout", "dbname", nullptr};
    *postgres =
        (Postgres){{run, close_postgres},
                   PQconnectdbParams(KEYS, (const char *[]){"5", "30000", url, nullptr}, 1)};
    PQsetNoticeProcessor(postgres->connection, ignore_notice, nullptr);
    if (PQstatus(postgres->connection) == CONNECTION_OK)
        return &postgres->database;
    fail(postgres->connection, error);
    close_postgres(&postgres->database);
    return nullptr;
}
