/* cleave fog init, and cleave fog keys */
#include "cli/fog.h"
#include "fog/keys.h"
#include "fog/setup.h"

enum {
    MAX_MISSING = 16,
    HIGHEST_FIRST_PORT = 65000,
    DEFAULT_HIDDEN = 8,
    MAX_COMPOSE_BYTES = 16 << 20
};

/* A comma within a column's name is written twice. */
static bool read_columns(Names *names, Options *options, Flag flag, Error *error) {
    Words given = options->flags[flag];
    size_t room = 0;
    for (size_t i = 0; i < given.count; i++)
        room += strlen(given.items[i]) + 1;
    char *text = POOL_NEW(&options->pool, char, room, error);
    *names = (Names){POOL_NEW(&options->pool, const char *, room, error)};
    for (size_t i = 0; text && names->items && i < given.count; i++, text++) {
        names->items[names->count++] = text;
        for (const char *at = given.items[i]; *at; at++)
            if (*at == ',' && at[1] != ',') {
                names->items[names->count++] = ++text;
                at += strspn(at + 1, " ");
            } else {
                *text++ = *at;
                at += *at == ',';
            }
    }
    for (size_t i = 0; i < names->count; i++)
        if (!*names->items[i])
            return USAGE(error, "--%s has an empty name", flag_name(flag));
    return text && names->items;
}

static bool read_hidden(Setup *setup, const Options *options, Error *error) {
    const char *text = option_text(options, FLAG_HIDDEN);
    double sizes[MAX_HIDDEN_LAYERS] = {DEFAULT_HIDDEN};
    setup->hidden_count = text ? text_numbers(sizes, COUNT_OF(sizes), text) : 1;
    bool ok = setup->hidden_count > 0;
    for (size_t l = 0; ok && l < setup->hidden_count; l++)
        if ((ok = sizes[l] >= 1 && sizes[l] <= MAX_LAYER_WIDTH && sizes[l] == floor(sizes[l])))
            setup->hidden[l] = (size_t)sizes[l];
    return ok || USAGE(error, "--hidden takes up to %d sizes from 1 to %d, like 16,8",
                       MAX_HIDDEN_LAYERS, MAX_LAYER_WIDTH);
}

static bool read_missing(json_t *missing, const Options *options, Error *error) {
    Words given = options->flags[FLAG_MISSING];
    for (size_t i = 0; i < given.count; i++) {
        double numbers[MAX_MISSING];
        size_t count = text_numbers(numbers, MAX_MISSING, given.items[i]);
        if (count == 0)
            return USAGE(error, "--missing takes numbers, not '%s'", given.items[i]);
        for (size_t n = 0; n < count; n++)
            json_array_append_new(missing, json_real(numbers[n]));
    }
    return true;
}

static bool read_setup(Setup *setup, Options *options, Error *error) {
    static const char *const PREDICTIONS[] = {"classes", "values"};
    long fog_nodes = 0, batch = 0;
    size_t squash, mode, prediction;
    if (!setup->folder || !option_text(options, FLAG_TARGET))
        return USAGE(error, "give the --target column, and a folder for --output");
    if (!read_columns(&setup->targets, options, FLAG_TARGET, error) ||
        !read_columns(&setup->inputs, options, FLAG_INPUTS, error) ||
        !read_hidden(setup, options, error) || !read_missing(setup->missing, options, error) ||
        !option_number(&fog_nodes, options, FLAG_FOG_NODES, MAX_FOG_NODES, error) ||
        !option_number(&batch, options, FLAG_BATCH, MAX_BATCH, error) ||
        !option_number(&setup->port, options, FLAG_PORT, HIGHEST_FIRST_PORT, error) ||
        !option_choice(&squash, options, FLAG_ACTIVATION, SQUASH_NAMES, COUNT_OF(SQUASH_NAMES),
                       error) ||
        !option_choice(&mode, options, FLAG_MODE, MODE_NAMES, COUNT_OF(MODE_NAMES), error) ||
        !option_choice(&prediction, options, FLAG_PREDICT, PREDICTIONS, COUNT_OF(PREDICTIONS),
                       error))
        return false;
    setup->fog_nodes = (size_t)fog_nodes;
    setup->batch = (size_t)batch;
    setup->squash = (Squash)squash;
    setup->is_centralised = mode == 1;
    setup->prediction = !option_text(options, FLAG_PREDICT) ? PREDICT_AS_FITS
                        : prediction                        ? PREDICT_VALUES
                                                            : PREDICT_CLASSES;
    return true;
}

