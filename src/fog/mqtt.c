#include "fog/mqtt.h"

#include <errno.h>
#include <math.h>
#include <mosquitto.h>
#include <stdlib.h>
#include <unistd.h>

#include "net/address.h"
#include "net/lookup.h"

enum { AT_LEAST_ONCE = 1, KEEP_ALIVE_SECONDS = 5, MAX_PASSWORD_BYTES = 4096, REFUSED_TOPIC = 0x80 };
static const double RETRY_SECONDS = 0.5, HOUSEKEEPING_SECONDS = 1, DIALLING_SECONDS = 0.01;

static void keep_first_fault(Mqtt *mqtt, const char *fault) {
    if (!*mqtt->fault.text)
        text_append(mqtt->fault.text, sizeof mqtt->fault, "%s", fault);
}

/* Only the log says why a certificate was refused. */
static void on_log(struct mosquitto *, void *context, int level, const char *line) {
    if (level == MOSQ_LOG_ERR)
        keep_first_fault(context, line);
}

static void on_connect(struct mosquitto *client, void *context, int refusal) {
    Mqtt *mqtt = context;
    const SourceSettings *source = &mqtt->node->source;
    if (refusal) {
        keep_first_fault(mqtt, mosquitto_connack_string(refusal));
        return;
    }
    if (mqtt->has_complained)
        note(mqtt->notes, "the broker is back");
    mqtt->is_connected = true;
    mqtt->has_complained = false;
    if (source->kind == SOURCE_MQTT)
        mosquitto_subscribe(client, nullptr, source->topic, AT_LEAST_ONCE);
    mqtt->events.connected(mqtt->events.context);
}

static void on_subscribe(struct mosquitto *, void *context, int, int count, const int *granted) {
    const Mqtt *mqtt = context;
    if (count > 0 && *granted >= REFUSED_TOPIC)
        note(mqtt->notes, "the broker does not let it read %s", mqtt->node->source.topic);
}

static void on_message(struct mosquitto *, void *context, const struct mosquitto_message *message) {
    const Mqtt *mqtt = context;
    mqtt->events.message(mqtt->events.context,
                         (Span){message->payload, (size_t)message->payloadlen}, message->retain);
}

