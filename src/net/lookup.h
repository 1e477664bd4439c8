/* Finding a host's address without waiting for the name server. */
#pragma once

#include <netdb.h>

#include "base/error.h"
#include "base/text.h"

/* Zeroed, it is idle. It must not move while it is busy. */
typedef struct {
    ShortText host;
    struct addrinfo hints;
    struct gaicb request;
    bool is_busy;
} Lookup;

/* Starts or continues a search for HOST:PORT, which outlives it. `found` is null while the search
 * goes on, and otherwise is the caller's to give to freeaddrinfo. */
bool lookup_poll(Lookup *lookup, const char *address, struct addrinfo **found, Error *error);
void lookup_stop(Lookup *lookup);

/* A server on a host with both kinds of address more often listens on IPv4. */
static inline const struct addrinfo *lookup_choose(const struct addrinfo *found) {
    while (found->ai_family != AF_INET && found->ai_next)
        found = found->ai_next;
    return found;
}
