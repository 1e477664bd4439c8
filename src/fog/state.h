/* What one node knows: its weights, thresholds and scaling, and how far training has come. */
#pragma once

#include "base/random.h"
#include "fog/topology.h"

enum { STATE_FORMAT = 1 };

/* A value is scaled to (value - mean) / deviation. One that never varied has a deviation of 0 and
 * is always scaled to 0, because the weights that read it have learnt nothing. */
typedef struct {
    float mean, deviation; /* as precise as a file keeps them, so that a restart changes nothing */
    bool is_measured;      /* otherwise the mean is no stand-in for a missing reading */
    bool has_shares;
    float shares[MAX_CLASSES]; /* of a sensor's classes in training: the mean of their neurons */
} Scaling;

/* An epoch whose weights training may end with. */
typedef struct {
    size_t epoch;
    float loss; /* as a file keeps it, so that a resumed training stops at the same epoch */
} Candidate;

enum { MAX_CANDIDATES = 5 };

typedef struct {
    size_t epoch, steps;
    Candidate best, candidates[MAX_CANDIDATES]; /* earliest first; the first is the one to keep */
    size_t candidate_count;
} Progress;

/* Each set is a row of weights for each neuron, and then each neuron's threshold. All but the first
 * exist only while training. */
enum {
    SET_CURRENT,
    SET_VELOCITIES,
    SET_SQUARES,
    SET_CANDIDATES,
    SET_COUNT = SET_CANDIDATES + MAX_CANDIDATES
};

/* Zeroed, it is empty and can be freed. */
typedef struct {
    uint64_t tag;     /* shared by the states of all nodes that belong together; 0 if empty */
    uint64_t job;     /* the same for the same data, seed and settings */
    uint64_t serial;  /* rises with each state that this node writes */
    uint64_t version; /* the cloud's number, or 0 */
    Scaling scaling;
    Progress progress;
    size_t inputs, neurons, first_neuron;
    bool is_training;
    float *sets[SET_COUNT];
} NodeState;

static inline size_t state_parameter_count(const NodeState *state) {
    return state->inputs ? (state->inputs + 1) * state->neurons : 0;
}

/* With zero weights and no scaling. */
bool state_create(NodeState *state, const Topology *topology, const FogNode *node, Range neurons,
                  Error *error);

/* Weights after Glorot that depend on the seed and on the neuron, but not on where it is placed. */
void state_randomise(NodeState *state, const Topology *topology, const FogNode *node,
                     uint64_t seed);

json_t *state_to_json(const NodeState *state, const Topology *topology, const FogNode *node);
bool state_from_json(NodeState *state, const json_t *json, const Topology *topology,
                     const FogNode *node, Error *error);
bool state_copy(NodeState *copy, const NodeState *state, Error *error);
void state_free(NodeState *state);

/* The neurons that the topology gives the node. */
static inline Range written_share(const Topology *topology, const FogNode *node) {
    size_t first = topology_first_neuron(topology, node);
    return (Range){first, first + node->neurons};
}

json_t *floats_to_json(const float *floats, size_t count);
