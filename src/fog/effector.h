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
    bool is_pending, is_urgent;
    pid_t program; /* or 0 */
    double started_at, retry_at;
} Effector;

/* An urgent command does not wait long for the program that runs the one before. */
void effector_command(Effector *effector, const char *command, bool is_urgent, double now);

/* Returns when to call it again. */
double effector_serve(Effector *effector, double now);

/* Waits until the last command has been tried. */
void effector_finish(Effector *effector);
