#include <math.h>

#include "base/clock.h"
#include "edge/roll_state.h"

/* Of an even share, for a device that sends although it was told to run locally. */
static const double UNINVITED_WEIGHT = 0.1;

static void log_device(const Roll *roll, const Client *client, const char *event) {
    log_frequent_event(roll->log, event,
                       json_pack("{ss, ss, ss}", "id", client->application.id, "name",
                                 client->credential.name, "owner", client->credential.owner));
}

static void count_siblings(Roll *roll, Client *client, bool joins) {
    Client *other;
    if (!*client->credential.name)
        return;
    LIST_FOREACH(other, &roll->clients, link) {
        if (!text_equal(other->credential.name, client->credential.name))
            continue;
        other->siblings = joins ? other->siblings + 1 : other->siblings - 1;
        client->siblings += joins;
    }
}

void roll_release(Roll *roll, Client *client) {
    if (--client->holders > 0 || client->is_enrolled)
        return;
    LIST_REMOVE(client, link);
    count_siblings(roll, client, false);
    free(client);
}

void roll_strike_off(Roll *roll, Client *client) {
    if (!client->is_enrolled)
        return;
    client->is_enrolled = client->has_grant = false;
    roll->device_count--;
    roll->has_changed = true;
    log_device(roll, client, "device_left");
}

static bool is_client(const Client *client, const Credential *credential, const char *id) {
    return text_equal(client->application.id, id) &&
           text_equal(client->credential.name, credential->name) &&
           text_equal(client->credential.owner, credential->owner);
}

/* The connections of one device or one credential share one place in the queue. */
static Client *find_or_add(Roll *roll, const Credential *credential, const char *id, Error *error) {
    Client *client;
    LIST_FOREACH(client, &roll->clients, link) {
        if ((*id || *credential->name) && is_client(client, credential, id))
            return client;
    }
    if (!(client = memory_aligned(sizeof *client, error)))
        return nullptr;
    *client = (Client){*credential};
    text_append(client->application.id, sizeof client->application.id, "%s", id);
    count_siblings(roll, client, true);
    LIST_INSERT_HEAD(&roll->clients, client, link);
    return client;
}

static bool has_room_for(const Roll *roll, const Credential *credential) {
    size_t count = 0;
    const Client *client;
    LIST_FOREACH(client, &roll->clients, link) {
        count += client->is_enrolled && *credential->name &&
                 text_equal(client->credential.name, credential->name);
    }
    return roll->device_count < MAX_DEVICES && count < MAX_DEVICES_PER_CREDENTIAL;
}

static Ruling hear(Roll *roll, Client *client, const Application *application) {
    client->last_heard = clock_seconds();
    client->application.measured_seconds = application->measured_seconds;
    client->application.requests = application->requests;
    if (application->has_menu && !client->is_enrolled && has_room_for(roll, &client->credential)) {
        client->is_enrolled = true;
        roll->device_count++;
        log_device(roll, client, "device_joined");
    }
    if (application->has_menu && client->is_enrolled) {
        client->application.menu = application->menu;
        Member *member = &client->application.menu.member;
        member->priority = fmin(member->priority, client->credential.priority);
        roll->has_changed = true;
    }
    bool is_bound = client->has_grant && client->is_bound;
    return (Ruling){
        client->is_enrolled, is_bound, client->plan,
        is_bound && isfinite(roll->link_rate) ? client->grant.link_share * roll->link_rate : 0};
}

bool roll_meet(Roll *roll, Client **client, const Credential *credential,
               const Application *application, Ruling *ruling, Error *error) {
    const char *id = application ? application->id : "";
    pthread_mutex_lock(&roll->lock);
    if (!*client || !is_client(*client, credential, id)) {
        if (*client)
            roll_release(roll, *client); /* a proxy may carry several devices on one connection */
        if ((*client = find_or_add(roll, credential, id, error)))
            (*client)->holders++;
    }
    if (*client)
        (*client)->credential = *credential;
    if (*client && application)
        *ruling = hear(roll, *client, application);
    pthread_mutex_unlock(&roll->lock);
    return *client != nullptr;
}

void roll_part(Roll *roll, Client *client) {
    if (!client)
        return;
    pthread_mutex_lock(&roll->lock);
    if (client->holders == 1)
        roll_strike_off(roll, client);
    roll_release(roll, client);
    pthread_mutex_unlock(&roll->lock);
}

/* An even share has the weight 1. A credential gains nothing by being many devices. */
Turn roll_turn(Roll *roll, Client *client) {
    pthread_mutex_lock(&roll->lock);
    double weight =
        client->has_grant && client->is_bound
            ? fmax(client->grant.compute_share * (double)roll->sharing_count, UNINVITED_WEIGHT)
        : *client->credential.name ? client->credential.priority
                                   : 1;
    weight /= (double)(client->siblings + 1);
    pthread_mutex_unlock(&roll->lock);
    return (Turn){.flow = &client->flow, .weight = weight};
}

void roll_note_work(Roll *roll, const Client *client, double seconds) {
    pthread_mutex_lock(&roll->lock);
    roll->other_seconds += client->is_enrolled ? 0 : seconds;
    roll->other_requests += !client->is_enrolled;
    pthread_mutex_unlock(&roll->lock);
}

static json_t *device_json(const Client *client) {
    const Application *application = &client->application;
    const Menu *menu = &application->menu;
    const Grant *grant = &client->grant;
    return json_pack("{ss, ss, ss, so, so, sf, sf, sf, sf, so, sf, sI}", "id", application->id,
                     "name", client->credential.name, "owner", client->credential.owner, "model",
                     json_text(menu->model.text), "cut", json_text(client->cut.text),
                     "compute_share", grant->compute_share, "link_share", grant->link_share,
                     "link_bits_per_second", 8 * menu->link_rate, "priority", menu->member.priority,
                     "predicted_ms", json_finite(1e3 * grant->seconds), "measured_ms",
                     1e3 * application->measured_seconds, "requests",
                     (json_int_t)application->requests);
}

json_t *roll_devices_json(Roll *roll, const char *owner) {
    json_t *devices = json_array();
    const Client *client;
    pthread_mutex_lock(&roll->lock);
    LIST_FOREACH(client, &roll->clients, link) {
        if (client->has_grant && (!owner || text_equal(client->credential.owner, owner)))
            json_array_insert_new(devices, 0, device_json(client));
    }
    pthread_mutex_unlock(&roll->lock);
    return devices;
}

size_t roll_device_count(Roll *roll) {
    pthread_mutex_lock(&roll->lock);
    size_t count = roll->device_count;
    pthread_mutex_unlock(&roll->lock);
    return count;
}

void roll_free(Roll *roll) {
    for (Client *client = LIST_FIRST(&roll->clients), *next; client; client = next) {
        next = LIST_NEXT(client, link);
        free(client);
    }
}
