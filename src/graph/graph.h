/* The one graph that everything works on: the file's own nodes and named values. */
#pragma once

#include "base/memory.h"
#include "graph/name_index.h"
#include "graph/tensor.h"

/* The domain of Cleave's own operators, the image layers. */
#define CLEAVE_DOMAIN "ai.cleave"
#define ML_DOMAIN "ai.onnx.ml"

/* Values and nodes are named by their index. NONE marks an optional one that is left out. */
enum { NONE = -1 };

typedef struct {
    int *ids;
    size_t count;
} IdList;

typedef struct {
    const char *name;
    /* A weight's type, shape and data; for other values, whatever the file declares. */
    Tensor tensor;
    const char *dim_names[MAX_RANK];
    int producer;
    bool is_weight;
    /* Where a weight lies outside the model file. Its data is null until someone loads it. */
    const char *location;
    uint64_t offset;
} Value;

/* The numbers are ONNX's AttributeProto.AttributeType. */
typedef enum {
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTS = 7,
    ATTRIBUTE_STRINGS = 8,
} AttributeKind;

typedef struct Graph Graph;

/* A subgraph. Its nodes and weights are the graph's own, which only its outputs lead to. */
typedef struct {
    IdList inputs, outputs;
} Body;

/* A single number is held as a list of one. */
typedef struct {
    const char *name;
    AttributeKind kind;
    size_t count;
    union {
        const float *floats;
        const int64_t *ints;
        const char *string;
        const char *const *strings;
        const Tensor *tensor;
        const Body *body;
    };
} Attribute;

typedef struct {
    const char *name, *type, *domain; /* the standard domain is "" */
    IdList inputs, outputs;
    Attribute *attributes;
    size_t attribute_count;
    size_t capture_count; /* the last inputs: weights and outer values that its subgraphs read */
} Node;

typedef struct {
    const char *key, *value;
} Property;

struct Graph {
    Pool pool; /* owns the names, lists and attributes; each weight's data is its own block */
    Value *values;
    Node *nodes; /* each after those that it reads, once sorted */
    size_t value_count, node_count;
    IdList inputs, outputs; /* weights are not inputs, even where the file lists them */
    int64_t opset, ir_version;
    Property *properties;
    size_t property_count;
    Buffer value_storage, node_storage;
    void *name_index;
    size_t renamings;
};

void graph_free(Graph *graph);

/* NONE if no value has the name. */
int graph_find(const Graph *graph, const char *name);

/* Finds the value or adds it; NONE on failure. Adding moves `values`. */
int graph_value(Graph *graph, const char *name, Error *error);

/* Adds a value, with a number after its name if that is taken. */
int graph_new_value(Graph *graph, const char *name, Error *error);

/* What `node` points to must be in the graph's pool or static. Adding moves `nodes`. */
bool graph_add_node(Graph *graph, const Node *node, Error *error);

/* Orders the nodes for running, changing as little as it can, and refuses a cycle. */
bool graph_sort(Graph *graph, Error *error);

/* Null if the model has no such metadata. */
const char *graph_property(const Graph *graph, const char *key);

/* Checks a tensor against the declaration of an input. */
bool value_accepts(const Value *value, const Tensor *tensor, Error *error);

/* Null if the node has none of this name and kind. */
const Attribute *node_attribute(const Node *node, const char *name, AttributeKind kind);
int64_t node_int(const Node *node, const char *name, int64_t fallback);
float node_float(const Node *node, const char *name, float fallback);
const char *node_string(const Node *node, const char *name, const char *fallback);

static inline IdList node_own_inputs(const Node *node) {
    return (IdList){node->inputs.ids, node->inputs.count - node->capture_count};
}

static inline IdList node_captures(const Node *node) {
    return (IdList){node->inputs.ids + node_own_inputs(node).count, node->capture_count};
}

/* For messages: "Conv 'conv1'". */
ShortText node_text(const Graph *graph, const Node *node);

bool id_list_create(IdList *list, size_t capacity, Pool *pool, Error *error);
bool id_list_copy(IdList *copy, IdList list, Pool *pool, Error *error);
bool id_list_equal(IdList a, IdList b);
int id_list_index(IdList list, int id);

/* `flags` has an entry for each id. */
bool id_list_any(IdList list, const bool *flags);
void id_list_mark(IdList list, bool *flags);

/* Appends, or only counts until the list is created: so one loop first sizes it, then fills it. */
static inline void id_list_tally(IdList *list, int id) {
    if (list->ids)
        list->ids[list->count] = id;
    list->count++;
}

/* NONE past the end. */
static inline int id_list_at(IdList list, size_t index) {
    return index < list.count ? list.ids[index] : NONE;
}
