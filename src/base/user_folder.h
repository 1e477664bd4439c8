/* Where Cleave keeps a user's state. */
#pragma once

#include "base/file.h"

/* Creates cleave/NAME in the user's XDG cache. A service without a home gets one in /var/tmp. */
bool user_cache_folder(Path *folder, const char *name, Error *error);

/* The same in the XDG state folder, for what cannot be made again. */
bool user_state_folder(Path *folder, const char *name, Error *error);
