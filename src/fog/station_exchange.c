/* Training's values between processes: outputs forwards, and residuals times weights backwards. */
#include "fog/station_state.h"

#include "base/clock.h"
#include "fog/document.h"

bool station_misfit(const Station *station, size_t peer, Error *error) {
    return FAIL(error, CLEAVE_ERROR_NETWORK, "the neurons of %s do not fit those of %s",
                station->topology->nodes[peer].name, station->node->name);
}

static bool take_inputs(Team *team, Member *member, Error *error) {
    Station *station = team->context;
    Range before = station->mesh.before;
    size_t batch = team->batch, total = member->state.inputs, filled = 0;
    for (size_t peer = before.begin; peer < before.end; peer++) {
        Span message;
        if (!mesh_receive(&station->mesh, peer, ROUND_FORWARD, &message, error))
            return false;
        size_t width = message.size / sizeof(float) / batch;
        if (width > total - filled)
            return station_misfit(station, peer, error);
        const float *outputs = message.data;
        for (size_t row = 0; row < batch; row++)
            memcpy(member->neurons.inputs + row * total + filled, outputs + row * width,
                   width * sizeof(float));
        station->widths[peer] = width;
        filled += width;
    }
    return filled == total || station_misfit(station, before.end - 1, error);
}

static bool begin_round(Team *team, size_t steps, Error *error) {
    Station *station = team->context;
    station->mesh.round++;
    station->mesh.version = station->member.state.job + steps;
    return mesh_holds(&station->mesh, error);
}

static bool give_outputs(Team *team, Member *member, Error *error) {
    Mesh *mesh = &((Station *)team->context)->mesh;
    Span outputs = {member->outputs, team->batch * member->state.neurons * sizeof(float)};
    return mesh_send(mesh, mesh->after, ROUND_FORWARD, &outputs, 1, error);
}

/* They are added in the topology's order, whichever came first, so that a run can be repeated. */
static bool take_residuals(Team *team, Member *member, Error *error) {
    Station *station = team->context;
    size_t count = team->batch * member->state.neurons;
    for (size_t peer = station->mesh.after.begin; peer < station->mesh.after.end; peer++) {
        Span message;
        if (!mesh_receive(&station->mesh, peer, ROUND_BACKWARD, &message, error))
            return false;
        if (message.size != count * sizeof(float))
            return station_misfit(station, peer, error);
        for (size_t i = 0; i < count; i++)
            member->neurons.output_residuals[i] += ((const float *)message.data)[i];
    }
    return true;
}

/* The inputs have been learnt from, so their place serves to collect each node's columns. */
static bool give_residuals(Team *team, Member *member, Error *error) {
    Station *station = team->context;
    Range before = station->mesh.before;
    float *collected = member->neurons.inputs;
    for (size_t peer = before.begin, first = 0; peer < before.end;
         first += station->widths[peer++]) {
        size_t width = station->widths[peer];
        for (size_t row = 0; row < team->batch; row++)
            memcpy(collected + row * width,
                   member->neurons.input_residuals + row * member->state.inputs + first,
                   width * sizeof(float));
        if (!mesh_send(&station->mesh, (Range){peer, peer + 1}, ROUND_BACKWARD,
                       &(Span){collected, team->batch * width * sizeof(float)}, 1, error))
            return false;
    }
    return true;
}

/* The nodes also settle here whether this epoch ends with a checkpoint, and what to call it. */
static bool add_losses(Team *team, Losses *total, Error *error) {
    Station *station = team->context;
    Range actuators = topology_actuators(team->topology);
    size_t own = topology_index(team->topology, station->node);
    struct {
        uint64_t tag, wants_checkpoint;
        Losses losses[MAX_FOG_NODES];
    } shared = {.wants_checkpoint = clock_seconds() >= station->checkpoint_due_at};
    if (station->node->role == FOG_ACTUATOR)
        shared.losses[own - actuators.begin] = station->member.losses;
    size_t size = sizeof shared - (MAX_FOG_NODES - range_size(actuators)) * sizeof(Losses);
    if ((own == 0 && !tag_random(&shared.tag, error)) ||
        !mesh_share(&station->mesh, &shared, size, error))
        return false;
    station->next_tag = shared.tag;
    station->checkpoint_is_due = shared.wants_checkpoint;
    *total = (Losses){};
    for (size_t i = 0; i < range_size(actuators); i++)
        losses_add(total, shared.losses[i]);
    return true;
}

/* Every node has written the last checkpoint, or it could not have shared this epoch's loss. */
static bool end_epoch(Team *team, Error *error) {
    Station *station = team->context;
    NodeState *state = &station->member.state;
    state->tag = station->next_tag;
    if (!state->is_training || !station->checkpoint_is_due)
        return true;
    if (!shelf_put(&station->checkpoints, state, station->agreed_checkpoint, error))
        return false;
    station->agreed_checkpoint = state->tag;
    station->checkpoint_due_at = clock_seconds() + team->topology->checkpoint_seconds;
    return true;
}

const Exchange MESH_EXCHANGE = {begin_round,    take_inputs, give_outputs, take_residuals,
                                give_residuals, add_losses,  end_epoch};
