/* cleave serve */
#include <signal.h>

#include "cli/commands.h"

static bool run(Options *options, Error *error) {
    /* Blocked before any thread starts, so that only sigwait sees them. */
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);

    int threads, received;
    const char *address = option_text(options, FLAG_LISTEN);
    if (!read_threads(&threads, options, error))
        return false;
    cleave_server *server = cleave_server_start(address ? address : "127.0.0.1:7480",
                                                option_text(options, FLAG_STORE), threads, error);
    if (!server)
        return false;
    printf("listening on %s\n", cleave_server_url(server));
    fflush(stdout);
    sigwait(&stops, &received);
    pthread_sigmask(SIG_UNBLOCK, &stops, NULL); /* a second one does not wait for requests */
    cleave_server_stop(server);
    return true;
}

const Command command_serve = {
    "serve",
    "",
    "run layers for devices",
    "Runs the layers that devices send it, until it is interrupted. Port 0 takes a free port.",
    0,
    0,
    TAKES(FLAG_LISTEN) | TAKES(FLAG_STORE) | TAKES(FLAG_THREADS),
    run};
