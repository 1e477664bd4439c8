#include "fog/links.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "fog/keys.h"
#include "net/address.h"

enum { SPARE_GUESTS = 16, BEATS_PER_TIMEOUT = 4 };
enum { FULL_OUTBOX = 16 << 10, ALL_OUTBOXES = 128 << 10 };
static const double FIRST_RETRY_SECONDS = 0.01, LONGEST_RETRY_SECONDS = 0.5;

bool links_open(Links *links, const Topology *topology, const FogNode *own, LinkEvents events,
                Error *error) {
    size_t known = topology->node_count + 1, count = own ? 2 * known + SPARE_GUESTS : known;
    *links =
        (Links){.topology = topology, .name = own ? own->name : OPERATOR_NAME, .events = events};
    links->links = POOL_NEW(&links->pool, Link, count, error);
    links->waits = POOL_NEW(&links->pool, struct pollfd, count + 1 + MAX_OTHER_WAITS, error);
    links->waiters = POOL_NEW(&links->pool, size_t, count, error);
    if (!links->links || !links->waits || !links->waiters ||
        !(links->keys = keys_read(topology, links->name, error)))
        return false;
    links->count = count;
    return !own || (links->is_listening =
                        address_listen(&links->listener, &(ShortText){}, own->listen, error));
}

void links_close(Links *links) {
    for (size_t peer = 0; peer < links->count; peer++) {
        stream_free(links->links[peer].stream);
        lookup_stop(&links->links[peer].lookup);
    }
    if (links->is_listening)
        close(links->listener);
    json_decref(links->keys);
    pool_free(&links->pool);
    *links = (Links){};
}

bool links_dial(Links *links, size_t peer, Error *error) {
    const char *name = links->topology->nodes[peer].name;
    links->dialled_count += !links->links[peer].is_dialled;
    links->links[peer].is_dialled = true;
    return *json_word(links->keys, name) ||
           INVALID(error, "%s has no key for %s; `cleave fog keys` makes new ones for all",
                   links->name, name);
}

void links_drop(Links *links, size_t peer, const char *reason) {
    Link *link = &links->links[peer];
    bool was_up = link->is_up;
    stream_free(link->stream);
    link->stream = nullptr;
    link->is_up = link->is_paused = false;
    snprintf(link->fault.text, sizeof link->fault.text, "%s", reason);
    /* A peer that hangs up at once is called no more often than one that is away. */
    bool had_lasted = was_up && clock_seconds() > link->up_at + LONGEST_RETRY_SECONDS;
    link->retry_seconds = CLAMP(had_lasted ? 0 : 1.5 * link->retry_seconds, FIRST_RETRY_SECONDS,
                                LONGEST_RETRY_SECONDS);
    link->retry_at = clock_seconds() + link->retry_seconds;
    if (was_up && links->events.changed)
        links->events.changed(links->events.context, peer, false);
}

void links_send(Links *links, size_t peer, const Span *parts, size_t count) {
    Error error;
    Link *link = &links->links[peer];
    if (link->is_up && !stream_send(link->stream, parts, count, &error))
        links_drop(links, peer, error.message);
}

void links_tell(Links *links, size_t peer, json_t *message) {
    char *text = message ? json_dumps(message, JSON_COMPACT) : nullptr;
    json_decref(message);
    if (text)
        links_send(links, peer, (Span[]){{&(char){FRAME_JSON}, 1}, {text, strlen(text)}}, 2);
    else
        links_drop(links, peer, "out of memory");
    free(text);
}

void links_flush(Links *links) {
    Error error;
    for (size_t peer = 0; peer < links->count; peer++) {
        Stream *stream = links->links[peer].stream;
        if (stream && stream_backlog(stream) > 0 && !stream_flush(stream, &error))
            links_drop(links, peer, error.message);
    }
}

static void dial(Links *links, size_t peer, double now) {
    Link *link = &links->links[peer];
    const FogNode *node = &links->topology->nodes[peer];
    struct addrinfo *found;
    Error error;
    link->retry_at = now + FIRST_RETRY_SECONDS;
    if (!lookup_poll(&link->lookup, node->address, &found, &error)) {
        links_drop(links, peer, error.message);
        return;
    }
    if (!found)
        return;
    link->heard_at = now;
    link->stream = stream_connect(lookup_choose(found), links->name,
                                  json_word(links->keys, node->name), &error);
    freeaddrinfo(found);
    if (!link->stream)
        links_drop(links, peer, error.message);
}

/* Does what is due, and returns when something next will be. */
static double tend(Links *links, size_t peer, double now) {
    Link *link = &links->links[peer];
    double timeout = links->topology->timeout, beat = timeout / BEATS_PER_TIMEOUT;
    if (!link->stream && link->is_dialled && now >= link->retry_at)
        dial(links, peer, now);
    if (link->is_paused)
        link->heard_at = now;
    if (link->stream && now >= link->heard_at + timeout)
        links_drop(links, peer, "it does not answer");
    if (link->is_up && now >= link->spoke_at + beat) {
        link->spoke_at = now;
        links_send(links, peer, nullptr, 0);
    }
    if (!link->stream)
        return link->is_dialled ? link->retry_at : INFINITY;
    return fmin(link->heard_at + timeout, link->is_up ? link->spoke_at + beat : INFINITY);
}

