/* The `cleave` command: finds the subcommand, and turns its result into an exit status. */
#include <unistd.h>

#include "cli/fog.h"
#include "cli/launch.h"

static const Command *const COMMANDS[] = {
    &command_run,       &command_serve, &command_deploy,   &command_token,    &command_inspect,
    &command_bench,     &command_split, &command_profile,  &command_plan,     &command_compare,
    &command_calibrate, &command_prune, &command_quantize, &command_annotate, &command_cloud};

static const Command *const FOG_COMMANDS[] = {&command_fog_init,
                                              &command_fog_train,
                                              &command_fog_eval,
                                              &command_fog_node,
                                              &command_fog_status,
                                              &command_fog_arm,
                                              &command_fog_disarm,
                                              &command_fog_export,
                                              &command_fog_import,
                                              &command_fog_retrain,
                                              &command_fog_rollback,
                                              &command_fog_keys,
                                              nullptr};

static void print_overview(FILE *stream) {
    fputs("Runs an ONNX model on this device, on an edge server, or split between them.\n\n"
          "Usage: cleave COMMAND [OPTION]...\n\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        fprintf(stream, "  %-11s%s\n", COMMANDS[i]->name, COMMANDS[i]->summary);
    fputs("  fog        train and run a network on sensors, fog nodes and actuators\n", stream);
    fputs("\n`cleave COMMAND --help` says more.\n", stream);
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

/* Where the smaller program is not installed beside this one, the node runs here. */
static void hand_over_to_node(char **arguments) {
    Path own, node;
    Error ignored;
    if (find_own_program(&own, &ignored) && path_format(&node, &ignored, "%s-node", own.text))
        execv(node.text, arguments);
}

int main(int count, char **arguments) {
    if (count < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (is_node_command(count, arguments))
        hand_over_to_node(arguments);
    Options options = {};
    Error error;
    return exit_status(dispatch(count - 1, arguments + 1, &options, &error), &options, &error);
}
