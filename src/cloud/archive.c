#include "cloud/archive.h"

#include "base/clock.h"
#include "fog/document.h"
#include "fog/journal.h"

enum { SCHEMA_FORMAT = 1 };

/* A reading's time is in its key because a node may reuse numbers after a power cut. */
static const char *const SCHEMA[] = {
    ("CREATE TABLE IF NOT EXISTS devices (name TEXT PRIMARY KEY, role TEXT NOT NULL,"
     " layer BIGINT NOT NULL, measures TEXT, address TEXT NOT NULL, capacity BIGINT NOT NULL,"
     " connected_at DOUBLE PRECISION NOT NULL)"),
    ("CREATE TABLE IF NOT EXISTS readings (node TEXT NOT NULL, series BIGINT NOT NULL,"
     " number BIGINT NOT NULL, time DOUBLE PRECISION NOT NULL, value DOUBLE PRECISION,"
     " PRIMARY KEY (node, series, number, time))"),
    ("CREATE TABLE IF NOT EXISTS runs (id BIGINT PRIMARY KEY, token BIGINT UNIQUE NOT NULL,"
     " seed BIGINT NOT NULL, step_limit BIGINT NOT NULL, state TEXT NOT NULL, problem TEXT,"
     " version BIGINT, rows_used BIGINT, rows_left_out BIGINT,"
     " requested_at DOUBLE PRECISION NOT NULL)"),
    ("CREATE TABLE IF NOT EXISTS versions (version BIGINT PRIMARY KEY, epochs BIGINT NOT NULL,"
     " steps BIGINT NOT NULL, kept_epoch BIGINT NOT NULL, kept_loss DOUBLE PRECISION NOT NULL,"
     " trained_at DOUBLE PRECISION NOT NULL)"),
    ("CREATE TABLE IF NOT EXISTS placements (version BIGINT NOT NULL, node TEXT NOT NULL,"
     " first_neuron BIGINT NOT NULL, neurons BIGINT NOT NULL, state TEXT NOT NULL,"
     " PRIMARY KEY (version, node))"),
    ("CREATE TABLE IF NOT EXISTS releases (id BIGINT PRIMARY KEY, version BIGINT NOT NULL,"
     " tag BIGINT NOT NULL, released_at DOUBLE PRECISION NOT NULL, switched_at DOUBLE PRECISION)"),
};

static double wall_time(void) { return seconds_on(CLOCK_REALTIME); }

static const json_t *cell(const json_t *rows, size_t column) {
    return json_array_get(json_array_get(rows, 0), column);
}

static uint64_t whole(const json_t *rows, size_t column) {
    return (uint64_t)json_integer_value(cell(rows, column));
}

static ShortText words(const json_t *rows, size_t column) {
    ShortText text = {""};
    if (json_is_string(cell(rows, column)))
        text_append(text.text, sizeof text, "%s", json_string_value(cell(rows, column)));
    return text;
}

bool archive_prepare(Database *database, const Topology *topology, Error *error) {
    if (!sql_run(database, error,
                 "CREATE TABLE IF NOT EXISTS network (one BIGINT PRIMARY KEY, id TEXT NOT NULL,"
                 " format BIGINT NOT NULL)",
                 "[]") ||
        !sql_run(database, error, "INSERT INTO network VALUES (1, $1, $2) ON CONFLICT DO NOTHING",
                 "[s, i]", topology->id, SCHEMA_FORMAT))
        return false;
    json_t *rows = sql_rows(database, error, "SELECT id, format FROM network", "[]");
    bool ok =
        rows &&
        (whole(rows, 1) == SCHEMA_FORMAT ||
         UNSUPPORTED(error, "the database is in format %llu, and this version reads format %d",
                     (unsigned long long)whole(rows, 1), SCHEMA_FORMAT)) &&
        (text_equal(words(rows, 0).text, topology->id) ||
         INVALID(error, "the database belongs to another network"));
    json_decref(rows);
    for (size_t i = 0; ok && i < COUNT_OF(SCHEMA); i++)
        ok = sql_run(database, error, SCHEMA[i], "[]");
    return ok;
}

bool archive_register(Database *database, const FogNode *node, Error *error) {
    return sql_run(database, error,
                   "INSERT INTO devices VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (name) DO"
                   " UPDATE SET role = $2, layer = $3, measures = $4, address = $5, capacity = $6,"
                   " connected_at = $7",
                   "[s, s, i, s?, s, i, f]", node->name, ROLE_NAMES[node->role], (int)node->layer,
                   node->column, node->address, (int)node->capacity, wall_time());
}

static bool append_text(Buffer *buffer, const char *text, Error *error) {
    return buffer_append(buffer, text, strlen(text), error);
}

