/* Hosts and ports. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"
#include "base/text.h"

/* Returns the port, which is "" if there is none. */
const char *address_split(ShortText *host, const char *address);

/* Takes HOST or HOST:PORT, with an IPv6 host in brackets. It asks no name server. */
bool address_is_loopback(const char *address);

/* Gives a socket that listens on HOST:PORT, and the HOST:PORT at which others can reach it. */
bool address_listen(int *listener, ShortText *reachable, const char *address, Error *error);
