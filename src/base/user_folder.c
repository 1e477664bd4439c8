#include "base/user_folder.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *absolute_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value == '/' ? value : NULL;
}

/* Anyone can take a name in /var/tmp first. */
static bool claim_shared_folder(Path *folder, Error *error) {
    struct stat status;
    if (!path_format(folder, error, "/var/tmp/cleave-%u", (unsigned)geteuid()))
        return false;
    mkdir(folder->text, 0700);
    return (lstat(folder->text, &status) == 0 && S_ISDIR(status.st_mode) &&
            status.st_uid == geteuid() && (status.st_mode & 077) == 0) ||
           FAIL(error, CLEAVE_ERROR_SYSTEM, "%s is not a private folder: set XDG_CACHE_HOME",
                folder->text);
}

bool user_cache_folder(Path *folder, const char *name, Error *error) {
    const char *cache = absolute_variable("XDG_CACHE_HOME"), *home = absolute_variable("HOME");
    Path root;
    bool ok = cache ? path_format(&root, error, "%s/cleave", cache)
              : home && access(home, W_OK) == 0
                  ? path_format(&root, error, "%s/.cache/cleave", home)
                  : claim_shared_folder(&root, error);
    return ok && path_format(folder, error, "%s/%s", root.text, name) &&
           folder_create(folder->text, error);
}
