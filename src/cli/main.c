/* The `cleave` command: finds the subcommand, and turns its result into an exit status. */
#include "cli/commands.h"

enum { EXIT_USAGE = 2 };

static const Command *const COMMANDS[] = {
    &command_run,       &command_serve,    &command_deploy,  &command_token, &command_inspect,
    &command_bench,     &command_split,    &command_profile, &command_plan,  &command_compare,
    &command_calibrate, &command_prune, &command_annotate, &command_cloud};

static void print_overview(FILE *stream) {
    fputs("Runs an ONNX model on this device, on an edge server, or split between them.\n\n"
          "Usage: cleave COMMAND [OPTION]...\n\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        fprintf(stream, "  %-11s%s\n", COMMANDS[i]->name, COMMANDS[i]->summary);
    fputs("  fog        train and run a network on sensors, fog nodes and actuators\n", stream);
    fputs("\n`cleave COMMAND --help` says more.\n", stream);
}

static bool run_command(const Command *command, int count, char **arguments, Options *options,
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

static bool asks_for_help(const char *word) {
    return text_equal(word, "--help") || text_equal(word, "-h") || text_equal(word, "help");
}

static bool dispatch_fog(int count, char **arguments, Options *options, Error *error) {
    const char *word = count > 0 ? arguments[0] : "";
    for (const Command *const *command = FOG_COMMANDS; *command; command++)
        if (text_equal(word, (*command)->name + strlen("fog ")))
            return run_command(*command, count, arguments, options, error);
    if (!asks_for_help(word))
        return USAGE(error, "there is no command 'fog %s'; see `cleave fog --help`", word);
    puts("Usage: cleave fog COMMAND [OPTION]...\n");
    for (const Command *const *command = FOG_COMMANDS; *command; command++)
        printf("  %-15s%s\n", (*command)->name, (*command)->summary);
    return true;
}

static bool dispatch(int count, char **arguments, Options *options, Error *error) {
    const char *word = arguments[0];
    if (text_equal(word, "fog"))
        return dispatch_fog(count - 1, arguments + 1, options, error);
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        if (text_equal(word, COMMANDS[i]->name))
            return run_command(COMMANDS[i], count, arguments, options, error);
    if (text_equal(word, "--version"))
        puts("cleave " CLEAVE_VERSION);
    else if (asks_for_help(word))
        print_overview(stdout);
    else
        return USAGE(error, "there is no command '%s'; see `cleave --help`", word);
    return true;
}

int main(int count, char **arguments) {
    if (count < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    Options options = {0};
    Error error;
    bool ok = dispatch(count - 1, arguments + 1, &options, &error) &&
              ((fflush(stdout) == 0 && !ferror(stdout)) || FAIL_ERRNO(&error, "cannot print"));
    pool_free(&options.pool);
    if (ok)
        return EXIT_SUCCESS;
    print_note("%s", error.message);
    return error.status == CLEAVE_ERROR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}