static void print_nodes(const Topology *topology) {
    for (size_t n = 0; n < topology->node_count; n++) {
        const FogNode *node = &topology->nodes[n];
        printf("%-9s %-24s %-16s ", ROLE_NAMES[node->role], node->name, node->address);
        if (node->role == FOG_HIDDEN)
            printf("%zu neuron%s of layer %zu", node->neurons, node->neurons > 1 ? "s" : "",
                   node->layer);
        else
            printf("%s", printable(node->column).text);
        for (size_t c = 0; c < node->classes.count; c++)
            printf("%s%s", c ? ", " : ": ", printable(node->classes.items[c]).text);
        putchar('\n');
    }
}

static bool run_init(Options *options, Error *error) {
    Setup setup = {options->operands.items[0], option_text(options, FLAG_OUTPUT),
                   .missing = json_array(), .broker = option_text(options, FLAG_BROKER)};
    Topology topology = {};
    bool ok = read_setup(&setup, options, error) &&
              setup_network(&topology, &setup, notes_from(nullptr), error);
    if (ok)
        print_nodes(&topology);
    topology_free(&topology);
    json_decref(setup.missing);
    return ok;
}

const Command command_fog_init = {
    "fog init",
    "DATA.csv --target COLUMN --output DIR ",
    "lay a network over a table's columns",
    "Writes DIR/topology.json, each node's keys and a Compose file. Each input column becomes a\n"
    "sensor, and each target an actuator. Dates and identifiers are skipped. By default, training\n"
    "is decentralised and takes batches of 32.",
    1,
    1,
    TAKES(FLAG_OUTPUT),
    run_init,
    LISTED(FLAG_TARGET, FLAG_INPUTS, FLAG_HIDDEN, FLAG_FOG_NODES, FLAG_MISSING, FLAG_ACTIVATION,
           FLAG_PREDICT, FLAG_BATCH, FLAG_BROKER, FLAG_PORT, FLAG_MODE)};

/* A file that differs from the new one may hold the user's edits. */
static bool renew_compose(const Topology *topology, Error *error) {
    Path path, copy;
    Buffer before = {}, after = {};
    bool ok =
        topology_path(&path, topology, "compose.yaml", error) &&
        (!path_is_file(path.text) || file_read(path.text, MAX_COMPOSE_BYTES, &before, error)) &&
        compose_write(topology, error) && file_read(path.text, MAX_COMPOSE_BYTES, &after, error);
    if (ok && before.size > 0 &&
        (before.size != after.size || memcmp(before.data, after.data, before.size) != 0)) {
        size_t number = 0;
        do
            ok = path_format(&copy, error, "%s.%zu", path.text, ++number);
        while (ok && path_is_file(copy.text));
        ok = ok && file_write(copy.text, before.data, before.size, error);
        if (ok)
            print_note("the old Compose file is now %s; keep changes of your own in "
                       "compose.override.yaml",
                       copy.text);
    }
    buffer_free(&before);
    buffer_free(&after);
    return ok;
}

static bool renew(const Topology *topology, Options *, Error *error) {
    return keys_create(topology, error) && renew_compose(topology, error);
}

static bool run_keys(Options *options, Error *error) {
    return with_topology(renew, HOSTS_AS_WRITTEN, options, error);
}

const Command command_fog_keys = {
    "fog keys",
    "DIR ",
    "replace all keys",
    "Writes new keys and a new compose.yaml, after nodes were added or a key was lost. Give each\n"
    "node its new file, and restart it. Keep your own changes in compose.override.yaml.",
    1,
    1,
    0,
    run_keys};
