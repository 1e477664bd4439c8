/* Runs the allocator on a copy of the roll, so that requests need not wait for it. */
#include <math.h>

#include "base/clock.h"
#include "base/sizes.h"
#include "edge/roll_state.h"

static const double LEAST_PAUSE = 0.1, WEIGHING_SECONDS = 2, LEAST_OTHER_LOAD = 0.05;

/* It takes at most a fiftieth of a core. */
enum { PAUSE_FACTOR = 50, SILENT_SECONDS = 5 };

typedef struct {
    Pool pool;
    Client **clients;
    Menu *menus;
    Member *members;
    Grant *grants;
    size_t device_count, member_count;
    bool binds;
} Sitting;

static bool is_silent(const Client *client, double now) {
    const Application *application = &client->application;
    return now - client->last_heard >
           SILENT_SECONDS +
               3 * fmax(application->menu.member.interval_seconds, application->measured_seconds);
}

static void forget_silent_devices(Roll *roll, double now) {
    for (Client *client = LIST_FIRST(&roll->clients), *next; client; client = next) {
        next = LIST_NEXT(client, link);
        if (client->is_enrolled && is_silent(client, now)) {
            client->holders++;
            roll_strike_off(roll, client);
            roll_release(roll, client);
        }
    }
}

static double load_of(const Member *member) {
    return member->offer_count ? member->offers[0].edge_seconds / member->interval_seconds : 0;
}

static void weigh_others(Roll *roll, double now) {
    double seconds = now - roll->weighed_at, load = roll->other_seconds / seconds;

    if (fabs(load - load_of(&roll->others)) > LEAST_OTHER_LOAD ||
        (load == 0 && roll->others.offer_count)) {
        roll->others =
            load < LEAST_OTHER_LOAD
                ? (Member){}
                : (Member){{{.edge_seconds = roll->other_seconds / roll->other_requests}},
                           1,
                           seconds / roll->other_requests,
                           1};
        roll->has_changed = true;
    }
    roll->other_seconds = roll->other_requests = 0;
    roll->weighed_at = now;
}

static size_t find_plan(const Menu *menu, uint32_t plan) {
    for (size_t i = 0; i < menu->member.offer_count; i++)
        if (menu->plans[i] == plan)
            return i;
    return SIZE_MAX;
}

/* A device that has the server to itself knows best. It is then only asked what it does. */
static bool convene(Sitting *sitting, Roll *roll) {
    Error ignored;
    size_t room = roll->device_count + 1;
    sitting->clients = POOL_NEW(&sitting->pool, Client *, room, &ignored);
    sitting->menus = POOL_NEW(&sitting->pool, Menu, room, &ignored);
    sitting->members = POOL_NEW(&sitting->pool, Member, room, &ignored);
    sitting->grants = POOL_NEW(&sitting->pool, Grant, room, &ignored);
    if (!sitting->clients || !sitting->menus || !sitting->members || !sitting->grants)
        return false;
    sitting->member_count = roll->device_count + roll->others.offer_count;
    sitting->binds = roll->allocation != CLEAVE_NO_ALLOCATION && sitting->member_count > 1;
    Client *client;
    LIST_FOREACH(client, &roll->clients, link) {
        if (!client->is_enrolled)
            continue;
        size_t i = sitting->device_count++;
        const Menu *menu = &client->application.menu;
        client->holders++;
        sitting->clients[i] = client;
        sitting->menus[i] = *menu;
        sitting->members[i] = menu->member;
        sitting->members[i].offer_count = sitting->binds ? menu->member.offer_count : 1;
        sitting->grants[i].offer = !sitting->binds ? 0
                                   : client->has_grant && client->is_bound
                                       ? find_plan(menu, client->plan)
                                       : SIZE_MAX;
    }
    sitting->members[sitting->device_count] = roll->others;
    return true;
}

static void hand_out(const Sitting *sitting, Roll *roll, bool has_grants) {
    roll->sharing_count = 0;
    for (size_t i = 0; i < sitting->member_count; i++)
        roll->sharing_count += sitting->grants[i].compute_share > 0;
    for (size_t i = 0; i < sitting->device_count; i++) {
        Client *client = sitting->clients[i];
        const Grant *grant = &sitting->grants[i];
        if ((client->has_grant = has_grants && client->is_enrolled)) {
            client->is_bound = sitting->binds;
            client->grant = *grant;
            client->plan = sitting->menus[i].plans[grant->offer];
            client->cut = sitting->menus[i].cuts[grant->offer];
        }
        roll_release(roll, client);
    }
}

double roll_reallocate(void *argument) {
    Roll *roll = argument;
    Sitting sitting = {};
    double start = clock_seconds();
    pthread_mutex_lock(&roll->lock);
    if (start - roll->weighed_at >= WEIGHING_SECONDS) {
        forget_silent_devices(roll, start);
        weigh_others(roll, start);
    }
    if (roll->has_changed && roll->device_count > 0 && convene(&sitting, roll)) {
        roll->has_changed = false;
        pthread_mutex_unlock(&roll->lock);
        Error ignored;
        Fleet fleet = {sitting.members, sitting.member_count,
                       roll->allocation == CLEAVE_NO_ALLOCATION ? FLEET_MEAN_LATENCY
                                                                : (FleetObjective)roll->allocation,
                       roll->link_rate};
        bool ok = fleet_allocate(sitting.grants, &fleet, &ignored);
        pthread_mutex_lock(&roll->lock);
        hand_out(&sitting, roll, ok);
    }
    pthread_mutex_unlock(&roll->lock);
    pool_free(&sitting.pool);
    return fmax(LEAST_PAUSE, PAUSE_FACTOR * (clock_seconds() - start));
}
