/* From the network's answers to commands: the safe state, hysteresis, the least time between two
 * switches, and arming. Times are those of clock_seconds. */
#pragma once

#include "fog/effector.h"

/* Takes a decision, as a JSON object that it must release. */
typedef void Announce(void *context, json_t *decision);

typedef struct {
    const FogNode *node;
    Effector effector;
    Announce *announce;
    void *context;
    bool is_armed;
    bool is_releasing; /* it is disarmed, and its safe command is still to be delivered */

    ShortText command; /* the one in force, or that would be if it were armed */
    double switched_at;
    ShortText reason; /* for being in the safe state; "" if it is not */

    double answer[MAX_CLASSES];
    uint64_t round, version;
    double valid_until;
    ShortText expiry_reason;
    bool is_held_back; /* the answer wants another command, and it is too soon */
} Actuator;

/* It starts in the safe state. `mqtt` is started if the action needs it. */
void actuator_start(Actuator *actuator, const FogNode *node, Mqtt *mqtt, bool is_armed, Notes notes,
                    Announce *announce, void *context);

/* It ends in the safe state, and fails if the device could not be told. */
bool actuator_stop(Actuator *actuator, Error *error);

/* Disarming leaves the device in the safe state. */
void actuator_arm(Actuator *actuator, bool is_armed);

/* For one that starts disarmed, and may have left its device on. */
void actuator_release(Actuator *actuator);

/* Sends the command in force again, for a device that may have missed it. */
void actuator_repeat(Actuator *actuator);

/* `answer` is as column_decode gives it, and holds for `seconds`: then `reason` applies. */
void actuator_decide(Actuator *actuator, const double *answer, uint64_t round, uint64_t version,
                     double seconds, const char *reason);

/* Takes the safe state in `seconds` at the latest, unless a new answer comes. */
void actuator_doubt(Actuator *actuator, double seconds, const char *reason);

/* Returns when to call it again. */
double actuator_serve(Actuator *actuator, double now);

json_t *actuator_describe(const Actuator *actuator);
