#include "net/credentials.h"

#include <ctype.h>
#include <math.h>
#include <unistd.h>

#include "base/text.h"

enum { FORMAT_VERSION = 1 };

bool name_is_plain(const char *name) {
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_");
    return isalnum((unsigned char)*name) && !name[length] && length <= MAX_NAME;
}

static bool locate(Path *file, const char *folder, Error *error) {
    return path_format(file, error, "%s/credentials.json", folder);
}

bool credentials_exist(const char *folder) {
    Path file;
    Error ignored;
    return locate(&file, folder, &ignored) && access(file.text, F_OK) == 0;
}

static bool are_well_formed(json_t *credentials) {
    const char *name;
    json_t *entry;
    json_object_foreach(credentials, name, entry) {
        if (!name_is_plain(name) || !name_is_plain(json_word(entry, "owner")) ||
            !digest_read(&(Digest){}, json_word(entry, "sha256")))
            return false;
    }
    return json_is_object(credentials);
}

json_t *credentials_read(const char *folder, Error *error) {
    Path file;
    json_error_t problem;
    if (!locate(&file, folder, error))
        return nullptr;
    if (!credentials_exist(folder))
        return json_object();
    json_t *root = json_load_file(file.text, 0, &problem),
           *credentials = json_object_get(root, "credentials");
    bool ok =
        (root || INVALID(error, "%s: %s", file.text, problem.text)) &&
        (json_integer_value(json_object_get(root, "version")) == FORMAT_VERSION ||
         UNSUPPORTED(error, "%s is not of version %d", file.text, FORMAT_VERSION)) &&
        (are_well_formed(credentials) ||
         INVALID(error, "%s has a credential without a plain name, owner or digest", file.text));
    credentials = ok ? json_incref(credentials) : nullptr;
    json_decref(root);
    return credentials;
}

static bool write_all(const char *folder, json_t *credentials, Error *error) {
    Path file;
    json_t *root = json_pack("{si, sO}", "version", FORMAT_VERSION, "credentials", credentials);
    char *text = json_dumps(root, JSON_INDENT(2));
    bool ok = (text || OUT_OF_MEMORY(error)) && locate(&file, folder, error) &&
              file_write_secret(file.text, text, strlen(text), error);
    free(text);
    json_decref(root);
    return ok;
}

/* Adds the entry, or removes the name if that is null. */
static bool change(const char *folder, const char *name, json_t *entry, Error *error) {
    int lock = folder_lock(folder, error);
    if (lock < 0)
        return false;
    json_t *credentials = credentials_read(folder, error);
    bool ok = credentials != nullptr;
    if (ok && !entry == !json_object_get(credentials, name))
        ok = FAIL(error, CLEAVE_ERROR_USAGE, "there is %s credential named '%s' in %s",
                  entry ? "already a" : "no", name, folder);
    ok = ok &&
         ((entry ? json_object_set(credentials, name, entry)
                 : json_object_del(credentials, name)) == 0 ||
          OUT_OF_MEMORY(error)) &&
         write_all(folder, credentials, error);
    json_decref(credentials);
    close(lock);
    return ok;
}

bool credentials_add(const char *folder, const char *name, const char *owner, double priority,
                     bool is_operator, Digest *token, Error *error) {
    if (!name_is_plain(name) || !name_is_plain(owner))
        return FAIL(error, CLEAVE_ERROR_USAGE,
                    "'%s' is not a name of at most %d letters, digits, '.', '-' and '_'",
                    name_is_plain(name) ? owner : name, MAX_NAME);
    if (!digest_random(token, error))
        return false;
    json_t *entry = json_pack("{ss, sf, sb, ss}", "owner", owner, "priority", priority, "operator",
                              is_operator, "sha256", digest_of(token->text, DIGEST_DIGITS).text);
    bool ok = (entry || OUT_OF_MEMORY(error)) && change(folder, name, entry, error);
    json_decref(entry);
    return ok;
}

bool credentials_revoke(const char *folder, const char *name, Error *error) {
    return change(folder, name, nullptr, error);
}

/* A file that cannot be read admits nobody, and is tried again. */
static bool reload(Gate *gate, Error *error) {
    FileStamp stamp = file_stamp(gate->file.text);
    if (gate->by_digest && file_stamp_equal(stamp, gate->stamp))
        return true;
    json_t *credentials = credentials_read(gate->folder.text, error), *entry;
    json_decref(gate->by_digest);
    gate->by_digest = credentials ? json_object() : nullptr;
    gate->stamp = stamp;
    const char *name;
    json_object_foreach(credentials, name, entry) {
        json_object_set_new(entry, "name", json_string(name));
        json_object_set(gate->by_digest, json_word(entry, "sha256"), entry);
    }
    json_decref(credentials);
    return credentials != nullptr;
}

bool gate_open(Gate *gate, const char *folder, Error *error) {
    *gate = (Gate){.lock = PTHREAD_MUTEX_INITIALIZER};
    return path_format(&gate->folder, error, "%s", folder) && locate(&gate->file, folder, error) &&
           reload(gate, error);
}

/* Only digests are compared, so the time that it takes says nothing of any token. */
bool gate_admits(Gate *gate, const char *token, Credential *credential) {
    Digest digest = digest_of(token, strlen(token));
    Error ignored;
    pthread_mutex_lock(&gate->lock);
    const json_t *entry =
        reload(gate, &ignored) ? json_object_get(gate->by_digest, digest.text) : nullptr;
    *credential = (Credential){.priority = fmax(json_amount(entry, "priority", MAX_PRIORITY), 1),
                               .is_operator = json_is_true(json_object_get(entry, "operator"))};
    text_append(credential->name, sizeof credential->name, "%s", json_word(entry, "name"));
    text_append(credential->owner, sizeof credential->owner, "%s", json_word(entry, "owner"));
    pthread_mutex_unlock(&gate->lock);
    return entry != nullptr;
}

bool gate_is_sound(Gate *gate, Error *error) {
    pthread_mutex_lock(&gate->lock);
    bool ok = reload(gate, error);
    pthread_mutex_unlock(&gate->lock);
    return ok;
}

void gate_free(Gate *gate) { json_decref(gate->by_digest); }
