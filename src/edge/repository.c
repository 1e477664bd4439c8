#include "edge/repository.h"

#include <dirent.h>

#include "base/clock.h"
#include "graph/onnx_file.h"

/* A device that has only its own layers of a withdrawn version could not go on without the rest. */
enum { KEPT_FOR_DEVICES_SECONDS = 3600, MOST_KEPT_VERSIONS = 2 };

static bool is_offered(const Published *published) {
    return published->model && !published->is_withdrawn;
}

static bool is_version(const Published *published, const char *name, const char *version) {
    return text_equal(published->name.text, name) &&
           (!*version || text_equal(published->version.text, version));
}

/* Gives what this very file loaded as, if anything. Only the scanning thread changes the list. */
static Published *see(Repository *repository, const char *name, const char *version,
                      FileStamp stamp) {
    Published *each, *latest = nullptr;
    LIST_FOREACH(each, &repository->models, link) {
        if (!each->is_withdrawn && is_version(each, name, version)) {
            latest = !latest && file_stamp_equal(each->stamp, stamp) ? each : latest;
            each->was_seen = true;
        }
    }
    return latest;
}

/* A file that does not load, perhaps because it is still being copied, replaces only another such.
 */
static void replace(Repository *repository, Published *fresh) {
    Published *each;
    pthread_mutex_lock(&repository->lock);
    LIST_FOREACH(each, &repository->models, link) {
        if (is_version(each, fresh->name.text, fresh->version.text) &&
            (fresh->model || !each->model))
            each->is_withdrawn = true;
    }
    LIST_INSERT_HEAD(&repository->models, fresh, link);
    pthread_mutex_unlock(&repository->lock);
}

static json_t *version_json(const Published *published) {
    return json_pack("{so, so}", "name", json_text(published->name.text), "version",
                     json_text(published->version.text));
}

static void consider(Repository *repository, const char *name, const char *version,
                     const Path *path) {
    FileStamp stamp = file_stamp(path->text);
    Error error;
    if (stamp.inode == 0)
        return;
    Published *known = see(repository, name, version, stamp), *fresh;
    double now = clock_seconds();
    bool is_current =
        known && (known->model ? known->data_stamp == published_data_stamp(known, path->text)
                               : now < known->retry_time);
    if (is_current || !(fresh = memory_aligned(sizeof *fresh, &error)))
        return;
    /* Its external data may still be on the way, so it is tried again, ever more seldom. */
    bool is_retry = known && !known->model;
    *fresh = (Published){
        .stamp = stamp, .was_seen = true, .refused_time = is_retry ? known->refused_time : now};
    fresh->retry_time = now + (now - fresh->refused_time) / 4;
    text_append(fresh->name.text, sizeof fresh->name, "%s", name);
    text_append(fresh->version.text, sizeof fresh->version, "%s", version);
    json_t *details = version_json(fresh);
    if (published_load(fresh, path->text, repository, &error))
        fresh->data_stamp = published_data_stamp(fresh, path->text);
    else
        json_object_set_new(details, "error", json_text(error.message));
    if (fresh->model || !is_retry)
        log_event(repository->log, fresh->model ? "model_published" : "model_refused", details);
    else
        json_decref(details);
    replace(repository, fresh);
}

static int is_visible(const struct dirent *entry) {
    return *entry->d_name != '.' && strlen(entry->d_name) < sizeof(ShortText);
}
static int is_number(const struct dirent *entry) {
    return is_visible(entry) && !entry->d_name[strspn(entry->d_name, "0123456789")];
}

/* Of several files that would be the same version, only the first counts. */
static void consider_first(Repository *repository, const char *name, const char *version,
                           const char *flat_file) {
    const char *models = repository->options->models;
    Path files[4];
    Error ignored;
    if (!path_format(&files[0], &ignored, "%s/%s/%s/model.onnx", models, name, version) ||
        !path_format(&files[1], &ignored, "%s.zst", files[0].text) ||
        !path_format(&files[2], &ignored, "%s/%s.onnx", models, name) ||
        !path_format(&files[3], &ignored, "%s/%s", models, flat_file ? flat_file : ""))
        return;
    for (size_t i = 0; i < (flat_file ? 4U : 2U); i++)
        if (file_stamp(files[i].text).inode != 0) {
            consider(repository, name, version, &files[i]);
            return;
        }
}

static void scan_entry(Repository *repository, const char *entry) {
    Path path;
    Error ignored;
    if (!path_format(&path, &ignored, "%s/%s", repository->options->models, entry))
        return;
    struct dirent **versions;
    int count = scandir(path.text, &versions, is_number, versionsort);
    for (int i = 0; i < count; free(versions[i++]))
        consider_first(repository, entry, versions[i]->d_name, nullptr);
    const char *extension = onnx_extension(entry);
    if (count >= 0) {
        free(versions);
    } else if (extension) {
        ShortText name = {};
        text_append(name.text, sizeof name, "%.*s", (int)(extension - entry), entry);
        consider_first(repository, name.text, "1", entry);
    }
}

