/* A running node's insides. */
#pragma once

#include "fog/mesh.h"
#include "fog/source.h"
#include "fog/station.h"
#include "fog/uplink.h"

typedef struct {
    StationSettings settings;
    const Topology *topology;
    const FogNode *node;
    Home home;
    Shelf weights, checkpoints;
    Mesh mesh;
    Journal journal;
    uint64_t records_end; /* at the start: later readings must not make the task a new one */
    Source source;
    Mqtt mqtt;
    Actuator actuator; /* its node is null if there is none at work */
    Uplink uplink;
    Buffer table; /* of doubles: the column to train or score on */

    Member member;
    Team team;
    size_t *widths; /* for each node of the layer before: how many neurons it has */

    uint64_t agreed_weights, agreed_checkpoint; /* tags, or 0 */
    bool is_settled;                            /* they were agreed in this generation */
    NodeState offer;                            /* from the cloud, until all nodes have theirs */
    double checkpoint_due_at;
    bool checkpoint_is_due;
    uint64_t next_tag;

    const char *phase;
    ShortText problem, noted_problem;
    bool will_retry;
    json_t *result; /* of the task */
    double training_seconds;
    size_t training_steps;

    float last_inputs[MAX_LAYER_WIDTH], last_outputs[MAX_LAYER_WIDTH];
    size_t last_output_count;
    uint64_t live_rounds, saved_rounds;
    bool has_noted_change;
    double due_at, sync_at, save_at;
} Station;

/* Waits until something happens or the clock reaches `until`, and attends to it. The context is
 * the station. */
void station_wait(void *context, double until);

/* Agrees with the other nodes on what to do, and does it until the mesh breaks or it fails. */
bool station_work(Station *station, Error *error);

/* Runs on live readings with the member's state, until the mesh breaks or it fails. */
bool station_run_live(Station *station, Error *error);

/* The exchange over the mesh, for a team whose context is the station. */
extern const Exchange MESH_EXCHANGE;

/* Fails, because the peer has sent more or fewer values than this node has weights for. */
bool station_misfit(const Station *station, size_t peer, Error *error);

json_t *station_answer_operator(Station *station, const json_t *request);
json_t *station_last_round(const Station *station);
