/* `cleave-node`: `cleave fog node` without the HTTP, SQL and regression libraries, which cost a
 * process 3 MB just by being loaded. */
#include "cli/fog.h"
#include "cli/launch.h"

int main(int count, char **arguments) {
    Options options = {};
    Error error;
    bool ok = is_node_command(count, arguments)
                  ? run_command(&command_fog_node, count - 2, arguments + 2, &options, &error)
                  : USAGE(&error, "this program runs only `fog node`; see `cleave --help`");
    return exit_status(ok, &options, &error);
}
