/* A node's life: opening what it needs, waiting for events, and starting over after a break. */
#include "fog/station_state.h"

#include "base/clock.h"
#include "fog/document.h"
#include "fog/reading.h"

/* A switch of weights takes less, and so does not disturb the device. */
static const double GRACE_SECONDS = 0.5;
static const double SYNC_SECONDS = 10, RETRY_SECONDS = 1;

static bool is_cloud(const Station *station, size_t peer) {
    return peer == station->topology->node_count;
}

static void on_link(void *context, size_t peer, bool is_up) {
    Station *station = context;
    if (is_cloud(station, peer))
        uplink_restart(&station->uplink);
    if (!mesh_is_neighbour(&station->mesh, peer))
        return;
    mesh_break(&station->mesh);
    if (is_up)
        return;
    ShortText reason = {""};
    text_append(reason.text, sizeof reason, "%s is lost", station->topology->nodes[peer].name);
    if (station->actuator.node)
        actuator_doubt(&station->actuator, 0, reason.text);
    if (!station->settings.stays_idle)
        note(station->settings.notes, "%s: %s", reason.text,
             station->mesh.links.links[peer].fault.text);
    station->due_at = 0;
}

static void on_round_frame(void *context, size_t peer, Span frame) {
    mesh_take_frame(&((Station *)context)->mesh, peer, frame);
}

static void take_offer(Station *station, const json_t *json) {
    NodeState offer;
    Error error;
    if (!state_from_json(&offer, json, station->topology, station->node, &error)) {
        note(station->settings.notes, "refusing the cloud's weights: %s", error.message);
        return;
    }
    state_free(&station->offer);
    station->offer = offer;
    mesh_break(&station->mesh);
}

static void on_message(void *context, size_t peer, json_t *message) {
    Station *station = context;
    Links *links = &station->mesh.links;
    if (links_is_operator(links, peer))
        links_tell(links, peer, station_answer_operator(station, message));
    else if (is_cloud(station, peer) && text_equal(json_word(message, "type"), "weights"))
        take_offer(station, json_object_get(message, "state"));
    else if (is_cloud(station, peer))
        uplink_take_receipt(&station->uplink, message);
}

static void on_broker(void *context) {
    Station *station = context;
    if (station->node->action.kind == ACTION_MQTT)
        actuator_repeat(&station->actuator);
}

static void on_payload(void *context, Span payload, bool is_retained) {
    source_take_message(&((Station *)context)->source, payload, is_retained);
}

/* Writes seldom, to spare a memory card. Returns when it next will. */
static double write_what_is_due(Station *station, double now) {
    Error error;
    bool ok = true;
    Journal *journal = &station->journal;
    if (journal->is_open && !journal->is_synced && now >= station->sync_at) {
        station->sync_at = now + SYNC_SECONDS;
        ok = journal_sync(journal, &error);
    }
    if (station->saved_rounds != station->live_rounds && now >= station->save_at) {
        station->save_at = now + fmax(station->topology->checkpoint_seconds, 1);
        station->saved_rounds = station->live_rounds;
        ok = home_write(&station->home, "last.json", station_last_round(station), &error) && ok;
    }
    if (station->actuator.is_releasing && effector_has_delivered(&station->actuator.effector)) {
        station->actuator.is_releasing = false;
        ok = home_set_released(&station->home, &error) && ok;
    }
    if (!ok)
        note(station->settings.notes, "%s", error.message);
    return fmin(journal->is_open && !journal->is_synced ? station->sync_at : INFINITY,
                station->saved_rounds != station->live_rounds ? station->save_at : INFINITY);
}

static void attend(Station *station, short broker_events) {
    double now = clock_seconds();
    station->is_settled &= !station->mesh.is_broken;
    station->due_at = mqtt_serve(&station->mqtt, broker_events, now);
    if (station->actuator.node && station->mesh.is_broken)
        actuator_doubt(&station->actuator, GRACE_SECONDS, "a node is lost");
    if (station->actuator.node)
        station->due_at = fmin(station->due_at, actuator_serve(&station->actuator, now));
    if (station->topology->is_centralised) {
        UplinkReport report = {station->is_settled, station->agreed_weights,
                               shelf_holding(&station->weights)};
        station->due_at = fmin(station->due_at, uplink_serve(&station->uplink, report, now));
    }
    station->due_at = fmin(station->due_at, write_what_is_due(station, now));
}

void station_wait(void *context, double until) {
    Station *station = context;
    enum { STOP, INPUT, BROKER };
    struct pollfd others[] = {[STOP] = {station->settings.stop, POLLIN},
                              [INPUT] = source_waits_for(&station->source),
                              [BROKER] = mqtt_waits_for(&station->mqtt)};
    links_wait(&station->mesh.links, fmin(until, station->due_at), others, COUNT_OF(others));
    if (others[STOP].revents)
        station->mesh.is_stopping = station->mesh.is_broken = true;
    if (others[INPUT].revents)
        source_read_input(&station->source);
    attend(station, others[BROKER].revents);
}

