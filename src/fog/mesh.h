/* Rounds between a node and its neighbours: the layer before it and the layer after.
 *
 * Whenever a link comes or goes, its ends start a new generation, and the news floods the network.
 * Messages of older generations are thrown away, every call here fails until mesh_join, and the
 * nodes then agree afresh on where they stand. */
#pragma once

#include "base/queue.h"
#include "fog/links.h"

typedef enum {
    ROUND_NEWS, /* of a generation */
    ROUND_SHARE,
    ROUND_FORWARD,
    ROUND_BACKWARD,
    ROUND_DONE, /* the actuators have decided on a live round */
} RoundKind;

typedef struct {
    Links links;
    Range before, after;
    uint64_t generation;
    uint64_t round, version; /* each message carries them, and is refused if they differ */
    bool is_broken, is_stopping;
    Queue *inboxes; /* for each node */
    /* Waits until something has happened, or the clock reaches `until`. */
    void (*wait)(void *context, double until);
    void *context;
} Mesh;

/* The links are open. It dials the layer after. */
bool mesh_open(Mesh *mesh, const FogNode *node, Error *error);
void mesh_close(Mesh *mesh);

static inline bool mesh_is_neighbour(const Mesh *mesh, size_t peer) {
    return (peer >= mesh->before.begin && peer < mesh->before.end) ||
           (peer >= mesh->after.begin && peer < mesh->after.end);
}

void mesh_take_frame(Mesh *mesh, size_t peer, Span frame);

/* Starts a new generation. */
void mesh_break(Mesh *mesh);

/* Waits until every neighbour is connected. False if the node is stopping. */
bool mesh_join(Mesh *mesh);

/* Fails with CLEAVE_ERROR_DROPPED if the mesh is broken. */
bool mesh_holds(const Mesh *mesh, Error *error);

bool mesh_send(Mesh *mesh, Range peers, RoundKind kind, const Span *parts, size_t count,
               Error *error);

static inline bool mesh_has_mail(const Mesh *mesh, size_t peer) {
    return queue_size(&mesh->inboxes[peer]) > 0;
}

/* Waits for the peer's next message. It is aligned for floats, and valid until the next call. */
bool mesh_receive(Mesh *mesh, size_t peer, RoundKind kind, Span *payload, Error *error);

/* The same for a message of any round, which it gives. */
bool mesh_receive_any(Mesh *mesh, size_t peer, RoundKind kind, uint64_t *round, Span *payload,
                      Error *error);

/* Leaves every node with the bitwise or of all nodes' bytes. None returns before all have called
 * it. */
bool mesh_share(Mesh *mesh, void *bytes, size_t size, Error *error);
