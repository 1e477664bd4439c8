/* The roll's insides. */
#pragma once

#include "edge/roll.h"

struct Client {
    Credential credential;
    Application application; /* its id is "" unless it is a device */
    ClientFlow flow;
    size_t holders;  /* connections, and an allocation that is under way */
    size_t siblings; /* other clients under its credential */
    double last_heard;
    bool is_enrolled, has_grant, is_bound;
    Grant grant;
    uint32_t plan; /* the granted one, since the menu may have changed */
    ShortText cut;
    LIST_ENTRY(Client) link;
};

/* With the lock held. The first frees a client that is neither held nor enrolled. */
void roll_release(Roll *roll, Client *client);
void roll_strike_off(Roll *roll, Client *client);
