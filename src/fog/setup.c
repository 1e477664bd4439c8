#include "fog/setup.h"

#include <ctype.h>
#include <unistd.h>

#include "fog/document.h"
#include "fog/keys.h"
#include "fog/reading.h"
#include "fog/survey.h"
#include "fog/table.h"
#include "net/address.h"

enum { DEFAULT_FOG_NODES = 4, DEFAULT_BATCH = 32, FEW_VALUES = 10, LONGEST_NAME = 40 };

/* Below the ports that Linux gives to outgoing connections. */
enum { FIRST_PORT = 20000, PORT_CHOICES = 12000, PORT_TRIES = 20 };

typedef struct {
    const Setup *setup;
    Survey survey;
    Notes notes;
    json_t *lists[3], *names;
    bool *is_taken;
} Drafting;

/* Fit for a host name and a folder: "Air temperature [K]" becomes "air-temperature-k". */
static ShortText claim_name(Drafting *drafting, const char *wish, const char *fallback) {
    ShortText stem = {""}, name;
    size_t length = 0;
    for (bool has_gap = false; *wish && length < LONGEST_NAME; wish++) {
        bool is_plain = isalnum((uint8_t)*wish);
        if (is_plain && has_gap && length > 0)
            stem.text[length++] = '-';
        if (is_plain)
            stem.text[length++] = (char)tolower((uint8_t)*wish);
        has_gap = !is_plain;
    }
    if (!isalpha((uint8_t)*stem.text)) {
        name = stem;
        snprintf(stem.text, sizeof stem.text, "%s%s%s", fallback, length ? "-" : "", name.text);
    }
    name = stem;
    for (int number = 2; json_object_get(drafting->names, name.text); number++)
        snprintf(name.text, sizeof name.text, "%s-%d", stem.text, number);
    json_object_set_new(drafting->names, name.text, json_true());
    return name;
}

static json_t *new_node(Drafting *drafting, FogRole role, const char *wish) {
    json_t *node = json_pack("{s:s, s:s}", "name",
                             claim_name(drafting, wish, ROLE_NAMES[role]).text, "address", "");
    return json_array_append_new(drafting->lists[role], node) == 0 ? node : nullptr;
}

static json_t *topic_for(const Drafting *drafting, const json_t *node, const char *direction,
                         const char *suffix) {
    if (!drafting->setup->broker)
        return json_pack("{s:s}", direction, text_equal(direction, "to") ? "print" : "stdin");
    return json_pack("{s:s, s:s++}", direction, "mqtt", "topic", "cleave/", json_word(node, "name"),
                     suffix);
}

static bool describe_column(json_t *node, const ColumnSurvey *column, bool has_classes,
                            Error *error) {
    if (!node || json_object_set_new(node, "column", json_string(column->name)) != 0)
        return OUT_OF_MEMORY(error);
    if (column->numbers + column->texts == 0)
        return INVALID(error, "the column '%s' is empty", column->name);
    if (!has_classes)
        return true;
    if (column->value_count < 2 || column->value_count > MAX_CLASSES)
        return INVALID(error, "the column '%s' needs from 2 to %d classes, and has %s",
                       column->name, MAX_CLASSES, column->value_count < 2 ? "one" : "more");
    json_t *classes = json_array();
    json_object_set_new(node, "classes", classes);
    for (size_t c = 0; c < column->value_count; c++)
        if (json_array_append_new(classes, json_string(column->values[c])) != 0)
            return INVALID(error, "the column '%s' is not UTF-8 text", column->name);
    return true;
}

static void warn_of_suspect_least(const Drafting *drafting, const ColumnSurvey *column) {
    if (column_has_suspect_least(column))
        note(drafting->notes, "'%s' is often %g; if that marks a missing reading, add --missing=%g",
             column->name, column->least, column->least);
}

static bool add_sensor(Drafting *drafting, const ColumnSurvey *column, Error *error) {
    json_t *node = new_node(drafting, FOG_SENSOR, column->name);
    warn_of_suspect_least(drafting, column);
    return describe_column(node, column, column_is_text(column), error) &&
           (json_object_update_new(
                node, json_pack("{s:o, s:i, s:s}", "source", topic_for(drafting, node, "from", ""),
                                "max_age_seconds", 600, "when_missing", "stop")) == 0 ||
            OUT_OF_MEMORY(error));
}

