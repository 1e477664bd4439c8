#include "fog/state.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "fog/document.h"

static const char *const SET_NAMES[] = {nullptr,       "velocities",  "squares",     "candidate_1",
                                        "candidate_2", "candidate_3", "candidate_4", "candidate_5"};
static_assert(COUNT_OF(SET_NAMES) == SET_COUNT, "each set needs a name");

static bool allocate_sets(NodeState *state, Error *error) {
    size_t count = state_parameter_count(state);
    float *block = calloc(SET_COUNT * count + 1, sizeof(float));
    for (size_t set = 0; set < SET_COUNT; set++)
        state->sets[set] = block ? block + set * count : nullptr;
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
    *state = (NodeState){};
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

static json_t *set_to_json(const NodeState *state, size_t set) {
    const float *floats = state->sets[set];
    json_t *rows = json_array();
    for (size_t n = 0; n < state->neurons; n++)
        json_array_append_new(rows, floats_to_json(floats + n * state->inputs, state->inputs));
    return json_pack("{s:o, s:o}", "weights", rows, "thresholds",
                     floats_to_json(floats + state->neurons * state->inputs, state->neurons));
}

static size_t sets_in_use(const NodeState *state) {
    return !state->inputs       ? 0
           : state->is_training ? SET_CANDIDATES + state->progress.candidate_count
                                : 1;
}

static json_t *candidate_to_json(Candidate candidate) {
    return json_pack("{s:I, s:f}", "epoch", (json_int_t)candidate.epoch, "loss", candidate.loss);
}

static json_t *progress_to_json(const Progress *progress) {
    json_t *candidates = json_array();
    for (size_t i = 0; i < progress->candidate_count; i++)
        json_array_append_new(candidates, candidate_to_json(progress->candidates[i]));
    return json_pack("{s:I, s:I, s:o, s:o}", "epoch", (json_int_t)progress->epoch, "steps",
                     (json_int_t)progress->steps, "best", candidate_to_json(progress->best),
                     "candidates", candidates);
}

json_t *state_to_json(const NodeState *state, const Topology *topology, const FogNode *node) {
    json_t *json = json_pack(
        "{s:i, s:s, s:I, s:I, s:I, s:I, s:I, s:b, s:o, s:I}", "format", STATE_FORMAT, "node",
        node->name, "shape", (json_int_t)topology->shape, "tag", (json_int_t)state->tag, "job",
        (json_int_t)state->job, "serial", (json_int_t)state->serial, "version",
        (json_int_t)state->version, "training", state->is_training, "progress",
        progress_to_json(&state->progress), "first_neuron", (json_int_t)state->first_neuron);
    bool ok = json != nullptr;
    if (ok && node->role != FOG_HIDDEN)
        ok = json_object_set_new(json, "scaling",
                                 json_pack("{s:f, s:f, s:b}", "mean", state->scaling.mean,
                                           "deviation", state->scaling.deviation, "measured",
                                           state->scaling.is_measured)) == 0;
    if (ok && state->scaling.has_shares)
        ok = json_object_set_new(json_object_get(json, "scaling"), "shares",
                                 floats_to_json(state->scaling.shares, node->classes.count)) == 0;
    if (ok && state->inputs)
        ok = json_object_update_new(json, set_to_json(state, SET_CURRENT)) == 0;
    for (size_t set = 1; ok && set < sets_in_use(state); set++)
        ok = json_object_set_new(json, SET_NAMES[set], set_to_json(state, set)) == 0;
    if (!ok)
        json_decref(json);
    return ok ? json : nullptr;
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

static bool scaling_from_json(Scaling *scaling, json_t *json, size_t classes, Error *error) {
    int is_measured;
    double mean, deviation;
    if (!document_unpack(json, error, "{s:F, s:F, s:b}", "mean", &mean, "deviation", &deviation,
                         "measured", &is_measured))
        return FAIL_IN(error, "scaling");
    *scaling = (Scaling){(float)mean, (float)deviation, is_measured};
    const json_t *shares = json_object_get(json, "shares");
    scaling->has_shares = shares != nullptr;
    return !shares || floats_from_json(scaling->shares, classes, shares) ||
           INVALID(error, "the scaling needs a share for each class");
}

static Candidate candidate_from_json(const json_t *json) {
    return (Candidate){json_whole(json, "epoch"), (float)json_amount(json, "loss", FLT_MAX)};
}

static Progress progress_from_json(const json_t *json) {
    const json_t *candidates = json_object_get(json, "candidates");
    Progress progress = {json_whole(json, "epoch"), json_whole(json, "steps"),
                         candidate_from_json(json_object_get(json, "best")),
                         .candidate_count =
                             MIN(json_array_size(candidates), (size_t)MAX_CANDIDATES)};
    for (size_t i = 0; i < progress.candidate_count; i++)
        progress.candidates[i] = candidate_from_json(json_array_get(candidates, i));
    return progress;
}

bool state_from_json(NodeState *state, const json_t *json, const Topology *topology,
                     const FogNode *node, Error *error) {
    *state = (NodeState){};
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

    state->tag = json_whole(json, "tag");
    state->job = json_whole(json, "job");
    state->serial = json_whole(json, "serial");
    state->version = json_whole(json, "version");
    state->is_training = json_is_true(json_object_get(json, "training"));
    state->progress = progress_from_json(json_object_get(json, "progress"));
    bool ok = node->role == FOG_HIDDEN ||
              scaling_from_json(&state->scaling, json_object_get(json, "scaling"),
                                node->classes.count, error);
    for (size_t set = 0; ok && set < sets_in_use(state); set++)
        ok = set_from_json(state, set, set ? json_object_get(json, SET_NAMES[set]) : json, error);
    if (!ok)
        state_free(state);
    return ok;
}
