#include "fog/shelf.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <sys/file.h>
#include <unistd.h>

#include "fog/document.h"

static const char ARMED_FILE[] = "armed.json";

void note(Notes notes, const char *format, ...) {
    char line[sizeof(Error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (notes.print)
        notes.print(notes.context, line);
}

bool home_locate(Home *home, const Topology *topology, const FogNode *node, Error *error) {
    *home = (Home){topology, node};
    return path_format(&home->path, error, "%s/state/%s", topology->folder, node->name);
}

/* What a process that was killed while writing left behind. */
static void remove_partial_files(const Home *home) {
    Path pattern;
    glob_t found = {};
    if (home_file(&pattern, home, ".*.partial", &(Error){}) &&
        glob(pattern.text, 0, nullptr, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            unlinkat(home->descriptor, path_name(found.gl_pathv[i]), 0);
    globfree(&found);
}

bool home_open(Home *home, const Topology *topology, const FogNode *node, Error *error) {
    if (!home_locate(home, topology, node, error) || !folder_create(home->path.text, error))
        return false;
    if ((home->descriptor = open(home->path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return FAIL_ERRNO(error, "cannot open %s", home->path.text);
    if (flock(home->descriptor, LOCK_EX | LOCK_NB) != 0) {
        if (errno == EWOULDBLOCK)
            error_set(error, CLEAVE_ERROR_SYSTEM, "%s is already running", node->name);
        else
            error_set_errno(error, "cannot lock %s", home->path.text);
        close(home->descriptor);
        return false;
    }
    home->is_locked = true;
    remove_partial_files(home);
    return true;
}

void home_close(Home *home) {
    if (home->is_locked)
        close(home->descriptor);
    home->is_locked = false;
}

bool home_file(Path *path, const Home *home, const char *name, Error *error) {
    return path_format(path, error, "%s/%s", home->path.text, name);
}

bool home_write(const Home *home, const char *name, json_t *value, Error *error) {
    Path path;
    if (!home_file(&path, home, name, error)) {
        json_decref(value);
        return false;
    }
    return document_write(path.text, value, false, error) &&
           (fsync(home->descriptor) == 0 || FAIL_ERRNO(error, "cannot write %s", path.text));
}

static json_t *read_arming(const Home *home) {
    Error ignored;
    Path path;
    return home_file(&path, home, ARMED_FILE, &ignored)
               ? document_read(path.text, STATE_FORMAT, &ignored)
               : nullptr;
}

static bool write_arming(const Home *home, bool is_armed, bool owes_safe, Error *error) {
    return home_write(home, ARMED_FILE,
                      json_pack("{s:i, s:I, s:b, s:b}", "format", STATE_FORMAT, "shape",
                                (json_int_t)home->topology->shape, "armed", is_armed, "owes_safe",
                                owes_safe),
                      error);
}

bool home_is_armed(const Home *home) {
    json_t *json = read_arming(home);
    bool is_armed = json_is_true(json_object_get(json, "armed")) &&
                    json_whole(json, "shape") == home->topology->shape;
    json_decref(json);
    return is_armed;
}

bool home_owes_safe_command(const Home *home) {
    json_t *json = read_arming(home);
    bool owes = json_is_true(json_object_get(json, "armed")) ||
                json_is_true(json_object_get(json, "owes_safe"));
    json_decref(json);
    return owes;
}

bool home_set_armed(const Home *home, bool is_armed, Error *error) {
    if (is_armed && !home->node->action.safe)
        return INVALID(error, "%s has no \"safe\" command in topology.json", home->node->name);
    return write_arming(home, is_armed, is_armed || home_owes_safe_command(home), error);
}

bool home_set_released(const Home *home, Error *error) {
    return write_arming(home, false, false, error);
}

static ShortText slot_name(const Shelf *shelf, size_t slot) {
    ShortText name = {""};
    text_append(name.text, sizeof name, "%s-%c.json", shelf->kind, (char)('a' + slot));
    return name;
}

void shelf_open(Shelf *shelf, const Home *home, const char *kind, Notes notes) {
    *shelf = (Shelf){home, kind};
    for (size_t slot = 0; slot < SHELF_SLOTS; slot++) {
        Error error;
        Path path;
        if (!home_file(&path, home, slot_name(shelf, slot).text, &error) ||
            !path_is_file(path.text))
            continue;
        json_t *json = document_read(path.text, STATE_FORMAT, &error);
        if (!json)
            note(notes, "%s; passing over it", error.message);
        else if (!state_from_json(&shelf->slots[slot], json, home->topology, home->node, &error))
            note(notes, "%s: %s; passing over it", path.text, error.message);
        json_decref(json);
    }
}

void shelf_free(Shelf *shelf) {
    for (size_t slot = 0; slot < SHELF_SLOTS; slot++)
        state_free(&shelf->slots[slot]);
}

static size_t newest_slot(const Shelf *shelf) {
    return shelf->slots[1].serial > shelf->slots[0].serial;
}

Holding shelf_holding(const Shelf *shelf) {
    size_t newest = newest_slot(shelf);
    return (Holding){{shelf->slots[newest].tag, shelf->slots[!newest].tag}};
}

uint64_t holdings_in_common(const Holding *holdings, size_t count) {
    for (size_t slot = 0; slot < SHELF_SLOTS; slot++) {
        size_t holders = 0;
        while (holders < count && holding_has(holdings[holders], holdings[0].tags[slot]))
            holders++;
        if (holders == count)
            return holdings[0].tags[slot];
    }
    return 0;
}

const NodeState *shelf_find(const Shelf *shelf, uint64_t tag) {
    for (size_t slot = 0; tag && slot < SHELF_SLOTS; slot++)
        if (shelf->slots[slot].tag == tag)
            return &shelf->slots[slot];
    return nullptr;
}

bool shelf_put(Shelf *shelf, const NodeState *state, uint64_t agreed, Error *error) {
    const Home *home = shelf->home;
    const NodeState *newest = &shelf->slots[newest_slot(shelf)], *kept = shelf_find(shelf, agreed);
    size_t slot = newest->tag ? (kept ? kept : newest) == shelf->slots : 0;
    NodeState numbered = *state, copy = {};
    numbered.serial = newest->serial + 1;
    json_t *json = state_to_json(&numbered, home->topology, home->node);
    bool ok = (json || OUT_OF_MEMORY(error)) &&
              state_from_json(&copy, json, home->topology, home->node, error) &&
              home_write(home, slot_name(shelf, slot).text, json_incref(json), error);
    json_decref(json);
    state_free(ok ? &shelf->slots[slot] : &copy);
    if (ok)
        shelf->slots[slot] = copy;
    return ok;
}

void shelf_empty(Shelf *shelf) {
    for (size_t slot = 0; slot < SHELF_SLOTS; slot++)
        if (shelf->slots[slot].tag)
            unlinkat(shelf->home->descriptor, slot_name(shelf, slot).text, 0);
    shelf_free(shelf);
}
