#include "fog/actuator.h"

#include <math.h>

#include "base/clock.h"
#include "fog/column.h"

static void set_text(ShortText *to, const char *text) {
    snprintf(to->text, sizeof to->text, "%s", text);
}

static bool is_safe(const Actuator *actuator) { return *actuator->reason.text; }

json_t *actuator_describe(const Actuator *actuator) {
    const FogNode *node = actuator->node;
    const char *command = actuator->command.text;
    json_t *json =
        json_pack("{s:s, s:b, s:o, s:b}", "node", node->name, "armed", actuator->is_armed,
                  actuator->is_armed ? "command" : "would",
                  *command ? json_text(command) : json_null(), "safe", is_safe(actuator));
    size_t class = likeliest_class(actuator->answer, node->classes.count);
    if (is_safe(actuator))
        json_object_set_new(json, "reason", json_text(actuator->reason.text));
    else if (node->classes.count > 0)
        json_object_update_new(json, json_pack("{s:s, s:f}", "class", node->classes.items[class],
                                               "probability", actuator->answer[class]));
    else
        json_object_set_new(json, "value", json_real(*actuator->answer));
    if (!is_safe(actuator))
        json_object_update_new(json, json_pack("{s:I, s:I}", "round", (json_int_t)actuator->round,
                                               "weights", (json_int_t)actuator->version));
    return json;
}

void actuator_repeat(Actuator *actuator) {
    if (actuator->is_armed)
        effector_command(&actuator->effector, actuator->command.text, is_safe(actuator),
                         clock_seconds());
    else if (actuator->is_releasing)
        effector_command(&actuator->effector, actuator->node->action.safe, true, clock_seconds());
}

void actuator_release(Actuator *actuator) {
    const FogNode *node = actuator->node;
    actuator->is_releasing = node->action.safe != nullptr;
    actuator_repeat(actuator);
    if (actuator->is_releasing && node->action.kind == ACTION_PRINT)
        actuator->announce(actuator->context,
                           json_pack("{s:s, s:b, s:s, s:b, s:s}", "node", node->name, "armed",
                                     false, "command", node->action.safe, "safe", true, "reason",
                                     "it was disarmed"));
}

static void switch_to(Actuator *actuator, const char *command, double now) {
    if (text_equal(command, actuator->command.text))
        return;
    set_text(&actuator->command, command);
    actuator->switched_at = now;
    if (actuator->is_armed)
        actuator_repeat(actuator);
}

/* This switch never waits. */
static void take_safe_state(Actuator *actuator, const char *reason, double now) {
    const char *safe = actuator->node->action.safe;
    bool is_news = !text_equal(reason, actuator->reason.text);
    set_text(&actuator->reason, reason);
    actuator->is_held_back = false;
    actuator->valid_until = INFINITY;
    switch_to(actuator, safe ? safe : "", now);
    if (is_news)
        actuator->announce(actuator->context, actuator_describe(actuator));
}

/* The present command stays until another's class leads it by the hysteresis, or until the value
 * has moved that far. */
static ShortText wanted_command(const Actuator *actuator) {
    const ActionSettings *action = &actuator->node->action;
    const double *answer = actuator->answer;
    ShortText wanted = {""};
    double present;
    if (action->commands.count == 0) {
        text_append(wanted.text, sizeof wanted, "%.6g", *answer);
        return text_numbers(&present, 1, actuator->command.text) == 1 &&
                       fabs(*answer - present) < action->hysteresis
                   ? actuator->command
                   : wanted;
    }
    size_t best = likeliest_class(answer, action->commands.count);
    for (size_t c = 0; c < action->commands.count; c++)
        if (text_equal(action->commands.items[c], actuator->command.text) &&
            answer[best] - answer[c] < action->hysteresis)
            return actuator->command;
    set_text(&wanted, action->commands.items[best]);
    return wanted;
}

static double may_switch_at(const Actuator *actuator) {
    return actuator->switched_at + actuator->node->action.min_switch_seconds;
}

