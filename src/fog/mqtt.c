#include "fog/mqtt.h"

#include <math.h>
#include <mosquitto.h>
#include <stdlib.h>

#include "net/address.h"

enum { AT_LEAST_ONCE = 1, KEEP_ALIVE_SECONDS = 5, MAX_PASSWORD_BYTES = 4096, REFUSED_TOPIC = 0x80 };
static const double RETRY_SECONDS = 0.5, HOUSEKEEPING_SECONDS = 1, LOOKUP_SECONDS = 0.01;

static void on_connect(struct mosquitto *client, void *context, int refusal) {
    Mqtt *mqtt = context;
    const SourceSettings *source = &mqtt->node->source;
    if ((mqtt->refusal = refusal))
        return;
    if (mqtt->has_complained)
        note(mqtt->notes, "the broker is back");
    mqtt->is_connected = true;
    mqtt->has_complained = false;
    if (source->kind == SOURCE_MQTT)
        mosquitto_subscribe(client, NULL, source->topic, AT_LEAST_ONCE);
    mqtt->events.connected(mqtt->events.context);
}

static void on_subscribe(struct mosquitto *client, void *context, int id, int count,
                         const int *granted) {
    (void)client, (void)id;
    const Mqtt *mqtt = context;
    if (count > 0 && *granted >= REFUSED_TOPIC)
        note(mqtt->notes, "the broker does not let it read %s", mqtt->node->source.topic);
}

static void on_message(struct mosquitto *client, void *context,
                       const struct mosquitto_message *message) {
    (void)client;
    const Mqtt *mqtt = context;
    mqtt->events.message(mqtt->events.context,
                         (Span){message->payload, (size_t)message->payloadlen}, message->retain);
}

static void on_publish(struct mosquitto *client, void *context, int id) {
    (void)client;
    Mqtt *mqtt = context;
    if (id == mqtt->unconfirmed)
        mqtt->unconfirmed = 0;
}

static bool read_password(Mqtt *mqtt, const char *file, Error *error) {
    Path path;
    Buffer *password = &mqtt->password;
    if (!topology_path(&path, mqtt->topology, file, error) ||
        !file_read(path.text, MAX_PASSWORD_BYTES, password, error) ||
        !buffer_append(password, "", 1, error))
        return false;
    password->data[strcspn((char *)password->data, "\r\n")] = 0;
    return true;
}

bool mqtt_start(Mqtt *mqtt, const Topology *topology, const FogNode *node, MqttEvents events,
                Notes notes, Error *error) {
    *mqtt = (Mqtt){topology, node, events, notes};
    mosquitto_lib_init();
    const char *topic = node->source.topic, *password_file = topology->broker.password_file;
    if (node->source.kind == SOURCE_MQTT &&
        (!*topic || mosquitto_sub_topic_check(topic) != MOSQ_ERR_SUCCESS))
        return INVALID(error, "'%s' is not an MQTT topic", topic);
    return !password_file || read_password(mqtt, password_file, error);
}

static void hang_up(Mqtt *mqtt) {
    if (mqtt->is_connected)
        mosquitto_disconnect(mqtt->client);
    mosquitto_destroy(mqtt->client);
    mqtt->client = NULL;
    mqtt->is_connected = false;
    mqtt->due_at = 0;
}

void mqtt_stop(Mqtt *mqtt) {
    if (!mqtt->node)
        return;
    hang_up(mqtt);
    lookup_stop(&mqtt->lookup);
    buffer_free(&mqtt->password);
    mosquitto_lib_cleanup();
    mqtt->node = NULL;
}

void mqtt_set_will(Mqtt *mqtt, const char *will) {
    mqtt->will = will;
    if (mqtt->node)
        hang_up(mqtt);
}

