#include "cli/launch.h"

#include <unistd.h>

bool run_command(const Command *command, int count, char **arguments, Options *options,
                 Error *error) {
    FlagSet flags = {command->flags | TAKES(FLAG_HELP), command->listed_flags};
    if (!options_parse(options, count, arguments, flags, error)) {
        text_append(error->message, sizeof error->message, "; see `cleave %s --help`",
                    command->name);
        return false;
    }
    if (option_text(options, FLAG_HELP)) {
        printf("Usage: cleave %s %s[OPTION]...\n\n%s\n\n", command->name, command->operands,
               command->details);
        options_print_help(stdout, flags);
        return true;
    }
    if (options->operands.count < command->fewest_operands ||
        options->operands.count > command->most_operands)
        return USAGE(error, "usage: cleave %s %s[OPTION]...", command->name, command->operands);
    return command->run(options, error);
}

int exit_status(bool ok, Options *options, Error *error) {
    ok = ok && ((fflush(stdout) == 0 && !ferror(stdout)) || FAIL_ERRNO(error, "cannot print"));
    pool_free(&options->pool);
    if (ok)
        return EXIT_SUCCESS;
    print_note("%s", error->message);
    return error->status == CLEAVE_ERROR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}

bool find_own_program(Path *program, Error *error) {
    *program = (Path){""};
    return readlink("/proc/self/exe", program->text, sizeof program->text - 1) >= 0 ||
           FAIL_ERRNO(error, "cannot find this program");
}

bool is_node_command(int count, char **arguments) {
    return count > 2 && text_equal(arguments[1], "fog") && text_equal(arguments[2], "node");
}
