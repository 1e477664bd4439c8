/* cleave fog status, cleave fog arm and cleave fog disarm */
#include <errno.h>

#include "base/clock.h"
#include "cli/fog.h"
#include "fog/document.h"
#include "net/address.h"

static const double POLL_SECONDS = 0.02;

static void print_reading(const FogNode *node, const json_t *reading) {
    const json_t *value = json_object_get(reading, "value");
    size_t class = (size_t)json_amount(reading, "value", MAX_CLASSES);
    if (!json_is_number(value)) {
        printf(", no reading");
        return;
    }
    if (class < node->classes.count)
        printf(", %s", printable(node->classes.items[class]).text);
    else
        printf(", %g", json_number_value(value));
    printf(" (%.0f s old%s)", json_amount(reading, "age_seconds", INFINITY),
           json_flag(reading, "stale") ? ", STALE" : "");
}

static void print_decision(const json_t *decision) {
    bool is_armed = json_flag(decision, "armed");
    printf(", %s %s", is_armed ? "armed, commands" : "watching, would command",
           printable(json_word(decision, is_armed ? "command" : "would")).text);
    if (json_flag(decision, "safe"))
        printf(" (safe state: %s)", printable(json_word(decision, "reason")).text);
    if (json_object_get(decision, "fault"))
        printf(", NOT DELIVERED: %s", printable(json_word(decision, "fault")).text);
}

static void print_node(const FogNode *node, const json_t *reply) {
    const char *phase = json_word(reply, "phase"), *name;
    printf("%s", printable(phase).text);
    if (text_equal(phase, "training"))
        printf(", epoch %zu", (size_t)json_whole(json_object_get(reply, "progress"), "epoch") + 1);
    if (node->role == FOG_HIDDEN)
        printf(", holds %zu", (size_t)json_whole(reply, "neurons"));
    if (json_object_get(reply, "reading"))
        print_reading(node, json_object_get(reply, "reading"));
    if (json_object_get(reply, "decision"))
        print_decision(json_object_get(reply, "decision"));
    if (json_whole(reply, "unsent"))
        printf(", %zu readings for the cloud", (size_t)json_whole(reply, "unsent"));
    if (json_object_get(reply, "problem"))
        printf(": %s", printable(json_word(reply, "problem")).text);
    json_t *fault;
    json_object_foreach(json_object_get(reply, "lost"), name, fault)
        printf(", no link to %s", printable(name).text);
}

static void print_cloud(const json_t *reply) {
    if (json_object_get(reply, "error"))
        printf("%s", printable(json_word(reply, "error")).text);
    else if (json_whole(reply, "version"))
        printf("%s version %zu", json_flag(reply, "switched") ? "switched to" : "handing out",
               (size_t)json_whole(reply, "version"));
    else
        printf("no version yet");
    const json_t *versions = json_object_get(reply, "versions");
    for (size_t i = 0; i < json_array_size(versions); i++)
        printf("\n      version %zu: validation loss %.4g", i + 1,
               json_amount(json_array_get(versions, i), "kept_loss", INFINITY));
}

static void draw_peer(const Console *console, size_t peer, bool is_last) {
    const Topology *topology = console->links.topology;
    const FogNode *node = &topology->nodes[peer];
    const json_t *reply = console->replies[peer];
    printf("  %s %-22s %-21s ", is_last ? "`-" : "|-", node->name, printable(node->address).text);
    if (!reply)
        printf("MISSING: %s", console_fault(console, peer));
    else if (peer == topology->node_count)
        print_cloud(reply);
    else
        print_node(node, reply);
    putchar('\n');
}

static void draw(const Console *console, bool shows_cloud) {
    const Topology *topology = console->links.topology;
    for (size_t l = 0; l < topology->layer_count; l++) {
        const FogLayer *layer = &topology->layers[l];
        if (l == 0 || l + 1 == topology->layer_count)
            puts(l ? "      v\nactuators" : "sensors");
        else
            printf("      v\nhidden layer %zu: %zu neurons, %s\n", l, layer->width,
                   SQUASH_NAMES[topology->squash]);
        for (size_t n = layer->nodes.begin; n < layer->nodes.end; n++)
            draw_peer(console, n, n + 1 == layer->nodes.end);
    }
    if (shows_cloud) {
        puts("cloud");
        draw_peer(console, topology->node_count, true);
    }
}

/* The network runs without its cloud, so only a missing node is a failure. */
static bool report(const Console *console, const Options *options, Error *error) {
    const Topology *topology = console->links.topology;
    json_t *nodes = json_object(), *missing = json_array();
    json_t *cloud = console->replies[topology->node_count];
    error_set(error, CLEAVE_ERROR_NETWORK, "missing:");
    for (size_t n = 0; n < topology->node_count; n++) {
        const char *name = topology->nodes[n].name;
        if (json_object_set(nodes, name, console->replies[n]) == 0)
            continue;
        json_array_append_new(missing, json_string(name));
        text_append(error->message, sizeof error->message, " %s", name);
    }
    bool is_whole = json_array_size(missing) == 0;
    json_t *all = json_pack("{s:o, s:o, s:O?}", "missing", missing, "nodes", nodes, "cloud", cloud);
    if (option_text(options, FLAG_JSON))
        return print_json(all, error) && is_whole;
    json_decref(all);
    draw(console, topology->is_centralised || cloud);
    return is_whole;
}