/* While a new version does not load, a name keeps its old ones, even if their files are gone. */
static bool is_needed_as_a_stand_in(const Repository *repository, const Published *published) {
    bool has_failure = false, has_success = false;
    const Published *each;
    LIST_FOREACH(each, &repository->models, link) {
        if (each->was_seen && !each->is_withdrawn && is_version(each, published->name.text, ""))
            *(each->model ? &has_success : &has_failure) = true;
    }
    return published->model && has_failure && !has_success;
}

static void withdraw_unseen(Repository *repository) {
    Published *each;
    LIST_FOREACH(each, &repository->models, link) {
        if (each->was_seen || each->is_withdrawn || is_needed_as_a_stand_in(repository, each))
            continue;
        each->is_withdrawn = true;
        if (each->model)
            log_event(repository->log, "model_withdrawn", version_json(each));
    }
    LIST_FOREACH(each, &repository->models, link) { each->was_seen = false; }
}

static bool is_kept_for_devices(const Repository *repository, const Published *published) {
    size_t more_needed = 0;
    const Published *each;
    LIST_FOREACH(each, &repository->models, link) {
        more_needed += each->is_withdrawn && is_version(each, published->name.text, "") &&
                       each->device_time > published->device_time;
    }
    return published->device_time && more_needed < MOST_KEPT_VERSIONS &&
           clock_seconds() - published->device_time < KEPT_FOR_DEVICES_SECONDS;
}

static Published *take_unused(Repository *repository) {
    Published *each;
    pthread_mutex_lock(&repository->lock);
    LIST_FOREACH(each, &repository->models, link) {
        if (each->is_withdrawn && each->holders == 0 && !is_kept_for_devices(repository, each)) {
            LIST_REMOVE(each, link);
            break;
        }
    }
    pthread_mutex_unlock(&repository->lock);
    return each;
}

bool repository_scan(Repository *repository, Error *error) {
    struct dirent **entries;
    int count = scandir(repository->options->models, &entries, is_visible, alphasort);
    if (count < 0)
        return FAIL_ERRNO(error, "cannot read the folder %s", repository->options->models);
    for (int i = 0; i < count; free(entries[i++]))
        scan_entry(repository, entries[i]->d_name);
    free(entries);
    pthread_mutex_lock(&repository->lock);
    withdraw_unseen(repository);
    pthread_mutex_unlock(&repository->lock);
    for (Published *unused; (unused = take_unused(repository)); free(unused))
        published_unload(unused);
    return true;
}

void repository_free(Repository *repository) {
    for (Published *each = LIST_FIRST(&repository->models), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        published_unload(each);
        free(each);
    }
}

Published *repository_find(Repository *repository, const char *name, const char *version,
                           Error *error) {
    Published *each, *found = nullptr;
    pthread_mutex_lock(&repository->lock);
    LIST_FOREACH(each, &repository->models, link) {
        if (is_offered(each) && is_version(each, name, version) &&
            (!found || strverscmp(each->version.text, found->version.text) > 0))
            found = each;
    }
    if (found)
        found->holders++;
    pthread_mutex_unlock(&repository->lock);
    if (!found)
        error_set(error, CLEAVE_ERROR_USAGE, "no model '%s'%s%s is published here", name,
                  *version ? " of version " : "", version);
    return found;
}

static bool has_blob(const Published *published, const Digest *digest, Span *blob) {
    const json_t *id = json_object_get(published->value_of, digest->text);
    const Tensor *weight =
        id ? &published->model->graph.values[json_integer_value(id)].tensor : nullptr;
    const Buffer *graph =
        text_equal(digest->text, published->manifest.digest.text)  ? &published->manifest.skeleton
        : text_equal(digest->text, published->network_digest.text) ? &published->network
                                                                   : nullptr;
    if (weight || graph)
        *blob =
            weight ? (Span){weight->data, tensor_bytes(weight)} : (Span){graph->data, graph->size};
    return weight || graph;
}

Published *repository_find_blob(Repository *repository, const Digest *digest, Span *blob) {
    Published *each;
    pthread_mutex_lock(&repository->lock);
    LIST_FOREACH(each, &repository->models, link) {
        if (each->model && has_blob(each, digest, blob)) {
            each->holders++;
            each->device_time = clock_seconds();
            break;
        }
    }
    pthread_mutex_unlock(&repository->lock);
    return each;
}

void repository_release(Repository *repository, Published *published) {
    if (!published)
        return;
    pthread_mutex_lock(&repository->lock);
    published->holders--;
    pthread_mutex_unlock(&repository->lock);
}

json_t *repository_index(Repository *repository) {
    json_t *index = json_array();
    const Published *each;
    pthread_mutex_lock(&repository->lock);
    LIST_FOREACH(each, &repository->models, link) {
        if (is_offered(each))
            json_array_insert_new(index, 0, version_json(each));
    }
    pthread_mutex_unlock(&repository->lock);
    return index;
}
