/* Nothing is synced to disk: every read is checked, and a blob can always be sent again. */
#include "net/store.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sizes.h"
#include "base/text.h"

/* What a file costs besides its bytes, so that tiny ones cannot use up the inodes. */
enum { FILE_OVERHEAD = 4096 };

enum { ABANDONED_SECONDS = 7 * 24 * 3600 };

typedef struct {
    const char *path;
    uint64_t bytes;
    double used_at;
} Entry;

/* One owner's entries, the oldest first. */
typedef struct {
    Entry *next;
    uint64_t bytes;
} Holding;

static bool have_one_owner(const Entry *a, const Entry *b) {
    size_t length = (size_t)(path_name(a->path) - a->path);
    return strncmp(a->path, b->path, length) == 0;
}

static int compare_entries(const void *first, const void *second) {
    const Entry *a = first, *b = second;
    return have_one_owner(a, b) ? (a->used_at > b->used_at) - (a->used_at < b->used_at)
                                : strcmp(a->path, b->path);
}

/* Abandoned files go first. Then the owner that holds the most loses its oldest, so that none can
 * push out the others. */
static double claim_to_evict(const Holding *holding, double now) {
    double idle = holding->bytes > 0 ? now - holding->next->used_at : 0;
    return idle > ABANDONED_SECONDS ? INFINITY : (double)holding->bytes;
}

static void evict(Store *store, Holding *holdings, size_t count, uint64_t target) {
    double now = seconds_on(CLOCK_REALTIME);
    while (store->used > target) {
        Holding *largest = holdings;
        for (Holding *holding = holdings; holding < holdings + count; holding++)
            largest =
                claim_to_evict(holding, now) > claim_to_evict(largest, now) ? holding : largest;
        const Entry *entry = largest->next++;
        unlink(entry->path);
        largest->bytes -= entry->bytes;
        store->used -= entry->bytes;
    }
}

static void weigh_and_evict(Store *store, const glob_t *files, Entry *entries, Holding *holdings,
                            uint64_t target) {
    size_t count = 0, owners = 0;
    struct stat status;
    for (size_t i = 0; i < files->gl_pathc; i++)
        if (stat(files->gl_pathv[i], &status) == 0)
            entries[count++] = (Entry){files->gl_pathv[i], (uint64_t)status.st_size + FILE_OVERHEAD,
                                       seconds_in_timespec(status.st_mtim)};
    qsort(entries, count, sizeof *entries, compare_entries);
    store->used = 0;
    for (Entry *entry = entries; entry < entries + count; entry++) {
        if (entry == entries || !have_one_owner(entry - 1, entry))
            holdings[owners++] = (Holding){entry};
        holdings[owners - 1].bytes += entry->bytes;
        store->used += entry->bytes;
    }
    evict(store, holdings, owners, target);
}

static void escape_for_glob(Path *pattern, const char *folder) {
    *pattern->text = 0;
    for (; *folder; folder++)
        text_append(pattern->text, sizeof pattern->text, "%s%c",
                    strchr("\\*?[", *folder) ? "\\" : "", *folder);
}

/* Counts afresh, since other processes may have added or removed files. */
static bool shrink_to(Store *store, uint64_t target, Error *error) {
    Path pattern;
    escape_for_glob(&pattern, store->folder.text);
    text_append(pattern.text, sizeof pattern.text, "/*/*");
    glob_t files = {};
    Pool pool = {};
    glob(pattern.text, GLOB_NOSORT, nullptr, &files);
    Entry *entries = POOL_NEW(&pool, Entry, files.gl_pathc, error);
    Holding *holdings = POOL_NEW(&pool, Holding, files.gl_pathc, error);
    if (entries && holdings)
        weigh_and_evict(store, &files, entries, holdings, target);
    globfree(&files);
    pool_free(&pool);
    return entries && holdings;
}

/* Blobs are their owners' secrets. */
static bool create_folder(const Store *store, Error *error) {
    return folder_create(store->folder.text, error) &&
           (chmod(store->folder.text, 0700) == 0 ||
            FAIL_ERRNO(error, "cannot make %s private", store->folder.text));
}

bool store_open(Store *store, const char *folder, uint64_t quota, Error *error) {
    *store = (Store){.quota = quota, .lock = PTHREAD_MUTEX_INITIALIZER};
    /* The folder's name is the format's version. */
    return path_format(&store->folder, error, "%s/blobs-v1", folder) &&
           create_folder(store, error) && shrink_to(store, quota, error);
}

