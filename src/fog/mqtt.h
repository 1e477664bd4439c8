/* A node's connection to the MQTT broker, which it renews by itself. Each connection starts clean,
 * so that nothing that was queued for an old one is sent late. */
#pragma once

#include <poll.h>
#include <pthread.h>

#include "fog/shelf.h"

typedef struct {
    void (*connected)(void *context);
    void (*message)(void *context, Span payload, bool is_retained);
    void *context;
} MqttEvents;

/* The library waits for the name server, so a thread dials. Until it is joined, the client is its
 * alone. */
typedef struct {
    pthread_t thread;
    struct mosquitto *client; /* Null if there is no thread */
    const char *will;
    int code, system_code;
} MqttDial;

/* Zeroed, it does nothing. It must not move once it is started. */
typedef struct {
    const Topology *topology;
    const FogNode *node;
    MqttEvents events;
    Notes notes;
    Buffer password;
    const char *will;
    Path authority;
    MqttDial dial;
    struct mosquitto *client;
    bool is_connected, has_complained;
    ShortText fault; /* what the broker or TLS said was wrong */
    int unconfirmed; /* the id of the last message, until the broker has it; or 0 */
    double due_at;
} Mqtt;

/* It subscribes to the node's source, if that is a topic. */
bool mqtt_start(Mqtt *mqtt, const Topology *topology, const FogNode *node, MqttEvents events,
                Notes notes, Error *error);
void mqtt_stop(Mqtt *mqtt);

/* What the broker publishes on the action's topic if this process dies; null for nothing. */
void mqtt_set_will(Mqtt *mqtt, const char *will);

struct pollfd mqtt_waits_for(const Mqtt *mqtt);

/* Returns when to call it again, if the socket stays quiet. */
double mqtt_serve(Mqtt *mqtt, short events, double now);

/* On the action's topic, and never retained. False while there is no connection. */
bool mqtt_publish(Mqtt *mqtt, const char *payload);