static bool show_status(const Topology *topology, Options *options, Error *error) {
    Console console = {};
    bool ok = console_open(&console, topology, error) &&
              console_ask(&console, (Range){0, topology->node_count + 1},
                          json_pack("{s:s}", "type", "status"), topology->timeout, error) &&
              report(&console, options, error);
    console_close(&console);
    return ok;
}

static bool run_status(Options *options, Error *error) {
    return with_topology(show_status, HOSTS_AS_WRITTEN, options, error);
}

const Command command_fog_status = {
    "fog status",
    "DIR ",
    "draw the running network",
    "Asks each node and the cloud how they are. It names any node that is missing, and then exits\n"
    "with 1.",
    1,
    1,
    TAKES(FLAG_JSON),
    run_status,
    LISTED(FLAG_HOSTS)};

/* Only for a node of this machine that is certainly not running. */
static bool arm_stopped(const Console *console, const FogNode *node, bool is_armed, Error *error) {
    const Topology *topology = console->links.topology;
    const char *fault = console_fault(console, topology_index(topology, node));
    if (!address_is_loopback(node->address) || !strstr(fault, strerror(ECONNREFUSED)))
        return FAIL(error, CLEAVE_ERROR_NETWORK, "%s is unchanged: %s", node->name, fault);
    Home home;
    bool ok = home_open(&home, topology, node, error) && home_set_armed(&home, is_armed, error);
    if (ok && !is_armed && home_owes_safe_command(&home))
        print_note("%s is not running, and sends its safe command when it next starts", node->name);
    home_close(&home);
    return ok;
}

/* Whoever disarms a device is about to trust that it is off. */
static bool await_delivery(Console *console, const FogNode *node, Error *error) {
    const Topology *topology = console->links.topology;
    size_t index = topology_index(topology, node);
    for (double until = clock_seconds() + topology->timeout;;) {
        const json_t *reply = console->replies[index],
                     *decision = json_object_get(reply, "decision");
        if (reply && (!decision || json_flag(decision, "delivered")))
            return true;
        const char *fault = reply ? json_word(decision, "fault") : console_fault(console, index);
        if (*fault || clock_seconds() >= until)
            return FAIL(error, CLEAVE_ERROR_NETWORK,
                        "%s only watches, but its safe command is not delivered yet: %s",
                        node->name, *fault ? fault : "there is no confirmation");
        sleep_seconds(POLL_SECONDS);
        if (!console_ask(console, (Range){index, index + 1}, json_pack("{s:s}", "type", "status"),
                         topology->timeout, error))
            return false;
    }
}

static bool arm_one(Console *console, const FogNode *node, bool is_armed, Error *error) {
    const json_t *reply = console->replies[topology_index(console->links.topology, node)];
    if (json_object_get(reply, "error"))
        return INVALID(error, "%s", json_word(reply, "error"));
    if (!reply && !arm_stopped(console, node, is_armed, error))
        return false;
    bool is_running = reply != nullptr;
    if (is_running && !is_armed && !await_delivery(console, node, error))
        return false;
    printf("%s %s%s\n", node->name, is_armed ? "is armed" : "only watches",
           is_running ? "" : ", from its next start");
    return true;
}

/* One that fails does not keep the others from being disarmed. */
static bool set_armed(const Topology *topology, const Options *options, bool is_armed,
                      Error *error) {
    const char *name = option_text(options, FLAG_NAME);
    const FogNode *named = name ? topology_find(topology, name, error) : nullptr;
    if (name && (!named || named->role != FOG_ACTUATOR))
        return named && USAGE(error, "%s is not an actuator", name);
    size_t index = named ? topology_index(topology, named) : 0;
    Range chosen = named ? (Range){index, index + 1} : topology_actuators(topology);
    Console console = {};
    bool was_asked =
        console_open(&console, topology, error) &&
        console_ask(&console, chosen, json_pack("{s:s, s:b}", "type", "arm", "armed", is_armed),
                    topology->timeout, error);
    bool ok = was_asked;
    for (size_t n = chosen.begin; was_asked && n < chosen.end; n++) {
        Error fault;
        if (arm_one(&console, &topology->nodes[n], is_armed, &fault))
            continue;
        if (!ok)
            print_note("%s", error->message);
        *error = fault;
        ok = false;
    }
    console_close(&console);
    return ok;
}

static bool arm(const Topology *topology, Options *options, Error *error) {
    return set_armed(topology, options, true, error);
}

static bool disarm(const Topology *topology, Options *options, Error *error) {
    return set_armed(topology, options, false, error);
}

static bool run_arm(Options *options, Error *error) {
    return with_topology(arm, HOSTS_AS_WRITTEN, options, error);
}

static bool run_disarm(Options *options, Error *error) {
    return with_topology(disarm, HOSTS_AS_WRITTEN, options, error);
}

const Command command_fog_arm = {
    "fog arm",
    "DIR ",
    "let actuators act",
    "Arms every actuator, or the one that is named. It stays armed over restarts.",
    1,
    1,
    0,
    run_arm,
    LISTED(FLAG_NAME, FLAG_HOSTS)};

const Command command_fog_disarm = {
    "fog disarm",
    "DIR ",
    "let actuators only watch",
    "Each actuator, or the one that is named, commands its safe state and then only watches.",
    1,
    1,
    0,
    run_disarm,
    LISTED(FLAG_NAME, FLAG_HOSTS)};
