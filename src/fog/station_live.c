/* Inference on live readings. A round is one latest reading from each sensor, so a sensor with news
 * sends only that. Two fog nodes may hear of two readings in different orders; their outputs then
 * carry different stamps, and the next layer waits until all its inputs carry the same. */
#include "fog/station_state.h"

#include "base/clock.h"
#include "fog/column.h"

/* Goes before a node's outputs. A message's round is the count of readings that it rests on. */
typedef struct {
    uint64_t stamp;  /* the sum of a random number for each of those readings */
    float seconds;   /* for how long the outputs hold */
    uint32_t sensor; /* that will be stale first */
    uint64_t row;    /* of the tables, if every sensor replays one */
} Head;

/* The latest from a node of the layer before. */
typedef struct {
    Head head;
    uint64_t round, used_round, confirmed_round; /* 0 before the first */
    double expires_at;
    size_t width;
    float outputs[MAX_LAYER_WIDTH];
} Arrival;

static void remember_round(Station *station) {
    const Member *member = &station->member;
    if (member->state.inputs > 0)
        memcpy(station->last_inputs, member->neurons.inputs, member->state.inputs * sizeof(float));
    station->last_output_count = member->state.neurons;
    memcpy(station->last_outputs, member->outputs, member->state.neurons * sizeof(float));
    station->live_rounds++;
    station->due_at = fmin(station->due_at, station->save_at);
}

static void note_if_no_longer_constant(Station *station, double reading) {
    Scaling scaling = station->member.state.scaling;
    if (station->has_noted_change || scaling.deviation != 0 || station->node->classes.count > 0 ||
        isnan(reading) || (float)reading == scaling.mean)
        return;
    station->has_noted_change = true;
    note(station->settings.notes,
         "'%s' was always %g in training and is now %g; the network ignores "
         "it until it is trained again",
         station->node->column, scaling.mean, reading);
}

static bool send_outputs(Station *station, Head head, Error *error) {
    Span parts[] = {{&head, sizeof head},
                    {station->member.outputs, station->member.state.neurons * sizeof(float)}};
    return mesh_send(&station->mesh, station->mesh.after, ROUND_FORWARD, parts, 2, error);
}

/* Applies the policy for a missing reading. `renew_at` is when its outputs change with no news,
 * which between the rows of tables they must not. */
static Head sense(Station *station, double *renew_at) {
    Source *source = &station->source;
    const FogNode *node = station->node;
    Scaling scaling = station->member.state.scaling;
    bool goes_by_rows = topology_replays_tables(station->topology);
    if (goes_by_rows || clock_seconds() >= source_row_due_at(source))
        source_take_row(source);
    source->is_new = false;
    double now = clock_seconds(), left = source_seconds_left(source, now);
    bool holds = node->when_missing == MISSING_HOLD && source->has_value;
    bool has_stand_in =
        node->when_missing == MISSING_MEAN && scaling.is_measured && !(goes_by_rows && left > 0);
    double reading = left > 0 || holds ? source->value : NAN;
    note_if_no_longer_constant(station, reading);
    column_encode(station->member.outputs, reading, node, scaling);
    *renew_at = fmin(has_stand_in && left > 0 ? now + left : INFINITY, source_row_due_at(source));
    size_t own = topology_index(station->topology, node);
    Random random = {station->mesh.round * MAX_FOG_NODES + own};
    return (Head){(uint64_t)(random_fraction(&random) * 0x1p53),
                  holds || has_stand_in ? INFINITY : (float)left, (uint32_t)own,
                  goes_by_rows ? source->rows_taken : 0};
}

/* It sends nothing more until its reading has been decided on, so none grows old in a queue. */
static bool run_sensor(Station *station, Error *error) {
    Mesh *mesh = &station->mesh;
    for (double renew_at = 0;;) {
        while (!mesh->is_broken && !station->source.is_new && clock_seconds() < renew_at)
            station_wait(station, renew_at);
        mesh->round++;
        if (!mesh_holds(mesh, error) || !send_outputs(station, sense(station, &renew_at), error))
            return false;
        remember_round(station);
        if (!mesh_receive_any(mesh, mesh->after.begin, ROUND_DONE, &(uint64_t){}, &(Span){}, error))
            return false;
    }
}

static bool take_arrival(Station *station, size_t peer, Arrival *arrival, Error *error) {
    Span message;
    if (!mesh_receive_any(&station->mesh, peer, ROUND_FORWARD, &arrival->round, &message, error))
        return false;
    if (message.size < sizeof(Head) || message.size - sizeof(Head) > sizeof arrival->outputs)
        return station_misfit(station, peer, error);
    arrival->head = *(const Head *)message.data;
    arrival->expires_at = clock_seconds() + fmaxf(arrival->head.seconds, 0);
    arrival->width = (message.size - sizeof(Head)) / sizeof(float);
    memcpy(arrival->outputs, (const Head *)message.data + 1, arrival->width * sizeof(float));
    return true;
}

