/* A fog network's topology.json: its nodes, where they are, and how they train and act. */
#pragma once

#include "base/file.h"
#include "base/json.h"
#include "base/sizes.h"
#include "base/text.h"

enum {
    TOPOLOGY_FORMAT = 1,
    MAX_FOG_NODES = 256,
    MAX_LAYER_WIDTH = 256,
    MAX_HIDDEN_LAYERS = 8,
    MAX_CLASSES = 32,
    MAX_BATCH = 1024,
};

/* Who holds keys besides the nodes. */
#define CLOUD_NAME "cloud"
#define OPERATOR_NAME "operator"

typedef enum { FOG_SENSOR, FOG_HIDDEN, FOG_ACTUATOR } FogRole;
typedef enum { SQUASH_SIGMOID, SQUASH_TANH, SQUASH_RELU, SQUASH_NONE } Squash;
typedef enum { MISSING_STOP, MISSING_HOLD, MISSING_MEAN } MissingPolicy;
typedef enum { SOURCE_NONE, SOURCE_STDIN, SOURCE_CSV, SOURCE_MQTT } SourceKind;
typedef enum { ACTION_PRINT, ACTION_MQTT, ACTION_PROGRAM } ActionKind;

/* Which addresses the nodes use: the file's, their names as hosts, or this machine's. */
typedef enum { HOSTS_AS_WRITTEN, HOSTS_BY_NAME, HOSTS_LOCAL } Hosts;

extern const char *const ROLE_NAMES[3], *const SQUASH_NAMES[3], *const MODE_NAMES[2];

typedef struct {
    const char **items;
    size_t count;
} Names;

typedef struct {
    SourceKind kind;
    const char *file, *topic, *path;
    const char *time_path; /* Null tries the usual ones; "" ignores timestamps */
    double period;
} SourceSettings;

typedef struct {
    ActionKind kind;
    const char *topic;
    Names program;
    Names commands;   /* one for each class */
    const char *safe; /* Null if none is stated */
    double hysteresis, min_switch_seconds;
    double repeat_seconds; /* 0 for never */
} ActionSettings;

typedef struct {
    const char *name, *address, *listen;
    FogRole role;
    size_t layer; /* 0 for sensors */
    size_t neurons, capacity;

    /* For sensors and actuators: */
    const char *column;
    Names classes; /* none for a value */
    SourceSettings source;
    double max_age;
    MissingPolicy when_missing;
    ActionSettings action;
} FogNode;

typedef struct {
    size_t batch, epochs, patience;
    double rate, weight_decay, validation, tolerance;
    bool is_plain_descent; /* otherwise AdamW */
} TrainingSettings;

typedef struct {
    const char *address, *username, *password_file, *ca_file;
} BrokerSettings;

typedef struct {
    Range nodes;
    size_t width;
} FogLayer;

/* Zeroed, it can be freed. */
typedef struct {
    Pool pool;
    json_t *json;
    const char *folder, *id;
    FogNode *nodes; /* layer by layer; after the last comes the cloud's name and address */
    size_t node_count, layer_count;
    FogLayer layers[MAX_HIDDEN_LAYERS + 2];
    Squash squash;
    TrainingSettings training;
    BrokerSettings broker;
    const json_t *missing; /* the numbers that stand for no reading */
    bool is_centralised, records;
    double timeout, checkpoint_seconds;
    uint64_t shape; /* differs between networks whose weights would not fit each other */
} Topology;

bool topology_read(Topology *topology, const char *folder, Hosts hosts, Error *error);

/* Takes over the JSON. */
bool topology_parse(Topology *topology, json_t *json, const char *folder, Error *error);
void topology_free(Topology *topology);

/* Null, with an error that lists the names, if there is none. */
const FogNode *topology_find(const Topology *topology, const char *name, Error *error);

/* A path from the file, which may be relative to its folder. */
bool topology_path(Path *path, const Topology *topology, const char *written, Error *error);

static inline size_t topology_index(const Topology *topology, const FogNode *node) {
    return (size_t)(node - topology->nodes);
}

static inline Range topology_actuators(const Topology *topology) {
    return topology->layers[topology->layer_count - 1].nodes;
}

/* How many inputs each of the node's neurons has. */
static inline size_t topology_inputs(const Topology *topology, const FogNode *node) {
    return node->layer == 0 ? 0 : topology->layers[node->layer - 1].width;
}

/* Whether every sensor reads a CSV, so that they go through their rows in step. */
bool topology_replays_tables(const Topology *topology);

/* Where the node's neurons start within its layer. */
size_t topology_first_neuron(const Topology *topology, const FogNode *node);