static void on_publish(struct mosquitto *, void *context, int id) {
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

static bool find_authority(Mqtt *mqtt, Error *error) {
    return topology_path(&mqtt->authority, mqtt->topology, mqtt->topology->broker.ca_file, error) &&
           (access(mqtt->authority.text, R_OK) == 0 ||
            FAIL_ERRNO(error, "cannot read %s", mqtt->authority.text));
}

bool mqtt_start(Mqtt *mqtt, const Topology *topology, const FogNode *node, MqttEvents events,
                Notes notes, Error *error) {
    *mqtt = (Mqtt){topology, node, events, notes};
    mosquitto_lib_init();
    const char *topic = node->source.topic, *password_file = topology->broker.password_file;
    if (node->source.kind == SOURCE_MQTT &&
        (!*topic || mosquitto_sub_topic_check(topic) != MOSQ_ERR_SUCCESS))
        return INVALID(error, "'%s' is not an MQTT topic", topic);
    return (!password_file || read_password(mqtt, password_file, error)) &&
           (!topology->broker.ca_file || find_authority(mqtt, error));
}

static void hang_up(Mqtt *mqtt) {
    if (mqtt->is_connected)
        mosquitto_disconnect(mqtt->client);
    mosquitto_destroy(mqtt->client);
    mqtt->client = nullptr;
    mqtt->is_connected = false;
    mqtt->due_at = 0;
}

static void take_dialled_client(Mqtt *mqtt) {
    mqtt->client = mqtt->dial.client;
    mqtt->dial.client = nullptr;
}

void mqtt_stop(Mqtt *mqtt) {
    if (!mqtt->node)
        return;
    if (mqtt->dial.client && pthread_join(mqtt->dial.thread, nullptr) == 0)
        take_dialled_client(mqtt);
    hang_up(mqtt);
    buffer_free(&mqtt->password);
    mosquitto_lib_cleanup();
    mqtt->node = nullptr;
}

void mqtt_set_will(Mqtt *mqtt, const char *will) {
    mqtt->will = will;
    if (mqtt->node)
        hang_up(mqtt);
}

static int configure(struct mosquitto *client, const Mqtt *mqtt) {
    const BrokerSettings *broker = &mqtt->topology->broker;
    mosquitto_connect_callback_set(client, on_connect);
    mosquitto_subscribe_callback_set(client, on_subscribe);
    mosquitto_message_callback_set(client, on_message);
    mosquitto_publish_callback_set(client, on_publish);
    mosquitto_log_callback_set(client, on_log);
    mosquitto_int_option(client, MOSQ_OPT_TCP_NODELAY, 1);
    int code = mosquitto_username_pw_set(client, broker->username, (char *)mqtt->password.data);
    if (!code && broker->ca_file)
        code = mosquitto_tls_set(client, mqtt->authority.text, nullptr, nullptr, nullptr, nullptr);
    if (!code && mqtt->will)
        code = mosquitto_will_set(client, mqtt->node->action.topic, (int)strlen(mqtt->will),
                                  mqtt->will, AT_LEAST_ONCE, false);
    return code;
}

/* The library checks a certificate against the host that it dials, so it needs the name. It tries
 * only the first address of the kind that it is bound to. */
static void *dial_broker(void *context) {
    Mqtt *mqtt = context;
    MqttDial *dial = &mqtt->dial;
    ShortText host;
    const char *port = address_split(&host, mqtt->topology->broker.address);
    struct addrinfo *found;
    dial->code = MOSQ_ERR_EAI;
    if (getaddrinfo(host.text, nullptr, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) !=
        0)
        return nullptr;
    const char *own = lookup_choose(found)->ai_family == AF_INET ? "0.0.0.0" : "::";
    freeaddrinfo(found);
    dial->code = mosquitto_connect_bind_async(
        dial->client, host.text, (int)strtol(port, nullptr, 10), KEEP_ALIVE_SECONDS, own);
    dial->system_code = errno;
    return nullptr;
}

static int start_dialling(Mqtt *mqtt) {
    MqttDial *dial = &mqtt->dial;
    ShortText id = {""};
    text_append(id.text, sizeof id, "cleave-%s-%s", mqtt->topology->id, mqtt->node->name);
    *mqtt->fault.text = 0;
    *dial = (MqttDial){.client = mosquitto_new(id.text, true, mqtt), .will = mqtt->will};
    int code = dial->client ? configure(dial->client, mqtt) : MOSQ_ERR_NOMEM;
    if (!code && pthread_create(&dial->thread, nullptr, dial_broker, mqtt) == 0)
        return 0;
    mosquitto_destroy(dial->client);
    dial->client = nullptr;
    return code ? code : MOSQ_ERR_NOMEM;
}

static int dial(Mqtt *mqtt, double now) {
    bool is_over = mqtt->dial.client && pthread_tryjoin_np(mqtt->dial.thread, nullptr) == 0;
    if (!is_over) {
        mqtt->due_at = now + DIALLING_SECONDS;
        return mqtt->dial.client ? 0 : start_dialling(mqtt);
    }
    take_dialled_client(mqtt);
    if (mqtt->dial.will != mqtt->will)
        hang_up(mqtt);
    errno = mqtt->dial.system_code;
    return mqtt->dial.code;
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
    /* During a TLS handshake the library takes a dead socket for a slow one. */
    if (!code && (events & (POLLHUP | POLLERR)))
        return MOSQ_ERR_CONN_LOST;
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
        keep_first_fault(mqtt, mosquitto_strerror(code));
        if (!mqtt->has_complained)
            note(mqtt->notes, "no broker at %s, and trying on: %s", mqtt->topology->broker.address,
                 mqtt->fault.text);
        mqtt->has_complained = true;
        mqtt->is_connected = false;
        hang_up(mqtt);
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
