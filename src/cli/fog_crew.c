#include "cli/fog_crew.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/launch.h"

static size_t crew_size(const Crew *crew) { return crew->topology->node_count + crew->has_cloud; }

bool crew_check(const Crew *crew, Error *error) {
    for (size_t n = 0; n < crew_size(crew); n++) {
        Home home;
        if (!home_open(&home, crew->topology, &crew->topology->nodes[n], error))
            return false;
        home_close(&home);
    }
    return true;
}

static void list_arguments(const char **arguments, const Crew *crew, size_t index) {
    const Topology *topology = crew->topology;
    const char *node[] = {"cleave", "fog",
                          "node",   topology->folder,
                          "--name", topology->nodes[index].name,
                          "--mode", MODE_NAMES[crew->has_cloud],
                          "--idle", "--hosts=local"};
    const char *cloud[] = {"cleave",
                           "cloud",
                           topology->folder,
                           "--hosts=local",
                           crew->database ? "--database" : nullptr,
                           crew->database};
    if (index == topology->node_count) {
        memcpy(arguments, cloud, sizeof cloud);
    } else {
        memcpy(arguments, node, sizeof node);
        memcpy(arguments + COUNT_OF(node), crew->node_arguments, sizeof crew->node_arguments);
    }
}

/* A child ends when this process does, however that comes about. */
static bool start(Crew *crew, size_t index, Error *error) {
    const char *arguments[3 * MAX_CREW_ARGUMENTS] = {};
    list_arguments(arguments, crew, index);
    Path program;
    if (!find_own_program(&program, error))
        return false;
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == parent)
            execv(program.text, (char **)arguments);
        _exit(EXIT_FAILURE);
    }
    crew->children[index] = MAX(child, 0);
    return child > 0 || FAIL_ERRNO(error, "cannot start a process");
}

bool crew_tend(Crew *crew, Error *error) {
    for (size_t n = 0; n < crew_size(crew); n++) {
        const char *name = crew->topology->nodes[n].name;
        int status;
        if (crew->children[n] && waitpid(crew->children[n], &status, WNOHANG) > 0) {
            crew->children[n] = 0;
            if (status != 0 && !(WIFSIGNALED(status) &&
                                 (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM)))
                return FAIL(error, CLEAVE_ERROR_SYSTEM, "%s has failed", name);
            print_note("%s was stopped; starting it again", name);
        }
        if (!crew->children[n] && !start(crew, n, error))
            return false;
    }
    return true;
}

void crew_stop(Crew *crew) {
    for (size_t n = 0; n < crew_size(crew); n++)
        if (crew->children[n])
            kill(crew->children[n], SIGTERM);
    for (size_t n = 0; n < crew_size(crew); n++)
        if (crew->children[n])
            waitpid(crew->children[n], nullptr, 0);
    memset(crew->children, 0, sizeof crew->children);
}