/* One statement, so that all are stored or none. */
bool archive_add_readings(Database *database, const FogNode *node, uint64_t series, uint64_t first,
                          const json_t *readings, Error *error) {
    static const char END[] = " ON CONFLICT DO NOTHING";
    Buffer statement = {};
    json_t *parameters = json_pack("[s, I]", node->name, (json_int_t)series);
    bool ok = append_text(&statement, "INSERT INTO readings VALUES ", error);
    for (size_t i = 0; ok && i < json_array_size(readings); i++) {
        const json_t *reading = json_array_get(readings, i), *value = json_array_get(reading, 1);
        ShortText row = {""};
        text_append(row.text, sizeof row, "%s($1, $2, %llu, $%zu, $%zu)", i ? ", " : "",
                    (unsigned long long)first + i, 2 * i + 3, 2 * i + 4);
        ok = append_text(&statement, row.text, error) &&
             ((json_array_append_new(
                   parameters, json_real(json_number_value(json_array_get(reading, 0)))) == 0 &&
               json_array_append_new(parameters, json_is_number(value)
                                                     ? json_real(json_number_value(value))
                                                     : json_null()) == 0) ||
              OUT_OF_MEMORY(error));
    }
    ok = ok && buffer_append(&statement, END, sizeof END, error) &&
         database->run(database, (const char *)statement.data, parameters, nullptr, nullptr, error);
    json_decref(parameters);
    buffer_free(&statement);
    return ok;
}

static bool add_record(void *records, json_t *row, Error *error) {
    const json_t *value = json_array_get(row, 1);
    Record record = {json_number_value(json_array_get(row, 0)),
                     json_is_number(value) ? json_number_value(value) : NAN};
    return buffer_append(records, &record, sizeof record, error);
}

bool archive_load_readings(Database *database, const FogNode *node, uint64_t series,
                           Buffer *records, Error *error) {
    json_t *parameters =
        json_pack("[s, I]", node->name, (json_int_t)(series ? series : MAX_JOURNAL_RECORDS));
    bool ok = database->run(
        database,
        series ? "SELECT time, value FROM readings WHERE node = $1 AND series = $2 ORDER BY number"
               : "SELECT time, value FROM readings WHERE node = $1 AND time > 0"
                 " ORDER BY time DESC LIMIT $2",
        parameters, add_record, records, error);
    json_decref(parameters);
    return ok;
}

#define RUN_COLUMNS "id, seed, step_limit, state, problem, version, rows_used, rows_left_out"

static bool read_run(TrainingRun *run, json_t *rows) {
    *run = (TrainingRun){whole(rows, 0), {whole(rows, 1), (size_t)whole(rows, 2)},
                         words(rows, 3), words(rows, 4),
                         whole(rows, 5), whole(rows, 6),
                         whole(rows, 7)};
    json_decref(rows);
    return rows != nullptr;
}

static bool find_run(Database *database, uint64_t token, TrainingRun *run, Error *error) {
    return read_run(run,
                    sql_rows(database, error, "SELECT " RUN_COLUMNS " FROM runs WHERE token = $1",
                             "[I]", (json_int_t)token));
}

bool archive_request_run(Database *database, uint64_t token, Job job, TrainingRun *run,
                         Error *error) {
    return find_run(database, token, run, error) &&
           (run->id ||
            (sql_run(database, error, "UPDATE runs SET state = 'cancelled' WHERE state = 'waiting'",
                     "[]") &&
             sql_run(database, error,
                     "INSERT INTO runs (id, token, seed, step_limit, state, requested_at) VALUES"
                     " ((SELECT COALESCE(MAX(id), 0) + 1 FROM runs), $1, $2, $3, 'waiting', $4)",
                     "[I, I, I, f]", (json_int_t)token, (json_int_t)job.seed,
                     (json_int_t)job.step_limit, wall_time()) &&
             find_run(database, token, run, error)));
}

bool archive_waiting_run(Database *database, TrainingRun *run, Error *error) {
    return read_run(run,
                    sql_rows(database, error,
                             "SELECT " RUN_COLUMNS " FROM runs WHERE state = 'waiting'", "[]"));
}

bool archive_fail_run(Database *database, const TrainingRun *run, const char *problem,
                      Error *error) {
    return sql_run(database, error, "UPDATE runs SET state = 'failed', problem = $1 WHERE id = $2",
                   "[o, I]", json_text(problem), (json_int_t)run->id);
}

