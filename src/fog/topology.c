#include "fog/topology.h"

#include <math.h>
#include <stdlib.h>

#include "fog/document.h"
#include "net/address.h"
#include "net/credentials.h"

const char *const ROLE_NAMES[] = {"sensor", "fog", "actuator"};
const char *const SQUASH_NAMES[] = {"sigmoid", "tanh", "relu"};
const char *const MODE_NAMES[] = {"decentralised", "centralised"};

static const double YEAR = 365 * 86400.0, LABEL_MAX_AGE = 600, MQTT_REPEAT_SECONDS = 10;

static bool choose(size_t *index, const char *key, const char *word, const char *const *names,
                   size_t count, Error *error) {
    ShortText all = {""};
    for (*index = 0; *index < count; ++*index) {
        if (text_equal(word, names[*index]))
            return true;
        text_append(all.text, sizeof all, "%s%s", *index ? ", " : "", names[*index]);
    }
    return INVALID(error, "\"%s\" is '%s', not one of %s", key, word, all.text);
}

static bool within(const char *key, double number, double least, double most, Error *error) {
    return (number >= least && number <= most) ||
           INVALID(error, "\"%s\" must be from %g to %g, not %g", key, least, most, number);
}

static bool read_names(Names *names, const char *key, const json_t *list, Pool *pool,
                       Error *error) {
    *names = (Names){POOL_NEW(pool, const char *, json_array_size(list) + 1, error),
                     json_array_size(list)};
    if (!names->items)
        return false;
    bool ok = !list || json_is_array(list);
    for (size_t i = 0; ok && i < names->count; i++)
        ok = (names->items[i] = json_string_value(json_array_get(list, i))) != nullptr;
    return ok || INVALID(error, "\"%s\" must be a list of texts", key);
}

/* It is not repeated, as it may be a URL with a password. */
static bool check_address(const char *address, Error *error) {
    ShortText host;
    char *end;
    long port = strtol(address_split(&host, address), &end, 10);
    return (*host.text && !*end && port >= 1 && port <= UINT16_MAX && !strpbrk(address, "@/")) ||
           INVALID(error, "the address must be like 192.168.1.5:7500, without a scheme or a login");
}

static bool read_source(SourceSettings *source, json_t *json, Error *error) {
    static const char *const KINDS[] = {"none", "stdin", "csv", "mqtt"};
    const char *from = "none";
    size_t kind;
    *source = (SourceSettings){.path = "", .period = 1};
    if ((json && !json_is_null(json) &&
         !document_unpack(json, error, "{s:s, s?s, s?F, s?s, s?s, s?s !}", "from", &from, "file",
                          &source->file, "period", &source->period, "topic", &source->topic, "path",
                          &source->path, "time", &source->time_path)) ||
        !choose(&kind, "from", from, KINDS, COUNT_OF(KINDS), error))
        return false;
    source->kind = (SourceKind)kind;
    return within("period", source->period, 0, YEAR, error) &&
           (kind != SOURCE_CSV || source->file || INVALID(error, "a CSV needs its \"file\"")) &&
           (kind != SOURCE_MQTT || source->topic || INVALID(error, "MQTT needs a \"topic\""));
}

static bool check_command(const char *command, Error *error) {
    return !command || strlen(command) < sizeof(ShortText) ||
           FAIL(error, CLEAVE_ERROR_LIMIT, "a command may have %zu bytes", sizeof(ShortText) - 1);
}

