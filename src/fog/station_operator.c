/* What a node tells and does for the operator's commands. */
#include "fog/station_state.h"

#include "base/clock.h"
#include "fog/document.h"

json_t *station_last_round(const Station *station) {
    const Source *source = &station->source;
    const FogNode *node = station->node;
    json_t *inputs = floats_to_json(station->last_inputs, topology_inputs(station->topology, node));
    if (node->role == FOG_SENSOR && source->has_value)
        json_array_append_new(inputs, json_real(source->value));
    return json_pack("{s:i, s:s, s:I, s:o, s:o}", "format", STATE_FORMAT, "node", node->name,
                     "weights", (json_int_t)station->agreed_weights, "inputs", inputs, "outputs",
                     floats_to_json(station->last_outputs, station->last_output_count));
}

static json_t *lost_neighbours(const Station *station) {
    json_t *lost = json_object();
    for (size_t peer = 0; peer < station->topology->node_count; peer++) {
        const Link *link = &station->mesh.links.links[peer];
        if (mesh_is_neighbour(&station->mesh, peer) && !link->is_up)
            json_object_set_new(
                lost, station->topology->nodes[peer].name,
                json_text(*link->fault.text ? link->fault.text : "it has not called"));
    }
    return lost;
}

static json_t *describe_reading(const Source *source) {
    double now = clock_seconds();
    return json_pack("{s:o, s:o, s:b}", "value",
                     json_finite(source->has_value ? source->value : NAN), "age_seconds",
                     json_finite(source->has_value ? now - source->read_at : NAN), "stale",
                     source_seconds_left(source, now) == 0);
}

static json_t *describe_decision(const Actuator *actuator) {
    json_t *json = actuator_describe(actuator);
    const char *fault = effector_fault(&actuator->effector);
    json_object_set_new(json, "delivered",
                        json_boolean(effector_has_delivered(&actuator->effector)));
    if (fault)
        json_object_set_new(json, "fault", json_text(fault));
    return json;
}

static json_t *cloud_fault(const Station *station) {
    const Link *link = &station->mesh.links.links[station->topology->node_count];
    return link->is_dialled && !link->is_up && *link->fault.text ? json_text(link->fault.text)
                                                                 : nullptr;
}

static json_t *describe(const Station *station) {
    const NodeState *state = &station->member.state;
    const Progress *progress = &state->progress;
    bool senses = station->node->role == FOG_SENSOR && station->source.node;
    return json_pack("{s:s, s:o*, s:o, s:I, s:I, s:I, s:I, s:{s:I, s:I, s:I, s:f}, s:O*, s:o*, "
                     "s:o*, s:I, s:b, s:o*}",
                     "phase", station->phase, "problem",
                     *station->problem.text ? json_text(station->problem.text) : nullptr, "lost",
                     lost_neighbours(station), "weights", (json_int_t)station->agreed_weights,
                     "version", (json_int_t)state->version, "neurons",
                     (json_int_t)(state->neurons ? state->neurons : station->node->neurons),
                     "rounds", (json_int_t)station->live_rounds, "progress", "epoch",
                     (json_int_t)progress->epoch, "steps", (json_int_t)progress->steps,
                     "kept_epoch", (json_int_t)progress->candidates->epoch, "kept_loss",
                     progress->candidates->loss, "result", station->result, "reading",
                     senses ? describe_reading(&station->source) : nullptr, "decision",
                     station->actuator.node ? describe_decision(&station->actuator) : nullptr,
                     "unsent", (json_int_t)uplink_unsent(&station->uplink), "will_retry",
                     station->will_retry, "cloud_fault", cloud_fault(station));
}

static json_t *list_weights(const Station *station) {
    json_t *states = json_array();
    Holding holding = shelf_holding(&station->weights);
    for (size_t slot = 0; slot < SHELF_SLOTS && holding.tags[slot]; slot++)
        json_array_append_new(states,
                              state_to_json(shelf_find(&station->weights, holding.tags[slot]),
                                            station->topology, station->node));
    return json_pack("{s:o}", "states", states);
}

json_t *station_answer_operator(Station *station, const json_t *request) {
    const char *type = json_word(request, "type");
    if (text_equal(type, "weights"))
        return list_weights(station);
    if (text_equal(type, "arm")) {
        bool is_armed = json_is_true(json_object_get(request, "armed"));
        Error error;
        /* A disk that fails must not keep a device armed. */
        bool ok = home_set_armed(&station->home, is_armed, &error);
        if (station->actuator.node && (ok || !is_armed))
            actuator_arm(&station->actuator, is_armed);
        if (!ok)
            return json_pack("{s:o}", "error", json_text(error.message));
    }
    return describe(station);
}
