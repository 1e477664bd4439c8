#include "base/user_folder.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *absolute_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value == '/' ? value : nullptr;
}

/* Anyone can take a name in /var/tmp first. */
static bool claim_shared_folder(Path *folder, const char *variable, Error *error) {
    struct stat status;
    if (!path_format(folder, error, "/var/tmp/cleave-%u", (unsigned)geteuid()))
        return false;
    mkdir(folder->text, 0700);
    return (lstat(folder->text, &status) == 0 && S_ISDIR(status.st_mode) &&
            status.st_uid == geteuid() && (status.st_mode & 077) == 0) ||
           FAIL(error, CLEAVE_ERROR_SYSTEM, "%s is not a private folder: set %s", folder->text,
                variable);
}

static bool user_folder(Path *folder, const char *variable, const char *in_home, const char *name,
                        Error *error) {
    const char *given = absolute_variable(variable), *home = absolute_variable("HOME");
    Path root;
    bool ok = given ? path_format(&root, error, "%s/cleave", given)
              : home && access(home, W_OK) == 0
                  ? path_format(&root, error, "%s/%s/cleave", home, in_home)
                  : claim_shared_folder(&root, variable, error);
    return ok && path_format(folder, error, "%s/%s", root.text, name) &&
           folder_create(folder->text, error);
}

bool user_cache_folder(Path *folder, const char *name, Error *error) {
    return user_folder(folder, "XDG_CACHE_HOME", ".cache", name, error);
}

bool user_state_folder(Path *folder, const char *name, Error *error) {
    return user_folder(folder, "XDG_STATE_HOME", ".local/state", name, error);
}
