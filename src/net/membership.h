/* What a device tells a server for the joint allocation, and what it is told. Both ride on the
 * headers of other messages. */
#pragma once

#include "base/json.h"
#include "base/text.h"
#include "plan/allocate.h"

enum { MEMBER_ID_DIGITS = 16 };

/* The plans that a device could follow. The first is the one that it follows now. */
typedef struct {
    Member member;
    uint32_t plans[MAX_OFFERS]; /* names that outlast a change of menu */
    ShortText cuts[MAX_OFFERS], model;
    double link_rate;
} Menu;

typedef struct {
    char id[MEMBER_ID_DIGITS + 1];
    double measured_seconds, requests;
    bool has_menu; /* it is sent only when it has changed */
    Menu menu;
} Application;

typedef struct {
    bool is_known;   /* or else the menu must be sent again */
    bool is_binding; /* or else the device chooses for itself */
    uint32_t plan;
    double pace; /* bytes a second that it may send on average, or 0 for any number */
} Ruling;

/* Each adds a member to a message's header, or reads it; false if there is none. */
void application_write(json_t *header, const Application *application);
bool application_read(Application *application, const json_t *header);
void ruling_write(json_t *header, Ruling ruling);
bool ruling_read(Ruling *ruling, const json_t *header);
