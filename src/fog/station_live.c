/* Inference on live readings. A sensor with news starts a round, and the first fog node then calls
 * for the other sensors' latest readings, so that all fog nodes work on the same ones. */
#include "fog/station_state.h"

#include "base/clock.h"
#include "fog/column.h"

/* Goes before a round's outputs: how long they hold, and the sensor that will be stale first. */
typedef struct {
    float seconds;
    uint32_t sensor;
} Validity;

static void keep_shortest(void *context, const void *head) {
    Validity *shortest = context;
    const Validity *other = head;
    if (!(other->seconds >= shortest->seconds))
        *shortest = *other;
}

static void remember_round(Station *station) {
    const Member *member = &station->member;
    if (member->state.inputs > 0)
        memcpy(station->last_inputs, member->neurons.inputs, member->state.inputs * sizeof(float));
    station->last_output_count = member->state.neurons;
    memcpy(station->last_outputs, member->outputs, member->state.neurons * sizeof(float));
    station->live_rounds++;
    station->due_at = fmin(station->due_at, station->save_at);
}

static bool send_outputs(Station *station, Validity validity, Error *error) {
    Span parts[] = {{&validity, sizeof validity},
                    {station->member.outputs, station->member.state.neurons * sizeof(float)}};
    return mesh_send(&station->mesh, station->mesh.after, ROUND_FORWARD, parts, 2, error);
}

static void note_if_no_longer_constant(Station *station, double reading) {
    Scaling scaling = station->member.state.scaling;
    if (station->has_noted_change || scaling.deviation != 0 || station->node->classes.count > 0 ||
        isnan(reading) || (float)reading == (float)scaling.mean)
        return;
    station->has_noted_change = true;
    note(station->settings.notes, "'%s' was always %g in training and is now %g; the network ignores "
         "it until it is trained again", station->node->column, scaling.mean, reading);
}

/* Applies the policy for a missing reading. `renew_at` is when its outputs change with no news. */
static Validity sense(Station *station, double *renew_at) {
    Source *source = &station->source;
    const FogNode *node = station->node;
    Scaling scaling = station->member.state.scaling;
    source_take_row(source);
    source->is_new = false;
    double now = clock_seconds(), left = source_seconds_left(source, now);
    bool holds = node->when_missing == MISSING_HOLD && source->has_value;
    bool has_stand_in = node->when_missing == MISSING_MEAN && scaling.is_measured;
    double reading = left > 0 || holds ? source->value : NAN;
    note_if_no_longer_constant(station, reading);
    column_encode(station->member.outputs, reading, node, scaling);
    *renew_at = fmin(has_stand_in && left > 0 ? now + left : INFINITY, source_row_due_at(source));
    return (Validity){holds || has_stand_in ? INFINITY : (float)left,
                      (uint32_t)topology_index(station->topology, node)};
}

static bool run_sensor(Station *station, Error *error) {
    Mesh *mesh = &station->mesh;
    size_t caller = mesh->after.begin;
    for (double renew_at = 0;; mesh->round++) {
        while (!mesh->is_broken && !station->source.is_new && !mesh_has_mail(mesh, caller) &&
               clock_seconds() < renew_at)
            station_wait(station, renew_at);
        if (!mesh_holds(mesh, error) || !send_outputs(station, sense(station, &renew_at), error) ||
            !mesh_receive(mesh, caller, ROUND_CALL, &(Span){0}, error))
            return false;
        remember_round(station);
    }
}

static bool has_any_input(const Mesh *mesh) {
    for (size_t peer = mesh->before.begin; peer < mesh->before.end; peer++)
        if (mesh_has_mail(mesh, peer))
            return true;
    return false;
}

static bool call_sensors(Station *station, Error *error) {
    Mesh *mesh = &station->mesh;
    while (!mesh->is_broken && !has_any_input(mesh))
        station_wait(station, INFINITY);
    return mesh_send(mesh, mesh->before, ROUND_CALL, NULL, 0, error);
}

static void act(Station *station, Validity validity) {
    const NodeState *state = &station->member.state;
    const Topology *topology = station->topology;
    double answer[MAX_CLASSES];
    column_decode(answer, station->member.outputs, station->node, state->scaling);
    ShortText reason = {""};
    text_append(reason.text, sizeof reason, "%s has no fresh reading",
                topology->nodes[validity.sensor % topology->node_count].name);
    actuator_decide(&station->actuator, answer, station->mesh.round, state->tag, validity.seconds,
                    reason.text);
    source_take_row(&station->source);
    station->due_at = fmin(station->due_at, actuator_serve(&station->actuator, clock_seconds()));
}

/* A round is confirmed back to the first layer before the next, so none grows old in a queue. */
static bool run_neurons(Station *station, Error *error) {
    Mesh *mesh = &station->mesh;
    const FogNode *node = station->node;
    bool calls = topology_index(station->topology, node) == station->topology->layers[1].nodes.begin;
    for (;; mesh->round++) {
        Validity validity = {INFINITY};
        if ((calls && !call_sensors(station, error)) ||
            !station_gather(station, sizeof validity, keep_shortest, &validity, error) ||
            !neurons_forward(&station->member.neurons, error) ||
            !send_outputs(station, validity, error))
            return false;
        if (node->role == FOG_ACTUATOR)
            act(station, validity);
        remember_round(station);
        for (size_t peer = mesh->after.begin; peer < mesh->after.end; peer++)
            if (!mesh_receive(mesh, peer, ROUND_DONE, &(Span){0}, error))
                return false;
        if (node->layer > 1 && !mesh_send(mesh, mesh->before, ROUND_DONE, NULL, 0, error))
            return false;
    }
}

bool station_run_live(Station *station, Error *error) {
    station->mesh.round = 0;
    station->mesh.version = station->member.state.tag;
    bool ok = team_start(&station->team, 1, error) &&
              (station->node->role == FOG_SENSOR ? run_sensor : run_neurons)(station, error);
    team_stop(&station->team);
    return ok;
}
