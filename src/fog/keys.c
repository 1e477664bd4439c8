#include "fog/keys.h"

#include "fog/document.h"
#include "net/digest.h"

enum { KEYS_FORMAT = 1 };

static const char *holder_name(const Topology *topology, size_t holder) {
    return holder <= topology->node_count ? topology->nodes[holder].name : OPERATOR_NAME;
}

static bool locate(Path *path, const Topology *topology, const char *holder, Error *error) {
    return path_format(path, error, "%s/keys/%s.json", topology->folder, holder);
}

static bool add_pair(json_t *all, const Topology *topology, size_t a, size_t b, Error *error) {
    if (b < topology->node_count && topology->nodes[a].layer + 1 != topology->nodes[b].layer)
        return true;
    Digest key;
    return digest_random(&key, error) &&
           ((json_object_set_new(json_array_get(all, a), holder_name(topology, b),
                                 json_string(key.text)) == 0 &&
             json_object_set_new(json_array_get(all, b), holder_name(topology, a),
                                 json_string(key.text)) == 0) ||
            OUT_OF_MEMORY(error));
}

bool keys_create(const Topology *topology, Error *error) {
    size_t holders = topology->node_count + 2;
    json_t *all = json_array();
    for (size_t i = 0; i < holders; i++)
        json_array_append_new(all, json_object());
    Path path;
    bool ok = topology_path(&path, topology, "keys", error) && folder_create(path.text, error);
    for (size_t a = 0; ok && a < holders; a++) {
        for (size_t b = a + 1; ok && b < holders; b++)
            ok = add_pair(all, topology, a, b, error);
        ok = ok && locate(&path, topology, holder_name(topology, a), error) &&
             document_write(path.text,
                            json_pack("{s:i, s:s, s:O}", "format", KEYS_FORMAT, "network",
                                      topology->id, "keys", json_array_get(all, a)),
                            true, error);
    }
    json_decref(all);
    return ok;
}

json_t *keys_read(const Topology *topology, const char *holder, Error *error) {
    Path path;
    json_t *file = locate(&path, topology, holder, error)
                       ? document_read(path.text, KEYS_FORMAT, error)
                       : nullptr;
    if (!file)
        return nullptr;
    json_t *keys = json_object_get(file, "keys");
    bool ok = (json_is_object(keys) && text_equal(json_word(file, "network"), topology->id)) ||
              INVALID(error, "%s does not hold the keys of this network", path.text);
    keys = ok ? json_incref(keys) : nullptr;
    json_decref(file);
    return keys;
}