/* False unless the arrivals make up one round. */
static bool find_round(uint64_t *round, Head *head, const Arrival *arrivals, size_t count,
                       bool are_sensors) {
    const Arrival *shortest = arrivals;
    uint64_t readings = 0, stamps = 0;
    for (const Arrival *arrival = arrivals; arrival < arrivals + count; arrival++) {
        if (arrival->round == 0 || arrival->head.row != arrivals->head.row ||
            (!are_sensors &&
             (arrival->round != arrivals->round || arrival->head.stamp != arrivals->head.stamp)))
            return false;
        readings += arrival->round;
        stamps += arrival->head.stamp;
        shortest = arrival->expires_at < shortest->expires_at ? arrival : shortest;
    }
    *round = are_sensors ? readings : arrivals->round;
    *head = (Head){are_sensors ? stamps : arrivals->head.stamp,
                   (float)(shortest->expires_at - clock_seconds()), shortest->head.sensor};
    return true;
}

static void act(Station *station, Head head) {
    const NodeState *state = &station->member.state;
    const Topology *topology = station->topology;
    double answer[MAX_CLASSES];
    column_decode(answer, station->member.outputs, station->node, state->scaling);
    ShortText reason = {""};
    text_append(reason.text, sizeof reason, "%s has no fresh reading",
                topology->nodes[head.sensor % topology->node_count].name);
    actuator_decide(&station->actuator, answer, station->mesh.round, state->tag, head.seconds,
                    reason.text);
    source_take_row(&station->source);
    station->due_at = fmin(station->due_at, actuator_serve(&station->actuator, clock_seconds()));
}

static bool run_round(Station *station, const Arrival *arrivals, Head head, Error *error) {
    Member *member = &station->member;
    Range before = station->mesh.before;
    size_t filled = 0;
    for (size_t i = 0; i < range_size(before); filled += arrivals[i++].width)
        if (filled + arrivals[i].width <= member->state.inputs)
            memcpy(member->neurons.inputs + filled, arrivals[i].outputs,
                   arrivals[i].width * sizeof(float));
    if (filled != member->state.inputs)
        return station_misfit(station, before.begin, error);
    if (!neurons_forward(&member->neurons, error) || !send_outputs(station, head, error))
        return false;
    if (station->node->role == FOG_ACTUATOR)
        act(station, head);
    remember_round(station);
    return true;
}

/* Confirmations pass from every actuator, through the first node of each hidden layer, to the
 * sensors that wait for one. `done` has the latest round that each node has confirmed. */
static bool pass_confirmation(Station *station, Arrival *arrivals, uint64_t *done, Error *error) {
    Mesh *mesh = &station->mesh;
    const Topology *topology = station->topology;
    const FogNode *node = station->node;
    Range after = mesh->after;
    if (node->role == FOG_HIDDEN &&
        topology_index(topology, node) != topology->layers[node->layer].nodes.begin)
        return true;
    if (node->layer + 2 < topology->layer_count)
        after.end = after.begin + 1;
    bool is_done = mesh->round > 0;
    for (size_t peer = after.begin; peer < after.end; peer++) {
        while (mesh_has_mail(mesh, peer))
            if (!mesh_receive_any(mesh, peer, ROUND_DONE, &done[peer], &(Span){}, error))
                return false;
        is_done &= done[peer] == mesh->round;
    }
    for (size_t i = 0; is_done && i < (node->layer == 1 ? range_size(mesh->before) : 1); i++) {
        size_t peer = mesh->before.begin + i;
        if (arrivals[i].confirmed_round == arrivals[i].used_round)
            continue;
        arrivals[i].confirmed_round = arrivals[i].used_round;
        if (!mesh_send(mesh, (Range){peer, peer + 1}, ROUND_DONE, nullptr, 0, error))
            return false;
    }
    return true;
}

static bool has_any_mail(const Mesh *mesh) {
    for (size_t peer = 0; peer < mesh->links.topology->node_count; peer++)
        if (mesh_has_mail(mesh, peer))
            return true;
    return false;
}

static bool run_neurons(Station *station, Error *error) {
    Mesh *mesh = &station->mesh;
    size_t count = range_size(mesh->before);
    Arrival *arrivals = POOL_NEW(&station->team.pool, Arrival, count, error);
    uint64_t done[MAX_FOG_NODES] = {};
    for (bool ok = arrivals != nullptr; ok;) {
        while (!mesh->is_broken && !has_any_mail(mesh))
            station_wait(station, INFINITY);
        ok = mesh_holds(mesh, error);
        for (size_t i = 0; i < count; i++)
            while (ok && mesh_has_mail(mesh, mesh->before.begin + i))
                ok = take_arrival(station, mesh->before.begin + i, &arrivals[i], error);
        uint64_t round;
        Head head;
        if (ok && find_round(&round, &head, arrivals, count, station->node->layer == 1) &&
            round > mesh->round) {
            mesh->round = round;
            for (size_t i = 0; i < count; i++)
                arrivals[i].used_round = arrivals[i].round;
            ok = run_round(station, arrivals, head, error);
        }
        ok = ok && pass_confirmation(station, arrivals, done, error);
    }
    return false;
}

bool station_run_live(Station *station, Error *error) {
    station->mesh.round = 0;
    station->mesh.version = station->member.state.tag;
    bool ok = team_start(&station->team, 1, error) &&
              (station->node->role == FOG_SENSOR ? run_sensor : run_neurons)(station, error);
    team_stop(&station->team);
    return ok;
}
