/* Gets an actuator's latest command to its device, over MQTT or through a program. A command that
 * could not be delivered is tried again, unless a newer one has replaced it. */
#pragma once

#include <sys/types.h>

#include "fog/mqtt.h"

typedef struct {
    const ActionSettings *settings;
    Mqtt *mqtt;
    Notes notes;
    ShortText command;
    ShortText fault; /* of the program, until it next succeeds */
    bool is_pending, is_urgent;
    pid_t program; /* or 0 */
    double commanded_at, started_at, retry_at;
} Effector;

/* An urgent command does not wait long for the program that runs the one before. */
void effector_command(Effector *effector, const char *command, bool is_urgent, double now);

/* Returns when to call it again. */
double effector_serve(Effector *effector, double now);

/* Whether the broker has confirmed the last command, or the program has succeeded with it. */
bool effector_has_delivered(const Effector *effector);

/* What keeps the last command from being delivered; null if it is, or is just on its way. */
const char *effector_fault(const Effector *effector);

/* Tries for a few seconds more to deliver the last command. */
bool effector_finish(Effector *effector, Error *error);