static bool read_action(FogNode *node, json_t *json, Pool *pool, Error *error) {
    static const char *const KINDS[] = {"print", "mqtt", "program"};
    ActionSettings *action = &node->action;
    json_t *program = nullptr, *commands = nullptr, *safe = nullptr;
    const char *to;
    size_t kind;
    if (!document_unpack(json, error, "{s:s, s?s, s?o, s?o, s?o, s:F, s:F, s?F !}", "to", &to,
                         "topic", &action->topic, "program", &program, "commands", &commands,
                         "safe", &safe, "hysteresis", &action->hysteresis, "min_switch_seconds",
                         &action->min_switch_seconds, "repeat_seconds", &action->repeat_seconds) ||
        !choose(&kind, "to", to, KINDS, COUNT_OF(KINDS), error) ||
        !read_names(&action->program, "program", program, pool, error) ||
        !read_names(&action->commands, "commands", commands, pool, error))
        return false;
    action->kind = (ActionKind)kind;
    if (kind == ACTION_MQTT && !json_object_get(json, "repeat_seconds"))
        action->repeat_seconds = MQTT_REPEAT_SECONDS;
    action->safe = json_string_value(safe);
    if (!commands)
        action->commands = node->classes;
    if (action->commands.count != node->classes.count)
        return INVALID(error, "\"commands\" needs one entry for each class");
    if (safe && !json_is_null(safe) && !action->safe)
        return INVALID(error, "\"safe\" must be a text in quotes");
    for (size_t c = 0; c < action->commands.count; c++)
        if (!check_command(action->commands.items[c], error))
            return false;
    if (!check_command(action->safe, error))
        return false;
    if (kind == ACTION_MQTT && (!action->topic || !*action->topic || strpbrk(action->topic, "+#")))
        return INVALID(error, "MQTT needs a \"topic\" without wildcards");
    return (kind != ACTION_PROGRAM || action->program.count > 0 ||
            INVALID(error, "\"program\" must list a program and its arguments")) &&
           within("hysteresis", action->hysteresis, 0, node->classes.count ? 0.99 : 1e30, error) &&
           (action->repeat_seconds == 0 ||
            within("repeat_seconds", action->repeat_seconds, 0.1, YEAR, error)) &&
           within("min_switch_seconds", action->min_switch_seconds, 0, YEAR, error);
}

static bool read_classes(FogNode *node, const json_t *classes, Pool *pool, Error *error) {
    if (!read_names(&node->classes, "classes", classes, pool, error))
        return false;
    size_t count = node->classes.count;
    node->neurons = count > 2 ? count : 1;
    return !classes || (count >= 2 && count <= MAX_CLASSES) ||
           INVALID(error, "\"classes\" must list from 2 to %d", MAX_CLASSES);
}

#define COMMON_FORMAT "s:s, s:s, s?s"
#define COMMON(node) "name", &(node)->name, "address", &(node)->address, "listen", &(node)->listen

static bool read_sensor(FogNode *node, json_t *json, Pool *pool, Error *error) {
    static const char *const POLICIES[] = {"stop", "hold", "mean"};
    json_t *classes = nullptr, *source;
    const char *when_missing;
    size_t policy;
    if (!document_unpack(json, error, "{" COMMON_FORMAT ", s:s, s?o, s:o, s:F, s:s !}",
                         COMMON(node), "column", &node->column, "classes", &classes, "source",
                         &source, "max_age_seconds", &node->max_age, "when_missing",
                         &when_missing) ||
        !choose(&policy, "when_missing", when_missing, POLICIES, COUNT_OF(POLICIES), error))
        return false;
    node->when_missing = (MissingPolicy)policy;
    return read_classes(node, classes, pool, error) &&
           within("max_age_seconds", node->max_age, 0.001, YEAR, error) &&
           (read_source(&node->source, source, error) || FAIL_IN(error, "source"));
}

static bool read_hidden(FogNode *node, json_t *json, Pool *, Error *error) {
    json_int_t layer, neurons, capacity = MAX_LAYER_WIDTH;
    if (!document_unpack(json, error, "{" COMMON_FORMAT ", s:I, s:I, s?I !}", COMMON(node), "layer",
                         &layer, "neurons", &neurons, "capacity", &capacity))
        return false;
    node->layer = (size_t)layer;
    node->neurons = (size_t)neurons;
    node->capacity = (size_t)capacity;
    return within("layer", (double)layer, 1, MAX_HIDDEN_LAYERS, error) &&
           within("neurons", (double)neurons, 1, MAX_LAYER_WIDTH, error) &&
           within("capacity", (double)capacity, 1, 1e6, error);
}

