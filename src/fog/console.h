/* The operator's side: asking running nodes and the cloud. */
#pragma once

#include "fog/links.h"

/* Zeroed, it can be closed. It must not move once it is open. */
typedef struct {
    Links links;
    json_t **replies; /* for each peer: to the last question, or null */
    size_t *owed;     /* how many of its replies are on their way */
} Console;

bool console_open(Console *console, const Topology *topology, Error *error);
void console_close(Console *console);

/* Takes over the request, and waits until each peer has replied or has refused the connection, or
 * for `seconds`. */
bool console_ask(Console *console, Range peers, json_t *request, double seconds, Error *error);

/* Why a peer has not replied. */
const char *console_fault(const Console *console, size_t peer);

/* Asks the cloud, and fails if it is away or replies with an error. */
const json_t *console_ask_cloud(Console *console, json_t *request, Error *error);