static int connect_to(Mqtt *mqtt, const char *number) {
    const BrokerSettings *broker = &mqtt->topology->broker;
    ShortText id = {""}, host;
    text_append(id.text, sizeof id, "cleave-%s-%s", mqtt->topology->id, mqtt->node->name);
    struct mosquitto *client = mqtt->client = mosquitto_new(id.text, true, mqtt);
    if (!client)
        return MOSQ_ERR_NOMEM;
    mosquitto_connect_callback_set(client, on_connect);
    mosquitto_subscribe_callback_set(client, on_subscribe);
    mosquitto_message_callback_set(client, on_message);
    mosquitto_publish_callback_set(client, on_publish);
    mosquitto_int_option(client, MOSQ_OPT_TCP_NODELAY, 1);
    int code = mosquitto_username_pw_set(client, broker->username, (char *)mqtt->password.data);
    Path authority;
    if (!code && broker->ca_file)
        code = topology_path(&authority, mqtt->topology, broker->ca_file, &(Error){0})
                   ? mosquitto_tls_set(client, authority.text, NULL, NULL, NULL, NULL)
                   : MOSQ_ERR_INVAL;
    if (!code && mqtt->will)
        code = mosquitto_will_set(client, mqtt->node->action.topic, (int)strlen(mqtt->will),
                                  mqtt->will, AT_LEAST_ONCE, false);
    int port = (int)strtol(address_split(&host, broker->address), NULL, 10);
    /* The library checks a certificate against the host that it dials, so TLS needs the name. */
    return code ? code
                : mosquitto_connect_async(client, broker->ca_file ? host.text : number, port,
                                          KEEP_ALIVE_SECONDS);
}

/* The library would wait for the name server, and the safe state with it. */
static int dial(Mqtt *mqtt, double now) {
    struct addrinfo *found;
    if (!lookup_poll(&mqtt->lookup, mqtt->topology->broker.address, &found, &(Error){0}))
        return MOSQ_ERR_EAI;
    if (!found) {
        mqtt->due_at = now + LOOKUP_SECONDS;
        return 0;
    }
    /* A broker on a host with both kinds of address more often listens on IPv4. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    ShortText number;
    int code = getnameinfo(chosen->ai_addr, chosen->ai_addrlen, number.text, sizeof number.text,
                           NULL, 0, NI_NUMERICHOST);
    freeaddrinfo(found);
    return code ? MOSQ_ERR_EAI : connect_to(mqtt, number.text);
}

struct pollfd mqtt_waits_for(const Mqtt *mqtt) {
    if (!mqtt->client)
        return (struct pollfd){-1};
    return (struct pollfd){mosquitto_socket(mqtt->client),
                           POLLIN | (mosquitto_want_write(mqtt->client) ? POLLOUT : 0)};
}

static int exchange(Mqtt *mqtt, short events, bool is_due) {
    int code = events & ~POLLOUT ? mosquitto_loop_read(mqtt->client, 1) : 0;
    if (!code && (events & POLLOUT))
        code = mosquitto_loop_write(mqtt->client, 1);
    if (!code && is_due)
        code = mosquitto_loop_misc(mqtt->client);
    return code || mosquitto_socket(mqtt->client) >= 0 ? code : MOSQ_ERR_CONN_LOST;
}

double mqtt_serve(Mqtt *mqtt, short events, double now) {
    if (!mqtt->node)
        return INFINITY;
    bool is_due = now >= mqtt->due_at;
    if (is_due)
        mqtt->due_at = now + HOUSEKEEPING_SECONDS;
    int code = mqtt->client ? exchange(mqtt, events, is_due) : is_due ? dial(mqtt, now) : 0;
    if (code) {
        if (!mqtt->has_complained)
            note(mqtt->notes, "no broker at %s, and trying on: %s", mqtt->topology->broker.address,
                 mqtt->refusal ? mosquitto_connack_string(mqtt->refusal)
                               : mosquitto_strerror(code));
        mqtt->has_complained = true;
        mqtt->is_connected = false;
        hang_up(mqtt);
        mqtt->refusal = 0;
        mqtt->due_at = now + RETRY_SECONDS;
    }
    return mqtt->due_at;
}

bool mqtt_publish(Mqtt *mqtt, const char *payload) {
    return mqtt->is_connected &&
           mosquitto_publish(mqtt->client, &mqtt->unconfirmed, mqtt->node->action.topic,
                             (int)strlen(payload), payload, AT_LEAST_ONCE,
                             false) == MOSQ_ERR_SUCCESS;
}