static bool add_placement(Database *database, uint64_t version, const Network *network,
                          size_t index, Error *error) {
    const FogNode *node = &network->topology->nodes[index];
    NodeState state = network->states[index];
    state.version = version;
    json_t *json = state_to_json(&state, network->topology, node);
    char *text = json ? json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(9)) : nullptr;
    bool ok = sql_run(database, error, "INSERT INTO placements VALUES ($1, $2, $3, $4, $5)",
                      "[I, s, i, i, s]", (json_int_t)version, node->name, (int)state.first_neuron,
                      (int)state.neurons, text);
    free(text);
    json_decref(json);
    return ok;
}

bool archive_finish_run(Database *database, const TrainingRun *run, const Network *network,
                        Error *error) {
    const Progress *progress = &network->states->progress;
    if (!sql_run(database, error, "BEGIN", "[]"))
        return false;
    json_t *rows =
        sql_rows(database, error, "SELECT COALESCE(MAX(version), 0) + 1 FROM versions", "[]");
    json_int_t version = (json_int_t)whole(rows, 0);
    bool ok =
        rows && sql_run(database, error, "INSERT INTO versions VALUES ($1, $2, $3, $4, $5, $6)",
                        "[I, I, I, I, f, f]", version, (json_int_t)progress->epoch,
                        (json_int_t)progress->steps, (json_int_t)progress->candidates->epoch,
                        progress->candidates->loss, wall_time());
    json_decref(rows);
    for (size_t n = 0; ok && n < network->topology->node_count; n++)
        ok = add_placement(database, (uint64_t)version, network, n, error);
    ok = ok && archive_release(database, (uint64_t)version, error) &&
         sql_run(database, error,
                 "UPDATE runs SET state = 'trained', version = $1, rows_used = $2,"
                 " rows_left_out = $3 WHERE id = $4",
                 "[I, I, I, I]", version, (json_int_t)run->rows, (json_int_t)run->rows_left_out,
                 (json_int_t)run->id);
    return sql_finish(database, ok, error);
}

bool archive_release(Database *database, uint64_t version, Error *error) {
    uint64_t tag;
    return tag_random(&tag, error) &&
           sql_run(database, error,
                   "INSERT INTO releases VALUES ((SELECT COALESCE(MAX(id), 0) + 1 FROM releases),"
                   " $1, $2, $3, NULL)",
                   "[I, I, f]", (json_int_t)version, (json_int_t)tag, wall_time());
}

bool archive_latest_release(Database *database, Release *release, Error *error) {
    json_t *rows = sql_rows(
        database, error,
        "SELECT id, version, tag, switched_at FROM releases ORDER BY id DESC LIMIT 1", "[]");
    if (!rows)
        return false;
    *release =
        (Release){whole(rows, 0), whole(rows, 1), whole(rows, 2), json_is_number(cell(rows, 3))};
    json_decref(rows);
    return true;
}

bool archive_replaced_version(Database *database, uint64_t version, uint64_t *replaced,
                              Error *error) {
    json_t *rows = sql_rows(database, error,
                            "SELECT version FROM releases WHERE id < (SELECT MIN(id) FROM releases"
                            " WHERE version = $1) ORDER BY id DESC LIMIT 1",
                            "[I]", (json_int_t)version);
    *replaced = whole(rows, 0);
    json_decref(rows);
    return rows != nullptr;
}

bool archive_mark_switched(Database *database, const Release *release, Error *error) {
    return sql_run(database, error, "UPDATE releases SET switched_at = $1 WHERE id = $2", "[f, I]",
                   wall_time(), (json_int_t)release->id);
}

json_t *archive_load_state(Database *database, const Release *release, const FogNode *node,
                           Error *error) {
    json_t *rows =
        sql_rows(database, error, "SELECT state FROM placements WHERE version = $1 AND node = $2",
                 "[I, s]", (json_int_t)release->version, node->name);
    const char *text = json_string_value(cell(rows, 0));
    json_t *state = text ? json_loads(text, 0, nullptr) : nullptr;
    if (rows && !state)
        (void)INVALID(error, "version %llu has no weights for %s",
                      (unsigned long long)release->version, node->name);
    json_object_set_new(state, "tag", json_integer((json_int_t)release->tag));
    json_decref(rows);
    return state;
}

static bool add_version(void *versions, json_t *row, Error *error) {
    static const char *const KEYS[] = {"version",    "epoch",     "steps",
                                       "kept_epoch", "kept_loss", "trained_at"};
    json_t *version = json_object();
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        json_object_set(version, KEYS[i], json_array_get(row, i));
    return json_array_append_new(versions, version) == 0 || OUT_OF_MEMORY(error);
}

json_t *archive_list_versions(Database *database, Error *error) {
    json_t *versions = json_array();
    if (database->run(
            database,
            "SELECT version, epochs, steps, kept_epoch, kept_loss, trained_at FROM versions"
            " ORDER BY version",
            nullptr, add_version, versions, error))
        return versions;
    json_decref(versions);
    return nullptr;
}