static bool read_actuator(FogNode *node, json_t *json, Pool *pool, Error *error) {
    json_t *classes = nullptr, *labels = nullptr, *action;
    node->max_age = LABEL_MAX_AGE;
    return document_unpack(json, error, "{" COMMON_FORMAT ", s:s, s?o, s?o, s:o !}", COMMON(node),
                           "column", &node->column, "classes", &classes, "labels", &labels,
                           "action", &action) &&
           read_classes(node, classes, pool, error) &&
           (read_source(&node->source, labels, error) || FAIL_IN(error, "labels")) &&
           (read_action(node, action, pool, error) || FAIL_IN(error, "action"));
}

static bool check_node(const Topology *topology, const FogNode *node, Error *error) {
    if (!name_is_plain(node->name) || text_equal(node->name, CLOUD_NAME) ||
        text_equal(node->name, OPERATOR_NAME))
        return INVALID(error, "a name has letters, digits, '.', '-' and '_', and is neither "
                              "'" CLOUD_NAME "' nor '" OPERATOR_NAME "'");
    for (const FogNode *other = topology->nodes; other < node; other++)
        if (text_equal(other->name, node->name) || text_equal(other->address, node->address))
            return INVALID(error, "it has the name or the address of %s", other->name);
    if ((node->source.kind == SOURCE_MQTT || node->action.kind == ACTION_MQTT) &&
        !topology->broker.address)
        return INVALID(error, "it uses MQTT, and there is no \"broker\"");
    return check_address(node->address, error);
}

static bool join_layer(Topology *topology, FogNode *node, bool is_first, Error *error) {
    size_t index = topology_index(topology, node), count = topology->layer_count;
    if (node->role == FOG_ACTUATOR)
        node->layer = is_first ? count : count - 1;
    if (node->layer == count)
        topology->layers[topology->layer_count++].nodes.begin = index;
    else if (node->layer + 1 != count)
        return INVALID(error, "fog nodes must be listed layer by layer, from layer 1");
    FogLayer *layer = &topology->layers[node->layer];
    layer->nodes.end = index + 1;
    return (layer->width += node->neurons) <= MAX_LAYER_WIDTH ||
           FAIL(error, CLEAVE_ERROR_LIMIT, "a layer may have %d neurons", MAX_LAYER_WIDTH);
}

static bool read_nodes(Topology *topology, json_t *const lists[3], Error *error) {
    static bool (*const READERS[])(FogNode *, json_t *, Pool *,
                                   Error *) = {read_sensor, read_hidden, read_actuator};
    size_t total = 0;
    for (size_t role = 0; role < 3; role++) {
        if (json_array_size(lists[role]) == 0)
            return INVALID(error, "a network needs at least one %s node", ROLE_NAMES[role]);
        total += json_array_size(lists[role]);
    }
    if (total > MAX_FOG_NODES)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "a network may have %d nodes, not %zu",
                    MAX_FOG_NODES, total);
    if (!(topology->nodes = POOL_NEW(&topology->pool, FogNode, total + 1, error)))
        return false;
    for (size_t role = 0; role < 3; role++)
        for (size_t i = 0; i < json_array_size(lists[role]); i++) {
            FogNode *node = &topology->nodes[topology->node_count++];
            json_t *json = json_array_get(lists[role], i);
            node->role = (FogRole)role;
            if (!READERS[role](node, json, &topology->pool, error) ||
                !check_node(topology, node, error) || !join_layer(topology, node, i == 0, error))
                return FAIL_IN(error, "%s '%s'", ROLE_NAMES[role], json_word(json, "name"));
        }
    return true;
}