static void follow_answer(Actuator *actuator, double now) {
    ShortText wanted = wanted_command(actuator);
    actuator->is_held_back =
        !text_equal(wanted.text, actuator->command.text) && now < may_switch_at(actuator);
    if (!actuator->is_held_back)
        switch_to(actuator, wanted.text, now);
    actuator->announce(actuator->context, actuator_describe(actuator));
}

void actuator_decide(Actuator *actuator, const double *answer, uint64_t round, uint64_t version,
                     double seconds, const char *reason) {
    double now = clock_seconds();
    if (!(seconds > 0) || !isfinite(*answer)) {
        take_safe_state(actuator, seconds > 0 ? "the answer is not a number" : reason, now);
        return;
    }
    memcpy(actuator->answer, answer, MAX(actuator->node->classes.count, 1) * sizeof *answer);
    actuator->round = round;
    actuator->version = version;
    actuator->valid_until = now + seconds;
    set_text(&actuator->expiry_reason, reason);
    set_text(&actuator->reason, "");
    follow_answer(actuator, now);
}

void actuator_doubt(Actuator *actuator, double seconds, const char *reason) {
    double until = clock_seconds() + seconds;
    if (is_safe(actuator) || until >= actuator->valid_until)
        return;
    actuator->is_held_back = false;
    actuator->valid_until = until;
    set_text(&actuator->expiry_reason, reason);
}

/* A device may have been away when the broker passed the command on. One that is still being
 * delivered needs no repeat. */
static double repeat_at(const Actuator *actuator) {
    double seconds = actuator->node->action.repeat_seconds;
    return actuator->is_armed && seconds > 0 && effector_has_delivered(&actuator->effector)
               ? actuator->effector.commanded_at + seconds
               : INFINITY;
}

double actuator_serve(Actuator *actuator, double now) {
    if (now >= actuator->valid_until)
        take_safe_state(actuator, actuator->expiry_reason.text, now);
    if (actuator->is_held_back && now >= may_switch_at(actuator))
        follow_answer(actuator, now);
    if (now >= repeat_at(actuator))
        actuator_repeat(actuator);
    double due_at = fmin(actuator->valid_until, effector_serve(&actuator->effector, now));
    return fmin(fmin(due_at, repeat_at(actuator)),
                actuator->is_held_back ? may_switch_at(actuator) : INFINITY);
}

static void set_will(const Actuator *actuator) {
    const ActionSettings *action = &actuator->node->action;
    if (action->kind == ACTION_MQTT)
        mqtt_set_will(actuator->effector.mqtt, actuator->is_armed ? action->safe : nullptr);
}

void actuator_start(Actuator *actuator, const FogNode *node, Mqtt *mqtt, bool is_armed, Notes notes,
                    Announce *announce, void *context) {
    double now = clock_seconds();
    /* The device may have been switched just before a restart. */
    *actuator = (Actuator){node,    {&node->action, mqtt, notes},  announce,
                           context, is_armed && node->action.safe, .switched_at = now};
    set_will(actuator);
    take_safe_state(actuator, "it has just started", now);
}

bool actuator_stop(Actuator *actuator, Error *error) {
    take_safe_state(actuator, "it is stopping", clock_seconds());
    return effector_finish(&actuator->effector, error);
}

/* Either way the device is told the safe state, so that it is known to be in it. */
void actuator_arm(Actuator *actuator, bool is_armed) {
    const char *safe = actuator->node->action.safe;
    if (is_armed == actuator->is_armed)
        return;
    double now = clock_seconds();
    actuator->is_armed = is_armed;
    set_text(&actuator->command, safe);
    actuator->switched_at = now;
    actuator->is_held_back = !is_safe(actuator);
    actuator->is_releasing = false;
    if (is_armed)
        effector_command(&actuator->effector, safe, true, now);
    else
        actuator_release(actuator);
    set_will(actuator);
    actuator->announce(actuator->context, actuator_describe(actuator));
}