static bool stands_for(const char *text, double wanted) {
    double number;
    return text_to_number(&number, text, &(DecimalMarks){}) && number == wanted;
}

/* Only for a switch can the safe state be guessed. Other actuators cannot be armed without it. */
static bool add_actuator(Drafting *drafting, const ColumnSurvey *column, Error *error) {
    Prediction prediction = drafting->setup->prediction;
    bool is_few = column->fractions == 0 && column->value_count <= FEW_VALUES;
    bool has_classes = prediction == PREDICT_CLASSES ||
                       (prediction == PREDICT_AS_FITS && (column_is_text(column) || is_few));
    json_t *node = new_node(drafting, FOG_ACTUATOR, column->name);
    warn_of_suspect_least(drafting, column);
    if (!describe_column(node, column, has_classes, error))
        return false;
    bool is_switch = has_classes && column->value_count == 2 && stands_for(column->values[0], 0) &&
                     stands_for(column->values[1], 1);
    json_t *action = topic_for(drafting, node, "to", "/set");
    json_object_update_new(action, json_pack("{s:o*, s:s?, s:f, s:i}", "commands",
                                             is_switch ? json_pack("[s, s]", "OFF", "ON") : nullptr,
                                             "safe", is_switch ? "OFF" : nullptr, "hysteresis",
                                             has_classes ? 0.2 : 0.0, "min_switch_seconds", 10));
    json_t *labels =
        drafting->setup->broker ? topic_for(drafting, node, "from", "/label") : json_null();
    return json_object_update_new(
               node, json_pack("{s:o, s:o}", "labels", labels, "action", action)) == 0 ||
           OUT_OF_MEMORY(error);
}

typedef bool AddColumn(Drafting *drafting, const ColumnSurvey *column, Error *error);

static bool add_named(Drafting *drafting, Names names, AddColumn *add, Error *error) {
    for (size_t i = 0, index; i < names.count; i++) {
        if (!table_find_column(&index, drafting->survey.header, names.items[i], error))
            return FAIL_IN(error, "%s", drafting->setup->table);
        if (drafting->is_taken[index])
            return FAIL(error, CLEAVE_ERROR_USAGE, "the column '%s' is named twice",
                        names.items[i]);
        drafting->is_taken[index] = true;
        if (!add(drafting, &drafting->survey.columns[index], error))
            return false;
    }
    return true;
}

static bool add_fit_sensors(Drafting *drafting, Error *error) {
    const Survey *survey = &drafting->survey;
    for (size_t i = 0, first; i < survey->header.count; i++) {
        const ColumnSurvey *column = &survey->columns[i];
        const char *objection = column_objection(column, survey->rows);
        if (!objection && table_find_column(&first, survey->header, column->name, error) &&
            first != i)
            objection = "an earlier column has the same name";
        if (drafting->is_taken[i])
            continue;
        if (objection && *column->name)
            note(drafting->notes, "skipping '%s': %s", column->name, objection);
        if (!objection && !add_sensor(drafting, column, error))
            return false;
    }
    return json_array_size(drafting->lists[FOG_SENSOR]) > 0 ||
           INVALID(error, "no column is fit to be a sensor's; name some with --inputs");
}

static bool add_fog_nodes(Drafting *drafting, Error *error) {
    const Setup *setup = drafting->setup;
    for (size_t l = 0; l < setup->hidden_count; l++) {
        size_t width = setup->hidden[l];
        size_t count = MIN(setup->fog_nodes ? setup->fog_nodes : DEFAULT_FOG_NODES, width);
        for (size_t i = 0; i < count; i++) {
            ShortText wish = {""};
            text_append(wish.text, sizeof wish, "fog-%zu",
                        json_array_size(drafting->lists[FOG_HIDDEN]) + 1);
            if (json_object_update_new(new_node(drafting, FOG_HIDDEN, wish.text),
                                       json_pack("{s:i, s:i, s:i}", "layer", (int)l + 1, "neurons",
                                                 (int)range_size(even_share(width, count, i)),
                                                 "capacity", (int)width)) != 0)
                return OUT_OF_MEMORY(error);
        }
    }
    return true;
}

static ShortText local_address(long port) {
    ShortText address = {""};
    text_append(address.text, sizeof address, "127.0.0.1:%ld", port);
    return address;
}

