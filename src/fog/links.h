/* A process's connections to the others: it dials until they answer, admits those who hold a key,
 * and drops a link that stays silent. */
#pragma once

#include "fog/shelf.h"
#include "net/lookup.h"
#include "net/stream.h"

/* A frame starts with its kind. An empty one only shows that its sender lives. */
enum { FRAME_JSON = 'J', FRAME_ROUND = 'R' };

/* Peers are numbered as in the topology, with the cloud after the nodes. Higher numbers are the
 * operator's connections, and callers that have not proved a name yet. */
typedef struct {
    Stream *stream;
    bool is_up, is_dialled;
    bool is_paused; /* its frames stay in the socket, which slows the sender */
    double up_at, heard_at, spoke_at, retry_at, retry_seconds;
    Lookup lookup;
    ShortText fault; /* why it is down */
} Link;

typedef struct {
    void (*changed)(void *context, size_t peer, bool is_up);
    void (*round_frame)(void *context, size_t peer, Span frame);
    void (*message)(void *context, size_t peer, json_t *message);
    void *context;
} LinkEvents;

enum { MAX_OTHER_WAITS = 4 };

/* Zeroed, it can be closed. */
typedef struct {
    Pool pool;
    const Topology *topology;
    const char *name;
    json_t *keys;
    LinkEvents events;
    Link *links;
    size_t count, dialled_count;
    int listener;
    bool is_listening;
    double accept_at;
    struct pollfd *waits;
    size_t *waiters;
} Links;

/* `own` is a node or the cloud, which listens; or null for the operator. */
bool links_open(Links *links, const Topology *topology, const FogNode *own, LinkEvents events,
                Error *error);
void links_close(Links *links);

/* From now on. */
bool links_dial(Links *links, size_t peer, Error *error);

/* Sends what is queued, waits for a peer, for one of `others` or for the clock to reach `until`,
 * and raises the events. */
void links_wait(Links *links, double until, struct pollfd *others, size_t other_count);

/* These queue a frame, unless the link is down. The second takes over the message. */
void links_send(Links *links, size_t peer, const Span *parts, size_t count);
void links_tell(Links *links, size_t peer, json_t *message);

/* A sender should wait while it has none. */
bool links_has_room(const Links *links, size_t peer);
void links_flush(Links *links);
void links_drop(Links *links, size_t peer, const char *reason);

static inline bool links_is_operator(const Links *links, size_t peer) {
    return peer > links->topology->node_count;
}
