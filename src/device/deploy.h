/* Uploads what a server lacks of a part. */
#pragma once

#include "device/remote.h"

/* Bytes a second at which a slow server stores weights, or reads and packs them. */
#define SLOW_LOADING_RATE 50e6

/* Asks nothing if the server is known to have it all. Adds to the receipt's bytes and setup. */
bool deploy_part(Remote *remote, const Part *part, Receipt *receipt, Error *error);
