#include "fog/console.h"

#include "base/clock.h"

static void on_link(void *context, size_t peer, bool) { ((Console *)context)->owed[peer] = 0; }

static void on_message(void *context, size_t peer, json_t *message) {
    Console *console = context;
    if (console->owed[peer] == 0 || --console->owed[peer] > 0)
        return;
    json_decref(console->replies[peer]);
    console->replies[peer] = json_incref(message);
}

bool console_open(Console *console, const Topology *topology, Error *error) {
    Links *links = &console->links;
    *console = (Console){};
    return links_open(links, topology, nullptr, (LinkEvents){on_link, nullptr, on_message, console},
                      error) &&
           (console->owed = POOL_NEW(&links->pool, size_t, links->count, error)) &&
           (console->replies = POOL_NEW(&links->pool, json_t *, links->count, error));
}

static void forget_replies(Console *console, Range peers) {
    for (size_t peer = peers.begin; console->replies && peer < peers.end; peer++) {
        json_decref(console->replies[peer]);
        console->replies[peer] = nullptr;
    }
}

void console_close(Console *console) {
    forget_replies(console, (Range){0, console->links.count});
    links_close(&console->links);
    console->replies = nullptr;
}

/* Sends the request once the link is up. Returns whether there is more to wait for. */
static bool pursue(Console *console, size_t peer, json_t *request, bool *is_asked) {
    const Link *link = &console->links.links[peer];
    if (link->is_up && !*is_asked) {
        *is_asked = true;
        console->owed[peer]++;
        links_tell(&console->links, peer, json_incref(request));
    }
    return !console->replies[peer] && !*link->fault.text;
}

bool console_ask(Console *console, Range peers, json_t *request, double seconds, Error *error) {
    Links *links = &console->links;
    bool is_asked[MAX_FOG_NODES + 1] = {}, ok = request || OUT_OF_MEMORY(error);
    forget_replies(console, peers);
    for (size_t peer = peers.begin; ok && peer < peers.end; peer++) {
        *links->links[peer].fault.text = 0;
        links->links[peer].retry_at = 0;
        ok = links_dial(links, peer, error);
    }
    for (double until = clock_seconds() + seconds; ok && clock_seconds() < until;) {
        bool is_waiting = false;
        for (size_t peer = peers.begin; peer < peers.end; peer++)
            is_waiting |= pursue(console, peer, request, &is_asked[peer]);
        if (!is_waiting)
            break;
        links_wait(links, until, nullptr, 0);
    }
    json_decref(request);
    return ok;
}

const char *console_fault(const Console *console, size_t peer) {
    const char *fault = console->links.links[peer].fault.text;
    return *fault ? fault : "it does not answer";
}

const json_t *console_ask_cloud(Console *console, json_t *request, Error *error) {
    const Topology *topology = console->links.topology;
    size_t cloud = topology->node_count;
    if (!console_ask(console, (Range){cloud, cloud + 1}, request, topology->timeout, error))
        return nullptr;
    const json_t *reply = console->replies[cloud];
    if (!reply)
        error_set(error, CLEAVE_ERROR_NETWORK, "no cloud at %s: %s", topology->nodes[cloud].address,
                  console_fault(console, cloud));
    else if (json_object_get(reply, "error"))
        error_set(error, CLEAVE_ERROR_INVALID, "%s", json_word(reply, "error"));
    else
        return reply;
    return nullptr;
}