/* What all nodes find wrong stays so until one of them changes. Anything else is tried again. */
static void endure(Station *station, const Error *error) {
    Mesh *mesh = &station->mesh;
    station->phase = "stuck";
    snprintf(station->problem.text, sizeof station->problem.text, "%s", error->message);
    if (!station->settings.stays_idle &&
        !text_equal(station->problem.text, station->noted_problem.text))
        note(station->settings.notes, "%s", error->message);
    station->noted_problem = station->problem;
    if (station->actuator.node)
        actuator_doubt(&station->actuator, 0, station->problem.text);
    station->due_at = 0;
    station->will_retry = error->status != CLEAVE_ERROR_INVALID;
    double until = station->will_retry ? clock_seconds() + RETRY_SECONDS : INFINITY;
    while (!mesh->is_broken && clock_seconds() < until)
        station_wait(station, until);
    if (!mesh->is_broken)
        mesh_break(mesh);
}

static void work_until_stopped(Station *station) {
    for (station->phase = "waiting"; mesh_join(&station->mesh); station->phase = "waiting") {
        Error error;
        if (!station_work(station, &error) && error.status != CLEAVE_ERROR_DROPPED)
            endure(station, &error);
        *station->problem.text = 0;
        station->will_retry = false;
    }
}

static bool open_devices(Station *station, Error *error) {
    const StationSettings *settings = &station->settings;
    const FogNode *node = station->node;
    const Topology *topology = station->topology;
    if (node->role == FOG_HIDDEN)
        return true;
    bool records = topology->records || topology->is_centralised;
    if ((records || settings->task == TASK_TRAIN_ON_RECORDS) &&
        !journal_open(&station->journal, &station->home, error))
        return false;
    station->records_end = station->journal.end;
    if (settings->stays_idle)
        return true;
    bool uses_mqtt = node->source.kind == SOURCE_MQTT || node->action.kind == ACTION_MQTT;
    if (!source_open(&station->source, &station->home, records ? &station->journal : nullptr,
                     settings->notes, error) ||
        (uses_mqtt &&
         !mqtt_start(&station->mqtt, topology, node, (MqttEvents){on_broker, on_payload, station},
                     settings->notes, error)))
        return false;
    if (node->role == FOG_ACTUATOR)
        actuator_start(&station->actuator, node, &station->mqtt, home_is_armed(&station->home),
                       settings->notes, settings->announce, settings->context);
    if (node->role == FOG_ACTUATOR && !station->actuator.is_armed &&
        home_owes_safe_command(&station->home))
        actuator_release(&station->actuator);
    return true;
}

static bool open_station(Station *station, Error *error) {
    const StationSettings *settings = &station->settings;
    const Topology *topology = station->topology;
    const FogNode *node = station->node;
    Links *links = &station->mesh.links;
    if (!home_open(&station->home, topology, node, error) || !open_devices(station, error) ||
        (settings->table && node->role != FOG_HIDDEN &&
         !readings_load(&station->table, settings->table, topology, node, error)) ||
        !links_open(links, topology, node,
                    (LinkEvents){on_link, on_round_frame, on_message, station}, error) ||
        !mesh_open(&station->mesh, node, error) ||
        !(station->widths = POOL_NEW(&links->pool, size_t, topology->node_count, error)))
        return false;
    shelf_open(&station->weights, &station->home, WEIGHTS_SHELF, settings->notes);
    shelf_open(&station->checkpoints, &station->home, CHECKPOINT_SHELF, settings->notes);
    return !topology->is_centralised ||
           uplink_start(&station->uplink, links, &station->journal,
                        settings->task == TASK_TRAIN ? station->table : (Buffer){}, settings->notes,
                        error);
}

static void close_station(Station *station) {
    station->sync_at = station->save_at = 0;
    write_what_is_due(station, clock_seconds());
    mqtt_stop(&station->mqtt);
    mesh_close(&station->mesh);
    source_close(&station->source);
    journal_close(&station->journal);
    shelf_free(&station->weights);
    shelf_free(&station->checkpoints);
    state_free(&station->offer);
    state_free(&station->member.state);
    json_decref(station->result);
    buffer_free(&station->table);
    home_close(&station->home);
}

bool station_run(const StationSettings *settings, Error *error) {
    Station station = {*settings, settings->topology, settings->node,
                       .mesh = {.wait = station_wait, .context = &station},
                       .member = {settings->node}};
    station.team = (Team){settings->topology, &station.member, 1, &MESH_EXCHANGE, &station};
    station.save_at = clock_seconds() + settings->topology->checkpoint_seconds;
    bool ok = open_station(&station, error);
    if (ok)
        work_until_stopped(&station);
    if (station.actuator.node)
        ok = actuator_stop(&station.actuator, ok ? error : &(Error){}) && ok;
    close_station(&station);
    return ok;
}