static bool are_free(long first, size_t count) {
    int listener;
    for (long port = first; port < first + (long)count; port++) {
        if (!address_listen(&listener, &(ShortText){}, local_address(port).text, &(Error){}))
            return false;
        close(listener);
    }
    return true;
}

/* A random place keeps two networks on one machine apart, even if neither is running yet. */
static long choose_port(uint64_t seed, size_t count) {
    Random random = {seed};
    long port = 0;
    for (int tries = 0; tries < PORT_TRIES && (!port || !are_free(port, count)); tries++)
        port = FIRST_PORT + (long)random_below(&random, PORT_CHOICES);
    return port;
}

static json_t *assemble(const Drafting *drafting, uint64_t id) {
    const Setup *setup = drafting->setup;
    long first = setup->port ? setup->port : choose_port(id, json_object_size(drafting->names));
    long port = first;
    for (size_t role = 0; role < COUNT_OF(drafting->lists); role++)
        for (size_t i = 0; i < json_array_size(drafting->lists[role]); i++)
            json_object_set_new(json_array_get(drafting->lists[role], i), "address",
                                json_string(local_address(++port).text));
    return json_pack(
        "{s:i, s:o, s:s, s:s, s:b, s:O, s:i, s:i, s:{s:s, s:i, s:f, s:f, s:f, s:i, s:i, s:f}, s:o, "
        "s:{s:s}, s:O, s:O, s:O}",
        "format", TOPOLOGY_FORMAT, "id", json_sprintf("%013llx", (unsigned long long)id), "mode",
        MODE_NAMES[setup->is_centralised], "activation", SQUASH_NAMES[setup->squash], "record",
        false, "missing", setup->missing, "timeout_seconds", 5, "checkpoint_seconds", 60,
        "training", "optimizer", "adamw", "batch",
        (int)(setup->batch ? setup->batch : DEFAULT_BATCH), "rate", 0.007, "weight_decay", 0.0,
        "validation", 0.2, "epochs", 300, "patience", 20, "tolerance", 0.06, "broker",
        setup->broker ? json_pack("{s:o}", "address", json_text(setup->broker)) : json_null(),
        "cloud", "address", local_address(first).text, "sensors", drafting->lists[FOG_SENSOR],
        "fog", drafting->lists[FOG_HIDDEN], "actuators", drafting->lists[FOG_ACTUATOR]);
}

static json_t *draft(const Setup *setup, Notes notes, Error *error) {
    Pool pool = {};
    Drafting drafting = {setup, .notes = notes, .lists = {json_array(), json_array(), json_array()},
                         .names = json_pack("{s:b, s:b}", CLOUD_NAME, true, OPERATOR_NAME, true)};
    uint64_t id;
    bool ok = tag_random(&id, error) &&
              survey_table(&drafting.survey, setup->table, *setup->targets.items, setup->missing,
                           &pool, error) &&
              (drafting.is_taken = POOL_NEW(&pool, bool, drafting.survey.header.count, error)) &&
              add_named(&drafting, setup->targets, add_actuator, error) &&
              (setup->inputs.count ? add_named(&drafting, setup->inputs, add_sensor, error)
                                   : add_fit_sensors(&drafting, error)) &&
              add_fog_nodes(&drafting, error);
    json_t *json = ok ? assemble(&drafting, id) : nullptr;
    if (ok && !json)
        (void)OUT_OF_MEMORY(error);
    for (size_t role = 0; role < COUNT_OF(drafting.lists); role++)
        json_decref(drafting.lists[role]);
    json_decref(drafting.names);
    pool_free(&pool);
    return json;
}

bool setup_network(Topology *topology, const Setup *setup, Notes notes, Error *error) {
    Path path;
    *topology = (Topology){};
    if (!path_format(&path, error, "%s/topology.json", setup->folder))
        return false;
    if (path_is_file(path.text))
        return INVALID(error, "%s holds a network already; choose another folder", setup->folder);
    json_t *json = draft(setup, notes, error);
    return json && topology_parse(topology, json, setup->folder, error) &&
           readings_check(setup->table, topology, error) && folder_create(setup->folder, error) &&
           keys_create(topology, error) && compose_write(topology, error) &&
           document_write(path.text, json_incref(json), false, error);
}