/* Evicts a twentieth more than it must, so that it seldom has to count. */
static bool make_room(Store *store, uint64_t bytes, bool disk_is_full, Error *error) {
    pthread_mutex_lock(&store->lock);
    uint64_t room = disk_is_full ? store->used : store->quota, spare = bytes + room / 20;
    bool ok = store->used + bytes <= room || shrink_to(store, room - MIN(room, spare), error);
    store->used += bytes;
    pthread_mutex_unlock(&store->lock);
    return ok;
}

static bool locate(Path *path, const Blob *blob, const char *suffix, Error *error) {
    return path_format(path, error, "%s/%s/%s%s", blob->store->folder.text, blob->owner,
                       blob->digest.text, suffix);
}

Progress blob_progress(const Blob *blob) {
    Path path;
    Error ignored;
    if (locate(&path, blob, "", &ignored) && access(path.text, R_OK) == 0) {
        utimensat(AT_FDCWD, path.text, nullptr, 0);
        return (Progress){true};
    }
    return (Progress){false,
                      locate(&path, blob, ".part", &ignored) ? file_stamp(path.text).size : 0};
}

static bool read_checked(const char *path, const Digest *digest, size_t limit, Buffer *data,
                         Error *error) {
    if (!file_read(path, limit, data, error))
        return false;
    if (text_equal(digest_of(data->data, data->size).text, digest->text))
        return true;
    unlink(path);
    return INVALID(error, "the bytes that were stored as %s do not have that digest", digest->text);
}

static bool finish(const Blob *blob, const Path *partial, Error *error) {
    Path path;
    Buffer data = {};
    bool ok =
        locate(&path, blob, "", error) &&
        read_checked(partial->text, &blob->digest, SIZE_MAX / 2, &data, error) &&
        (rename(partial->text, path.text) == 0 || FAIL_ERRNO(error, "cannot store the model"));
    buffer_free(&data);
    return ok;
}

/* On a full disk, older blobs give way once. */
static bool append(Store *store, int file, const uint8_t *data, size_t size, Error *error) {
    for (bool may_evict = true; size > 0;) {
        ssize_t written = write(file, data, size);
        if (written >= 0) {
            data += written, size -= (size_t)written;
            continue;
        }
        if (!may_evict || (errno != ENOSPC && errno != EDQUOT))
            return FAIL_ERRNO(error, "cannot store the model");
        if (!make_room(store, size, true, error))
            return false;
        may_evict = false;
    }
    return true;
}

static bool add_locked(const Blob *blob, int file, const Path *partial, Span piece, size_t offset,
                       size_t size, Error *error) {
    Progress had = blob_progress(blob);
    size_t end = offset + piece.size;
    if (had.is_whole || had.received < offset)
        return true;
    size_t fresh = end - MIN(end, had.received);
    if (fresh > 0 &&
        !(make_room(blob->store, fresh + (had.received ? 0 : FILE_OVERHEAD), false, error) &&
          append(blob->store, file, (const uint8_t *)piece.data + piece.size - fresh, fresh,
                 error)))
        return false;
    /* Earlier pieces may have been damaged on the disk, which is not this sender's fault. */
    return MAX(end, had.received) < size || finish(blob, partial, error) ||
           (had.received > 0 && error->status == CLEAVE_ERROR_INVALID);
}

bool blob_add(const Blob *blob, Span piece, size_t offset, size_t size, Progress *progress,
              Error *error) {
    Path owners, partial;
    if (add_sizes(offset, piece.size) > size)
        return INVALID(error, "the piece ends past its blob's size");
    if (size > store_largest_model(blob->store))
        return FAIL(error, CLEAVE_ERROR_LIMIT, "%s do not fit the store's quota of %s",
                    bytes_text(size).text, bytes_text(blob->store->quota).text);
    if ((*progress = blob_progress(blob)).is_whole)
        return true;
    if (!path_format(&owners, error, "%s/%s", blob->store->folder.text, blob->owner) ||
        !locate(&partial, blob, ".part", error) ||
        (progress->received == 0 &&
         !(create_folder(blob->store, error) && folder_create(owners.text, error))))
        return false;
    int file = open(partial.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (file < 0)
        return FAIL_ERRNO(error, "cannot store the model");
    flock(file, LOCK_EX); /* an owner's devices may be sending the same blob */
    bool ok = add_locked(blob, file, &partial, piece, offset, size, error);
    close(file);
    *progress = blob_progress(blob);
    return ok;
}

bool blob_read(const Blob *blob, size_t limit, Buffer *data, Error *error) {
    Path path;
    if (!blob_progress(blob).is_whole)
        return FAIL(error, CLEAVE_ERROR_USAGE, "%s is not stored", blob->digest.text);
    return locate(&path, blob, "", error) &&
           read_checked(path.text, &blob->digest, limit, data, error);
}