static bool read_training(TrainingSettings *training, json_t *json, Error *error) {
    static const char *const OPTIMIZERS[] = {"adamw", "sgd"};
    json_int_t batch, epochs, patience;
    const char *optimizer;
    size_t index;
    if (!document_unpack(json, error, "{s:s, s:I, s:F, s:F, s:F, s:I, s:I, s:F !}", "optimizer",
                         &optimizer, "batch", &batch, "rate", &training->rate, "weight_decay",
                         &training->weight_decay, "validation", &training->validation, "epochs",
                         &epochs, "patience", &patience, "tolerance", &training->tolerance) ||
        !choose(&index, "optimizer", optimizer, OPTIMIZERS, COUNT_OF(OPTIMIZERS), error))
        return false;
    training->is_plain_descent = index == 1;
    training->batch = (size_t)batch;
    training->epochs = (size_t)epochs;
    training->patience = (size_t)patience;
    return within("batch", (double)batch, 1, MAX_BATCH, error) &&
           within("rate", training->rate, 1e-9, 1e3, error) &&
           within("weight_decay", training->weight_decay, 0, 100, error) &&
           within("validation", training->validation, 0.01, 0.5, error) &&
           within("tolerance", training->tolerance, 0, 1, error) &&
           within("epochs", (double)epochs, 1, 1e6, error) &&
           within("patience", (double)patience, 1, 1e6, error);
}

static bool read_broker(BrokerSettings *broker, json_t *json, Error *error) {
    return !json || json_is_null(json) ||
           (document_unpack(json, error, "{s:s, s?s, s?s, s?s !}", "address", &broker->address,
                            "username", &broker->username, "password_file", &broker->password_file,
                            "ca_file", &broker->ca_file) &&
            check_address(broker->address, error));
}

static bool read_cloud(FogNode *cloud, json_t *json, Error *error) {
    cloud->name = CLOUD_NAME;
    return document_unpack(json, error, "{s:s, s?s !}", "address", &cloud->address, "listen",
                           &cloud->listen) &&
           check_address(cloud->address, error);
}

static bool check_missing(const json_t *missing, Error *error) {
    bool ok = !missing || json_is_array(missing);
    for (size_t i = 0; ok && i < json_array_size(missing); i++)
        ok = json_is_number(json_array_get(missing, i));
    return ok || INVALID(error, "\"missing\" must be a list of numbers");
}

/* A fog node's share of its layer is left out, as the cloud may change it. */
static bool find_shape(Topology *topology, Error *error) {
    json_t *facts = json_pack("[s, i]", topology->id, topology->squash);
    for (size_t n = 0; n < topology->node_count; n++) {
        const FogNode *node = &topology->nodes[n];
        json_array_append_new(facts, json_pack("[s, i, i]", node->name, (int)node->layer,
                                               (int)topology->layers[node->layer].width));
        for (size_t c = 0; c < node->classes.count; c++)
            json_array_append_new(facts, json_string(node->classes.items[c]));
    }
    Buffer text = {};
    bool ok = json_append_to(&text, facts, error);
    topology->shape = tag_of(text.data, text.size);
    buffer_free(&text);
    return ok;
}

bool topology_parse(Topology *topology, json_t *json, const char *folder, Error *error) {
    *topology = (Topology){.json = json, .folder = folder, .timeout = 5, .checkpoint_seconds = 60};
    json_t *training, *broker = nullptr, *cloud, *lists[3];
    const char *activation, *mode;
    int format, records = 0;
    size_t squash, mode_index;
    if (!document_unpack(
            json, error, "{s:i, s:s, s:s, s:s, s?b, s?o, s?F, s?F, s:o, s?o, s:o, s:o, s:o, s:o !}",
            "format", &format, "id", &topology->id, "mode", &mode, "activation", &activation,
            "record", &records, "missing", &topology->missing, "timeout_seconds",
            &topology->timeout, "checkpoint_seconds", &topology->checkpoint_seconds, "training",
            &training, "broker", &broker, "cloud", &cloud, "sensors", &lists[FOG_SENSOR], "fog",
            &lists[FOG_HIDDEN], "actuators", &lists[FOG_ACTUATOR]) ||
        !choose(&squash, "activation", activation, SQUASH_NAMES, COUNT_OF(SQUASH_NAMES), error) ||
        !choose(&mode_index, "mode", mode, MODE_NAMES, COUNT_OF(MODE_NAMES), error))
        return false;
    topology->squash = (Squash)squash;
    topology->is_centralised = mode_index == 1;
    topology->records = records;
    return check_missing(topology->missing, error) &&
           within("timeout_seconds", topology->timeout, 0.1, 3600, error) &&
           within("checkpoint_seconds", topology->checkpoint_seconds, 0, YEAR, error) &&
           (read_training(&topology->training, training, error) || FAIL_IN(error, "training")) &&
           (read_broker(&topology->broker, broker, error) || FAIL_IN(error, "broker")) &&
           read_nodes(topology, lists, error) &&
           (read_cloud(&topology->nodes[topology->node_count], cloud, error) ||
            FAIL_IN(error, "cloud")) &&
           find_shape(topology, error);
}

