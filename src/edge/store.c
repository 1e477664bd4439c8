#include "edge/store.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "base/user_folder.h"
#include "net/protocol.h"

bool store_open(Store *store, const char *folder, Error *error) {
    Path standard;
    if (!folder && !user_cache_folder(&standard, "store", error))
        return false;
    /* The folder's name is the format's version. Models are their owners' secrets. */
    return path_format(&store->blobs, error, "%s/blobs-v1", folder ? folder : standard.text) &&
           folder_create(store->blobs.text, error) &&
           (chmod(store->blobs.text, 0700) == 0 ||
            FAIL_ERRNO(error, "cannot make %s private", store->blobs.text));
}

static bool locate(Path *path, const Store *store, const Digest *digest, Error *error) {
    return path_format(path, error, "%s/%s", store->blobs.text, digest->text);
}

static bool has_digest(const Buffer *data, const Digest *digest) {
    return text_equal(digest_of(data->data, data->size).text, digest->text);
}

bool store_has(const Store *store, const Digest *digest) {
    Path path;
    Error ignored;
    return locate(&path, store, digest, &ignored) && access(path.text, R_OK) == 0;
}

bool store_put(const Store *store, const Digest *digest, const Buffer *data, Error *error) {
    Path path;
    if (!has_digest(data, digest))
        return INVALID(error, "the upload does not have the digest %s", digest->text);
    return folder_create(store->blobs.text, error) && locate(&path, store, digest, error) &&
           file_write(path.text, data->data, data->size, error);
}

bool store_get(const Store *store, const Digest *digest, Buffer *data, Error *error) {
    Path path;
    if (!locate(&path, store, digest, error) || !file_read(path.text, MAX_BODY_BYTES, data, error))
        return false;
    if (has_digest(data, digest))
        return true;
    unlink(path.text);
    return FAIL(error, CLEAVE_ERROR_SYSTEM, "the stored upload %s was damaged", digest->text);
}
