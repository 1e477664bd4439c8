#include "fog/effector.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

static const double PROGRAM_SECONDS = 10, URGENT_SECONDS = 1, RETRY_SECONDS = 2,
                    WATCH_SECONDS = 0.01, FINISH_SECONDS = 3;

/* No shell comes between: the command is the last argument, whatever it holds. */
static int spawn(pid_t *child, Names program, const char *command) {
    const char **arguments = calloc(program.count + 2, sizeof *arguments);
    if (!arguments)
        return ENOMEM;
    memcpy(arguments, program.items, program.count * sizeof *arguments);
    arguments[program.count] = command;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
    int code = posix_spawnp(child, *arguments, &files, &attributes, (char **)arguments, environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    free(arguments);
    return code;
}

static void try_again_later(Effector *effector, const char *fault, double now) {
    note(effector->notes, "%s: %s", *effector->settings->program.items, fault);
    if (!effector->is_pending) { /* otherwise the fault is an earlier command's */
        snprintf(effector->fault.text, sizeof effector->fault.text, "%s: %s",
                 *effector->settings->program.items, fault);
        effector->retry_at = now + RETRY_SECONDS;
    }
    effector->is_pending = true;
}

static void watch_program(Effector *effector, double now) {
    int status;
    pid_t ended = waitpid(effector->program, &status, WNOHANG);
    double limit = effector->is_pending && effector->is_urgent ? URGENT_SECONDS : PROGRAM_SECONDS;
    if (ended == 0 && now > effector->started_at + limit)
        kill(-effector->program, SIGKILL);
    if (ended != 0)
        effector->program = 0;
    if (ended > 0 && status == 0)
        *effector->fault.text = 0;
    if (ended > 0 && status != 0)
        try_again_later(effector, WIFEXITED(status) ? "it failed" : "it did not finish", now);
}

static double run_program(Effector *effector, double now) {
    if (effector->program)
        watch_program(effector, now);
    if (!effector->program && effector->is_pending && now >= effector->retry_at) {
        effector->is_pending = false;
        effector->started_at = now;
        int code = spawn(&effector->program, effector->settings->program, effector->command.text);
        if (code != 0) {
            effector->program = 0;
            try_again_later(effector, strerror(code), now);
        }
    }
    return effector->program      ? now + WATCH_SECONDS
           : effector->is_pending ? effector->retry_at
                                  : INFINITY;
}

double effector_serve(Effector *effector, double now) {
    if (effector->settings->kind == ACTION_PROGRAM)
        return run_program(effector, now);
    if (effector->settings->kind == ACTION_MQTT && effector->is_pending)
        effector->is_pending = !mqtt_publish(effector->mqtt, effector->command.text);
    return INFINITY;
}

void effector_command(Effector *effector, const char *command, bool is_urgent, double now) {
    if (is_urgent && !text_equal(command, effector->command.text))
        *effector->fault.text = 0;
    snprintf(effector->command.text, sizeof effector->command.text, "%s", command);
    effector->is_pending = true;
    effector->is_urgent = is_urgent;
    effector->commanded_at = effector->retry_at = now;
    effector_serve(effector, now);
}

bool effector_has_delivered(const Effector *effector) {
    ActionKind kind = effector->settings->kind;
    return kind == ACTION_PRINT || (!effector->is_pending && !effector->program &&
                                    (kind != ACTION_MQTT || !effector->mqtt->unconfirmed));
}

const char *effector_fault(const Effector *effector) {
    if (effector_has_delivered(effector))
        return nullptr;
    if (effector->settings->kind == ACTION_MQTT)
        return effector->mqtt->has_complained ? "there is no connection to the broker" : nullptr;
    return *effector->fault.text ? effector->fault.text : nullptr;
}

bool effector_finish(Effector *effector, Error *error) {
    bool uses_broker = effector->settings->kind == ACTION_MQTT;
    double until = clock_seconds() + FINISH_SECONDS;
    while (!effector_has_delivered(effector) && (effector->program || clock_seconds() < until)) {
        struct pollfd broker = uses_broker ? mqtt_waits_for(effector->mqtt) : (struct pollfd){-1};
        poll(&broker, 1, (int)(WATCH_SECONDS * 1000));
        double now = clock_seconds();
        if (uses_broker)
            mqtt_serve(effector->mqtt, broker.revents, now);
        effector_serve(effector, now);
    }
    if (effector_has_delivered(effector))
        return true;
    const char *fault = effector_fault(effector);
    if (uses_broker) /* without a goodbye, the broker sends the will */
        effector->mqtt->is_connected = false;
    return FAIL(error, CLEAVE_ERROR_SYSTEM, "the safe command was not delivered: %s",
                fault ? fault : "the broker has not confirmed it");
}
