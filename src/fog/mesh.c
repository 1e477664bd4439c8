#include "fog/mesh.h"

#include <math.h>

/* A sensor runs ahead of the training, but only as far as these and the sockets allow. */
enum { FULL_INBOX = 64 << 10, ALIGNMENT = 8 };

typedef struct {
    uint8_t frame_kind, kind;
    uint16_t reserved;
    uint32_t size; /* of what follows */
    uint64_t generation, round, version;
} Header;

bool mesh_open(Mesh *mesh, const FogNode *node, Error *error) {
    const Topology *topology = mesh->links.topology;
    if (node->role != FOG_SENSOR)
        mesh->before = topology->layers[node->layer - 1].nodes;
    if (node->role != FOG_ACTUATOR)
        mesh->after = topology->layers[node->layer + 1].nodes;
    mesh->is_broken = true;
    bool ok = (mesh->inboxes = POOL_NEW(&mesh->links.pool, Queue, topology->node_count, error));
    for (size_t peer = mesh->after.begin; ok && peer < mesh->after.end; peer++)
        ok = links_dial(&mesh->links, peer, error);
    return ok;
}

void mesh_close(Mesh *mesh) {
    for (size_t peer = 0; mesh->inboxes && peer < mesh->links.topology->node_count; peer++)
        buffer_free(&mesh->inboxes[peer].bytes);
    mesh->inboxes = nullptr;
    links_close(&mesh->links);
}

static void post(Mesh *mesh, size_t peer, RoundKind kind, const Span *parts, size_t count) {
    Header header = {
        FRAME_ROUND, kind,         0, (uint32_t)spans_size(parts, count), mesh->generation,
        mesh->round, mesh->version};
    Span all[3] = {{&header, sizeof header}};
    for (size_t i = 0; i < count; i++)
        all[1 + i] = parts[i];
    links_send(&mesh->links, peer, all, 1 + count);
}

static void enter_generation(Mesh *mesh, uint64_t generation) {
    mesh->generation = generation;
    mesh->is_broken = true;
    for (size_t peer = 0; peer < mesh->links.topology->node_count; peer++)
        if (mesh_is_neighbour(mesh, peer)) {
            queue_clear(&mesh->inboxes[peer]);
            mesh->links.links[peer].is_paused = false;
            post(mesh, peer, ROUND_NEWS, nullptr, 0);
        }
}

void mesh_break(Mesh *mesh) { enter_generation(mesh, mesh->generation + 1); }

void mesh_take_frame(Mesh *mesh, size_t peer, Span frame) {
    Header header = {};
    memcpy(&header, frame.data, MIN(frame.size, sizeof header));
    if (!mesh_is_neighbour(mesh, peer) || frame.size != sizeof header + header.size) {
        links_drop(&mesh->links, peer, "it sent a frame that makes no sense");
        return;
    }
    if (header.generation > mesh->generation)
        enter_generation(mesh, header.generation);
    if (header.generation < mesh->generation || header.kind == ROUND_NEWS)
        return;
    Queue *inbox = &mesh->inboxes[peer];
    Error error;
    if (queue_add(inbox, frame.data, frame.size, &error) &&
        buffer_resize(&inbox->bytes, round_up(inbox->bytes.size, ALIGNMENT), &error))
        mesh->links.links[peer].is_paused = queue_size(inbox) >= FULL_INBOX;
    else
        links_drop(&mesh->links, peer, error.message);
}

bool mesh_join(Mesh *mesh) {
    for (size_t peer = 0; !mesh->is_stopping && peer < mesh->links.topology->node_count; peer++)
        if (mesh_is_neighbour(mesh, peer) && !mesh->links.links[peer].is_up) {
            mesh->wait(mesh->context, INFINITY);
            peer = SIZE_MAX; /* and so from the first again */
        }
    mesh->is_broken = mesh->is_stopping;
    return !mesh->is_stopping;
}

bool mesh_holds(const Mesh *mesh, Error *error) {
    return !mesh->is_broken || FAIL(error, CLEAVE_ERROR_DROPPED, "the network has changed");
}

bool mesh_send(Mesh *mesh, Range peers, RoundKind kind, const Span *parts, size_t count,
               Error *error) {
    for (size_t peer = peers.begin; !mesh->is_broken && peer < peers.end; peer++) {
        post(mesh, peer, kind, parts, count);
        while (!mesh->is_broken && !links_has_room(&mesh->links, peer))
            mesh->wait(mesh->context, INFINITY);
    }
    return mesh_holds(mesh, error);
}

static bool out_of_step(const Mesh *mesh, size_t peer, Error *error) {
    return FAIL(error, CLEAVE_ERROR_NETWORK, "%s is out of step in round %llu",
                mesh->links.topology->nodes[peer].name, (unsigned long long)mesh->round);
}

bool mesh_receive_any(Mesh *mesh, size_t peer, RoundKind kind, uint64_t *round, Span *payload,
                      Error *error) {
    Queue *inbox = &mesh->inboxes[peer];
    while (!mesh->is_broken && !mesh_has_mail(mesh, peer))
        mesh->wait(mesh->context, INFINITY);
    if (!mesh_holds(mesh, error))
        return false;
    const Header *header = (const Header *)queue_front(inbox);
    if (header->kind != kind || header->version != mesh->version)
        return out_of_step(mesh, peer, error);
    *round = header->round;
    *payload = (Span){header + 1, header->size};
    inbox->taken += round_up(sizeof *header + header->size, ALIGNMENT);
    mesh->links.links[peer].is_paused &= queue_size(inbox) >= FULL_INBOX / 2;
    return true;
}

bool mesh_receive(Mesh *mesh, size_t peer, RoundKind kind, Span *payload, Error *error) {
    uint64_t round;
    return mesh_receive_any(mesh, peer, kind, &round, payload, error) &&
           (round == mesh->round || out_of_step(mesh, peer, error));
}

static bool sweep(Mesh *mesh, Range from, Range to, uint8_t *bytes, size_t size, Error *error) {
    for (size_t peer = from.begin; peer < from.end; peer++) {
        Span theirs;
        if (!mesh_receive(mesh, peer, ROUND_SHARE, &theirs, error))
            return false;
        if (theirs.size != size)
            return INVALID(error, "%s has another topology.json",
                           mesh->links.topology->nodes[peer].name);
        for (size_t i = 0; i < size; i++)
            bytes[i] |= ((const uint8_t *)theirs.data)[i];
    }
    return mesh_send(mesh, to, ROUND_SHARE, &(Span){bytes, size}, 1, error);
}

/* After one sweep each way the sensors know all; the third tells the other layers. */
bool mesh_share(Mesh *mesh, void *bytes, size_t size, Error *error) {
    bool ok = sweep(mesh, mesh->before, mesh->after, bytes, size, error) &&
              sweep(mesh, mesh->after, mesh->before, bytes, size, error) &&
              sweep(mesh, mesh->before, mesh->after, bytes, size, error);
    links_flush(&mesh->links);
    return ok;
}
