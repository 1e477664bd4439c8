#include "fog/state.h"

#include <math.h>
#include <stdlib.h>

#include "fog/document.h"

static const char *const SET_NAMES[] = {NULL, "best", "velocities", "squares"};

static bool allocate_sets(NodeState *state, Error *error) {
    size_t count = state_parameter_count(state);
    float *block = calloc(SET_COUNT * count + 1, sizeof(float));
    for (size_t set = 0; set < SET_COUNT; set++)
        state->sets[set] = block ? block + set * count : NULL;
    return block || OUT_OF_MEMORY(error);
}

bool state_create(NodeState *state, const Topology *topology, const FogNode *node, Range neurons,
                  Error *error) {
    *state = (NodeState){.scaling.deviation = 1,
                         .inputs = topology_inputs(topology, node),
                         .neurons = range_size(neurons),
                         .first_neuron = neurons.begin};
    return allocate_sets(state, error);
}

bool state_copy(NodeState *copy, const NodeState *state, Error *error) {
    *copy = *state;
    if (!allocate_sets(copy, error))
        return false;
    memcpy(copy->sets[0], state->sets[0], SET_COUNT * state_parameter_count(state) * sizeof(float));
    return true;
}

void state_free(NodeState *state) {
    free(state->sets[0]);
    *state = (NodeState){0};
}

void state_randomise(NodeState *state, const Topology *topology, const FogNode *node,
                     uint64_t seed) {
    double bound = sqrt(6 / (double)(state->inputs + topology->layers[node->layer].width));
    for (size_t n = 0; n < state->neurons; n++) {
        Random random = {seed << 32 | (uint64_t)node->layer << 24 | (state->first_neuron + n)};
        for (size_t i = 0; i < state->inputs; i++)
            state->sets[SET_CURRENT][n * state->inputs + i] =
                (float)(bound * (2 * random_fraction(&random) - 1));
    }
}

json_t *floats_to_json(const float *floats, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_finite(floats[i]));
    return list;
}

static json_t *set_to_json(const NodeState *state, ParameterSet set) {
    const float *floats = state->sets[set];
    json_t *rows = json_array();
    for (size_t n = 0; n < state->neurons; n++)
        json_array_append_new(rows, floats_to_json(floats + n * state->inputs, state->inputs));
    return json_pack("{s:o, s:o}", "weights", rows, "thresholds",
                     floats_to_json(floats + state->neurons * state->inputs, state->neurons));
}

json_t *state_to_json(const NodeState *state, const Topology *topology, const FogNode *node) {
    const Progress *progress = &state->progress;
    json_t *json = json_pack(
        "{s:i, s:s, s:I, s:I, s:I, s:I, s:I, s:b, s:{s:I, s:I, s:I, s:o}, s:I}", "format",
        STATE_FORMAT, "node", node->name, "shape", (json_int_t)topology->shape, "tag",
        (json_int_t)state->tag, "job", (json_int_t)state->job, "serial", (json_int_t)state->serial,
        "version", (json_int_t)state->version, "training", state->is_training, "progress", "epoch",
        (json_int_t)progress->epoch, "steps", (json_int_t)progress->steps, "best_epoch",
        (json_int_t)progress->best_epoch, "best_loss", json_finite(progress->best_loss),
        "first_neuron", (json_int_t)state->first_neuron);
    bool ok = json != NULL;
    if (ok && node->role != FOG_HIDDEN)
        ok = json_object_set_new(json, "scaling",
                                 json_pack("{s:f, s:f, s:b}", "mean", state->scaling.mean,
                                           "deviation", state->scaling.deviation, "measured",
                                           state->scaling.is_measured)) == 0;
    if (ok && state->inputs)
        ok = json_object_update_new(json, set_to_json(state, SET_CURRENT)) == 0;
    for (size_t set = 1; ok && state->inputs && state->is_training && set < SET_COUNT; set++)
        ok = json_object_set_new(json, SET_NAMES[set], set_to_json(state, (ParameterSet)set)) == 0;
    if (!ok)
        json_decref(json);
    return ok ? json : NULL;
}

static bool floats_from_json(float *floats, size_t count, const json_t *list) {
    bool ok = json_array_size(list) == count;
    for (size_t i = 0; ok && i < count; i++) {
        floats[i] = (float)json_number_value(json_array_get(list, i));
        ok = json_is_number(json_array_get(list, i)) && isfinite(floats[i]);
    }
    return ok;
}

static bool set_from_json(NodeState *state, size_t set, const json_t *json, Error *error) {
    const json_t *rows = json_object_get(json, "weights");
    float *floats = state->sets[set];
    bool ok = floats_from_json(floats + state->neurons * state->inputs, state->neurons,
                               json_object_get(json, "thresholds"));
    for (size_t n = 0; ok && n < state->neurons; n++)
        ok = floats_from_json(floats + n * state->inputs, state->inputs, json_array_get(rows, n));
    return ok || INVALID(error, "each neuron needs %zu weights and a threshold", state->inputs);
}

/* Training computes with the rounded numbers, so that it goes on alike from a file. */
static bool scaling_from_json(Scaling *scaling, json_t *json, Error *error) {
    int is_measured;
    if (!document_unpack(json, error, "{s:F, s:F, s:b}", "mean", &scaling->mean, "deviation",
                         &scaling->deviation, "measured", &is_measured))
        return FAIL_IN(error, "scaling");
    *scaling = (Scaling){(float)scaling->mean, (float)scaling->deviation, is_measured};
    return true;
}

bool state_from_json(NodeState *state, const json_t *json, const Topology *topology,
                     const FogNode *node, Error *error) {
    *state = (NodeState){0};
    if (json_whole(json, "shape") != topology->shape ||
        !text_equal(json_word(json, "node"), node->name))
        return INVALID(error, "it belongs to another node, or to a network of another shape");
    Range share = written_share(topology, node);
    if (node->role == FOG_HIDDEN) {
        share.begin = json_whole(json, "first_neuron");
        share.end = add_sizes(share.begin, json_array_size(json_object_get(json, "weights")));
    }
    if (range_size(share) == 0 || share.end > topology->layers[node->layer].width ||
        json_whole(json, "tag") == 0)
        return INVALID(error, "it has no tag, or its neurons do not fit the layer");
    if (!state_create(state, topology, node, share, error))
        return false;
    const json_t *progress = json_object_get(json, "progress");
    state->tag = json_whole(json, "tag");
    state->job = json_whole(json, "job");
    state->serial = json_whole(json, "serial");
    state->version = json_whole(json, "version");
    state->is_training = json_is_true(json_object_get(json, "training"));
    state->progress = (Progress){json_whole(progress, "epoch"), json_whole(progress, "steps"),
                                 json_whole(progress, "best_epoch"),
                                 (float)json_amount(progress, "best_loss", INFINITY)};
    bool ok = node->role == FOG_HIDDEN ||
              scaling_from_json(&state->scaling, json_object_get(json, "scaling"), error);
    for (size_t set = 0; ok && state->inputs && set < (state->is_training ? SET_COUNT : 1); set++)
        ok = set_from_json(state, set, set ? json_object_get(json, SET_NAMES[set]) : json, error);
    if (!ok)
        state_free(state);
    return ok;
}
