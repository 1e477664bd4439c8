/* A node's folder, and the two states of a kind that it keeps there. A new state replaces the one
 * that the nodes have not agreed on, so there is always one that all of them hold. */
#pragma once

#include "fog/state.h"

enum { SHELF_SLOTS = 2 };

/* Tells the user of something that is no failure. */
typedef struct {
    void (*print)(void *context, const char *line);
    void *context;
} Notes;

[[gnu::format(printf, 2, 3)]]
void note(Notes notes, const char *format, ...);

/* state/NAME in the network's folder. Zeroed, it can be closed. */
typedef struct {
    const Topology *topology;
    const FogNode *node;
    Path path;
    int descriptor;
    bool is_locked;
} Home;

bool home_locate(Home *home, const Topology *topology, const FogNode *node, Error *error);

/* Also creates and locks it, and fails if another process has. */
bool home_open(Home *home, const Topology *topology, const FogNode *node, Error *error);
void home_close(Home *home);

bool home_file(Path *path, const Home *home, const char *name, Error *error);

/* Takes over the value. The file outlasts a power cut. */
bool home_write(const Home *home, const char *name, json_t *value, Error *error);

/* Whether the user has let an actuator act. */
bool home_is_armed(const Home *home);
bool home_set_armed(const Home *home, bool is_armed, Error *error);

/* From arming until home_set_released: the device may be in any state, whatever has disarmed the
 * actuator since. */
bool home_owes_safe_command(const Home *home);
bool home_set_released(const Home *home, Error *error);

#define WEIGHTS_SHELF "weights"
#define CHECKPOINT_SHELF "checkpoint"

/* Zeroed, it can be freed. */
typedef struct {
    const Home *home;
    const char *kind;
    NodeState slots[SHELF_SLOTS];
} Shelf;

/* A file that cannot be used leaves its slot empty, with a note. */
void shelf_open(Shelf *shelf, const Home *home, const char *kind, Notes notes);
void shelf_free(Shelf *shelf);

/* Newest first; 0 for an empty slot. */
typedef struct {
    uint64_t tags[SHELF_SLOTS];
} Holding;

Holding shelf_holding(const Shelf *shelf);

static inline bool holding_has(Holding holding, uint64_t tag) {
    return tag && (holding.tags[0] == tag || holding.tags[1] == tag);
}

/* The newest tag that all hold, or 0. */
uint64_t holdings_in_common(const Holding *holdings, size_t count);

/* Null if it has none. */
const NodeState *shelf_find(const Shelf *shelf, uint64_t tag);

/* Writes a copy of the state, and keeps the one tagged `agreed`. */
bool shelf_put(Shelf *shelf, const NodeState *state, uint64_t agreed, Error *error);
void shelf_empty(Shelf *shelf);