static const char *make_address(Topology *topology, const char *host, long port, Error *error) {
    ShortText address = {""};
    text_append(address.text, sizeof address, "%s:%ld", host, port);
    return pool_text(&topology->pool, address.text, error);
}

static long port_of(const char *address) {
    return strtol(address_split(&(ShortText){}, address), nullptr, 10);
}

/* On one machine, nodes from several hosts take the ports after the cloud's, as `fog init` does. */
static bool settle_addresses(Topology *topology, Hosts hosts, Error *error) {
    size_t count = topology->node_count;
    bool is_spread = false;
    for (size_t n = 0; n <= count; n++)
        is_spread |= !address_is_loopback(topology->nodes[n].address);
    long cloud_port = port_of(topology->nodes[count].address);
    for (size_t n = 0; n <= count; n++) {
        FogNode *node = &topology->nodes[n];
        long port = port_of(node->address);
        if (hosts == HOSTS_BY_NAME) {
            node->address = make_address(topology, node->name, port, error);
            node->listen = make_address(topology, "0.0.0.0", port, error);
        } else if (hosts == HOSTS_LOCAL && is_spread) {
            port = cloud_port + (long)((n + 1) % (count + 1));
            node->listen = node->address = make_address(topology, "127.0.0.1", port, error);
        } else if (!node->listen) {
            node->listen = node->address;
        }
        if (!node->address || !node->listen)
            return false;
    }
    return true;
}

bool topology_read(Topology *topology, const char *folder, Hosts hosts, Error *error) {
    Path path;
    *topology = (Topology){};
    if (!path_format(&path, error, "%s/topology.json", folder))
        return false;
    if (!path_is_file(path.text))
        return INVALID(error, "%s has no topology.json; `cleave fog init` writes one", folder);
    json_t *json = document_read(path.text, TOPOLOGY_FORMAT, error);
    return json &&
           (topology_parse(topology, json, folder, error) || FAIL_IN(error, "%s", path.text)) &&
           settle_addresses(topology, hosts, error);
}

void topology_free(Topology *topology) {
    json_decref(topology->json);
    pool_free(&topology->pool);
    *topology = (Topology){};
}

const FogNode *topology_find(const Topology *topology, const char *name, Error *error) {
    for (size_t n = 0; n < topology->node_count; n++)
        if (text_equal(topology->nodes[n].name, name))
            return &topology->nodes[n];
    error_set(error, CLEAVE_ERROR_USAGE, "there is no node '%s'; the nodes are", name);
    for (size_t n = 0; n < topology->node_count; n++)
        text_append(error->message, sizeof error->message, " %s", topology->nodes[n].name);
    return nullptr;
}

bool topology_path(Path *path, const Topology *topology, const char *written, Error *error) {
    return *written == '/' ? path_format(path, error, "%s", written)
                           : path_format(path, error, "%s/%s", topology->folder, written);
}

bool topology_replays_tables(const Topology *topology) {
    for (size_t n = 0; n < topology->layers->nodes.end; n++)
        if (topology->nodes[n].source.kind != SOURCE_CSV)
            return false;
    return true;
}

size_t topology_first_neuron(const Topology *topology, const FogNode *node) {
    size_t first = 0;
    for (const FogNode *other = &topology->nodes[topology->layers[node->layer].nodes.begin];
         other < node; other++)
        first += other->neurons;
    return first;
}