/* When every place is taken, the caller that has been longest about its name gives way. */
static void admit(Links *links, double now) {
    size_t place = 0;
    for (size_t guest = links->topology->node_count + 1; guest < links->count; guest++) {
        const Link *link = &links->links[guest];
        if (!link->is_up &&
            (!place || !link->stream || link->heard_at < links->links[place].heard_at))
            place = guest;
        if (!link->stream)
            break;
    }
    Error error;
    Stream *stream = stream_accept(links->listener, links->keys, &error);
    if (!stream || !place) {
        stream_free(stream);
        links->accept_at = now + FIRST_RETRY_SECONDS;
        return;
    }
    stream_free(links->links[place].stream);
    links->links[place] = (Link){stream, .heard_at = now};
}

/* Moves a caller to the place for its name, and returns that. A restarted node's new connection
 * may well arrive before its old one is found dead. */
static size_t bring_up(Links *links, size_t peer, double now) {
    const Topology *topology = links->topology;
    for (size_t known = 0; links_is_operator(links, peer) && known <= topology->node_count; known++)
        if (text_equal(stream_caller(links->links[peer].stream), topology->nodes[known].name)) {
            links_drop(links, known, "it connected anew");
            links->links[known].stream = links->links[peer].stream;
            links->links[peer].stream = nullptr;
            peer = known;
        }
    Link *link = &links->links[peer];
    if (links_is_operator(links, peer) && !text_equal(stream_caller(link->stream), OPERATOR_NAME)) {
        links_drop(links, peer, "it is no part of this network");
        return peer;
    }
    link->is_up = true;
    link->up_at = link->heard_at = link->spoke_at = now;
    if (links->events.changed)
        links->events.changed(links->events.context, peer, true);
    return peer;
}

static void deliver(Links *links, size_t peer, Span frame) {
    const char *bytes = frame.data;
    LinkEvents events = links->events;
    if (*bytes == FRAME_ROUND && events.round_frame) {
        events.round_frame(events.context, peer, frame);
        return;
    }
    json_t *message =
        *bytes == FRAME_JSON ? json_loadb(bytes + 1, frame.size - 1, 0, nullptr) : nullptr;
    if (json_is_object(message))
        events.message(events.context, peer, message);
    else
        links_drop(links, peer, "it sent a frame that makes no sense");
    json_decref(message);
}

static void serve(Links *links, size_t peer, double now) {
    Link *link = &links->links[peer];
    Error error;
    /* After this process was frozen, what waits in the socket is too old to act on. */
    if (link->is_up && !link->is_paused && now >= link->heard_at + links->topology->timeout) {
        links_drop(links, peer, "it does not answer");
        return;
    }
    bool ok = stream_receive(link->stream, &error);
    if (ok && !link->is_up && stream_is_open(link->stream))
        link = &links->links[peer = bring_up(links, peer, now)];
    Span frame;
    while (ok && link->is_up && (ok = stream_next(link->stream, &frame, &error)) && frame.data) {
        link->heard_at = now;
        if (frame.size > 0)
            deliver(links, peer, frame);
    }
    if (!ok)
        links_drop(links, peer, error.message);
}

bool links_has_room(const Links *links, size_t peer) {
    const Link *link = &links->links[peer];
    size_t backlog = link->is_up ? stream_backlog(link->stream) : 0;
    return link->is_up && backlog < FULL_OUTBOX && backlog * links->dialled_count < ALL_OUTBOXES;
}

/* Changes when a link goes down or finds room, either of which the caller may be waiting for. */
static size_t summarise(const Links *links) {
    size_t summary = 0;
    for (size_t peer = 0; peer < links->count; peer++)
        summary += links->links[peer].is_up * links->count + links_has_room(links, peer);
    return summary;
}

static bool has_backlog(const Links *links, size_t peer) {
    return links->links[peer].is_up && stream_backlog(links->links[peer].stream) > 0;
}

void links_wait(Links *links, double until, struct pollfd *others, size_t other_count) {
    double now = clock_seconds();
    size_t before = summarise(links), count = 0;
    for (size_t peer = 0; peer < links->count; peer++)
        until = fmin(until, tend(links, peer, now));
    links_flush(links);
    if (summarise(links) != before)
        until = now;
    for (size_t peer = 0; peer < links->count; peer++) {
        const Link *link = &links->links[peer];
        if (!link->stream)
            until = link->is_dialled ? fmin(until, link->retry_at) : until;
        if (!link->stream || (link->is_paused && !has_backlog(links, peer)))
            continue;
        links->waiters[count] = peer;
        links->waits[count] = stream_waits_for(link->stream);
        links->waits[count++].events &= link->is_paused ? ~POLLIN : ~0;
    }
    bool accepts = links->is_listening && now >= links->accept_at;
    if (links->is_listening && !accepts)
        until = fmin(until, links->accept_at);
    struct pollfd *listening = &links->waits[count];
    *listening = (struct pollfd){accepts ? links->listener : -1, POLLIN};
    for (size_t i = 0; i < other_count; i++)
        listening[1 + i] = (struct pollfd){others[i].fd, others[i].events};
    struct timespec left = timespec_of(until - now);
    ppoll(links->waits, count + 1 + other_count, &left, nullptr);
    now = clock_seconds();
    for (size_t i = 0; i < other_count; i++)
        others[i].revents = listening[1 + i].revents;
    for (size_t i = 0; i < count; i++)
        if (links->waits[i].revents & ~POLLOUT && links->links[links->waiters[i]].stream)
            serve(links, links->waiters[i], now);
    if (listening->revents)
        admit(links, now);
}
